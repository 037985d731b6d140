"""Whether an op keeps all its CUDA work on the caller's stream, or needs the default one fenced.

An op reaches the functions, classes and macros that it names, and those that they name in turn.
Each name in that code must be defined there, or be one whose work we know; any other is fenced.
A needless fence only costs speed and graph capture, while a missing one gives wrong results.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from extdeps.cxx.definitions import Definition, Words, definitions, spaced, without_device_code
from extdeps.cxx.included_headers import included_headers
from extdeps.cxx.launches import name_streams
from extdeps.cxx.lexer import tokenize
from extdeps.cxx.sources import OpSources
from extdeps.ops import stream_names as known

CURRENT_STREAM = "::extdeps::current_stream()"
SNIPPET = "extdeps_snippet"

_PROMISE = "EXTDEPS_USES_ONLY_CURRENT_STREAM"
_BEFORE_THE_RUN = ("infer_shape", "jit_prepare")

# The patterns read text whose tokens are joined by single spaces.
_DECLARES_STREAM = re.compile(r"(?:\b(?!return )\w+|[*&>]) stream\b(?<!-> stream)")
_USES_STREAM = re.compile(r"(?<!\. )(?<!-> )(?<!:: )\bstream\b")
_WRAPPED_STREAM = re.compile(r"(?:thrust :: cuda :: par\w* (?:\( \w+ \) )?\. on )?\( (.*) \)")
_NAMED_VALUE = re.compile(r"(?:\w* ?:: )*(\w+)( \( \))?")
# A pointer to a function, a name that a macro pastes together, or a stream changed from afar.
_UNTRACEABLE = re.compile(r"\( \* (?:\w+ )*(?:\[ \w* ?\] )?\) \(|##|(?<!const )cudaStream_t &")


class Streams(IntEnum):
    """Where some code's work may go. helper_cuda.h has the same."""

    CURRENT = 0
    HANDED_ON = 1
    """It is expected to keep to the caller's, as is a library that it gives that stream to."""
    ANY = 2


class StreamUse(NamedTuple):
    streams: Streams
    is_capturable: bool = False
    of_gradient: Streams = Streams.CURRENT


class _InFile(NamedTuple):
    file: str
    definition: Definition


class OpCode:
    """The definitions in some sources, given as text by path, and in the headers that they use."""

    def __init__(self, texts: Mapping[str, str], sources: OpSources) -> None:
        macros = [flag[2:].replace("=", " ", 1) for flag in sources.flags if flag.startswith("-D")]
        headers = {**included_headers(texts, sources), "-D": "\n#define ".join(["", *macros])}
        self._compiled = set(texts)
        spaces = re.findall(r"\bnamespace\s([\w\s:]+){", " ".join({**headers, **texts}.values()))
        self._namespaces = {"jittor", *re.findall(r"\w+", " ".join(spaces))}
        self._all = [
            _InFile(path, found._replace(text=without_device_code(found.text)))
            for path, text in {**headers, **texts}.items()
            for found in definitions(text)
        ]
        classes = {source.definition.class_name for source in self._all}
        self._by_name: dict[str, list[_InFile]] = {}
        for source in self._all:
            for name in _names_of(source.definition, classes):
                self._by_name.setdefault(name, []).append(source)

    def uses_stream(self, path: str) -> bool:
        start = [source for source in self._all if source.file == path]
        words = _words_of(self._reach(start, ()))
        return not words.isdisjoint(["current_stream", _PROMISE])

    def stream_use(self, name: str) -> StreamUse:
        """That of the op class or the function of that name."""
        streams, words = self._judge(name, "grad")
        if words.isdisjoint(["current_stream", _PROMISE]):
            streams = Streams.ANY
        may_spoil = any(map(known.SPOILS_CAPTURE.fullmatch, words))
        # With the run, since members that only the run calls would else have no known stream.
        of_gradient = self._judge(name)[0] if "grad" in words else Streams.CURRENT
        return StreamUse(streams, streams == Streams.CURRENT and not may_spoil, of_gradient)

    def _judge(self, name: str, *left_out: str) -> tuple[Streams, set[str]]:
        name = name.rpartition("::")[2]
        skipped = {(name, member) for member in (name, *left_out, *_BEFORE_THE_RUN)}
        start = self._by_name.get(name, [])
        # No name leads to an operator.
        reached = self._reach([*start, *self._by_name.get("operator", [])], skipped)
        if _PROMISE in _words_of(start):
            return Streams.CURRENT, {_PROMISE, *_words_of(reached)}
        defined = {
            defined_name
            for defined_name, group in self._by_name.items()
            if any(source in reached and source.definition.is_complete for source in group)
        }
        code = _Reached([source.definition for source in reached], defined, self._namespaces)
        return max(code.findings(name), default=Streams.CURRENT), _words_of(reached)

    def _reach(
        self, start: Iterable[_InFile], skipped: Collection[tuple[str, str]]
    ) -> set[_InFile]:
        reached: set[_InFile] = set()
        pending = list(start)
        while pending:
            user = pending.pop()
            is_skipped = (
                user.definition.class_name is None and user.definition.declarator in skipped
            )
            if user in reached or is_skipped:
                continue
            reached.add(user)
            for word in _words_of([user]):
                for source in self._by_name.get(word, ()):
                    is_hidden = source.definition.is_local and source.file in self._compiled
                    if source.file == user.file or not is_hidden:
                        pending.append(source)
        return reached


def with_streams_named(texts: Mapping[str, str], sources: OpSources) -> dict[str, str]:
    """In each source that uses the caller's stream, the launches that name none get it too."""
    named = dict(texts)
    if launching := [path for path, text in texts.items() if "<<<" in text]:
        for path in filter(OpCode(texts, sources).uses_stream, launching):
            named[path] = name_streams(texts[path], CURRENT_STREAM)
    return named


def snippet_uses_stream(header: str, body: str, sources: OpSources) -> bool:
    """Whether inline code uses the caller's stream, which it also has in its local `stream`."""
    macros = [found.text for found in definitions(header) if found.is_macro]
    in_scope = " ; ".join([spaced(tokenize(body)), *macros])
    if _USES_STREAM.search(in_scope) and not _DECLARES_STREAM.search(in_scope):
        return True
    code = OpCode({SNIPPET: f"{header}\n;void {SNIPPET}() {{\n{body}\n}}"}, sources)
    return code.uses_stream(SNIPPET)


def _words_of(sources: Iterable[_InFile]) -> set[str]:
    return {word for source in sources for word in source.definition.text.split()}


def _names_of(definition: Definition, classes: Collection[str | None]) -> set[str]:
    """The names that lead to it. That of a class leads to its members."""
    qualifier, name = definition.declarator
    if definition.class_name is None and qualifier and qualifier in classes:
        return {qualifier}
    words = Words(definition.text)
    is_enum = "enum" in definition.text.partition("{")[0].split()
    names = {name if definition.class_name is None else definition.class_name}
    if definition.class_name is not None:
        names.update(re.findall(r"\w+", definition.text.rpartition("}")[2]))
    if is_enum or definition.text.endswith(";"):
        declared = (found.position for found in words.declarations())
        names.update(words[at] for at in declared if is_enum or words.enclosing(at) < 0)
    return names


class _Reached:
    """All the code that one step of an op may run on the host."""

    def __init__(self, code: Iterable[Definition], defined: set[str], namespaces: set[str]) -> None:
        self._defined, self._namespaces = defined, namespaces
        self._words = {definition: Words(definition.text) for definition in code}
        self._kinds = {words: dict(words.declarations()) for words in self._words.values()}
        self._text = " ".join(definition.text for definition in self._words)
        self._classes = [
            words for found, words in self._words.items() if found.class_name is not None
        ]
        self._mentions: dict[str, list[tuple[Words, int]]] = {}
        for words in self._kinds:
            for position, token in enumerate(words.tokens):
                self._mentions.setdefault(token.text, []).append((words, position))
        self._is_current = cache(self._leads_only_to_current)

    def findings(self, op_class: str) -> Iterator[Streams]:
        if _UNTRACEABLE.search(self._text):
            yield Streams.ANY
        qualified = (found.declarator for found in self._words if found.is_complete)
        members = {(name, "function") for qualifier, name in qualified if qualifier}
        for definition, words in self._words.items():
            if definition.class_name not in (None, op_class):
                yield from self._members_defined_elsewhere(words)
            scope = self._kinds if definition.is_macro else [words, *self._classes]
            declared: set[tuple[str, str]] = {
                (user[at], kind) for user in scope for at, kind in self._kinds[user].items()
            }
            declared |= members
            if definition.class_name or definition.declarator[0]:
                declared.update((name, "function") for name in known.OP_MEMBERS)
            for position in words.name_starts():
                if position not in self._kinds[words]:
                    yield self._judge_name(words, position, declared)
            for launch in re.findall(r"<<< (.*?) >>>", definition.text):
                if not self._is_current(Words(f"({launch})").arguments(0)[-1]):
                    yield Streams.ANY

    def _members_defined_elsewhere(self, words: Words) -> Iterator[Streams]:
        body = words.find(0, "{")
        if "virtual" in words.text(body, -1).split() and "Op" not in words.text(0, body).split():
            yield Streams.ANY  # we do not know the object's class
        for position in words.name_starts():
            name = words[position]
            is_prototype = (
                words[position + 1] == "("
                and words[words.after_parameters(position + 1)] == ";"
                and words[position - 1] not in ("=", "::")
                and words.enclosing(position) == body
            )
            is_defined = re.search(rf":: (~ )?{re.escape(name)} \(", self._text)
            if is_prototype and name != "static_assert" and not is_defined:
                yield Streams.ANY

    def _judge_name(self, words: Words, position: int, declared: set[tuple[str, str]]) -> Streams:
        parts, end = words.qualified_name(position)
        name, is_call = "::".join(parts).removeprefix("jittor::"), words[end] == "("
        if words[end] == "<<<" or known.QUEUES_NOTHING.fullmatch(name):
            return Streams.CURRENT
        first = next((part for part in parts if part not in self._namespaces), None)
        # A prototype tells nothing of what a call does.
        kinds = ("object", "function") if is_call else ("object", "function", "bodiless")
        is_unqualified = first == parts[0] and words[position - 1] != "::"
        is_declared = is_unqualified and any((first, kind) in declared for kind in kinds)
        if first is None or first in self._defined or is_declared:
            return Streams.CURRENT
        arguments = words.arguments(end + words.is_name(end))  # of a call, or of a new object
        if arguments[:1] in (["cublas_handle"], ["jittor :: cublas_handle"]):
            is_moved = "SetStream" in name and not self._is_current(arguments[-1])
            return Streams.ANY if is_moved or not name.startswith("cublas") else Streams.CURRENT
        if any(map(self._is_current, arguments)):
            is_known = is_call and known.KEEPS_TO_ITS_STREAM.fullmatch(name)
            return Streams.CURRENT if is_known else Streams.HANDED_ON
        if library := known.TAKES_A_HANDLE.fullmatch(name):
            is_set = f"{library[1]}SetStream (" in self._text and "SetStream" not in name
            return Streams.HANDED_ON if is_set else Streams.ANY
        is_statement = words[position - 1] in (";", "{", "}", ")", "else") and words[end] == ";"
        is_constant = name.isupper() and not (is_call or is_statement or words.is_name(end))
        is_likely_idle = is_constant or known.DEVICE_POINTER.fullmatch(name)
        return Streams.HANDED_ON if is_likely_idle else Streams.ANY

    def _leads_only_to_current(self, expression: str) -> bool:
        """Whether it can only be the caller's stream, or Thrust's policy for it."""
        pending, followed = [expression], set()
        while pending:
            value = pending.pop()
            if wrapped := _WRAPPED_STREAM.fullmatch(value):
                pending.append(wrapped[1])
            elif not (named := _NAMED_VALUE.fullmatch(value)):
                return False
            elif named[1] not in followed:
                followed.add(named[1])
                if named[1] != "current_stream":
                    origins = self._results(named[1]) if named[2] else self._values(named[1])
                    pending += list(origins) or [""]
        return "current_stream" in followed

    def _results(self, function: str) -> Iterator[str]:
        for definition in self._words:
            if definition.declarator[1] == function:
                yield from re.findall(r"\breturn ([^;]*) ;", definition.text)

    def _values(self, name: str) -> Iterator[str]:
        """All that the variables of that name are ever given. An empty one is unknown."""
        for words, position in self._mentions.get(name, ()):
            opening, following = words.enclosing(position), words[position + 1]
            is_declared = position in self._kinds[words]
            if is_declared and self._kinds[words].get(opening - 1) in ("function", "bodiless"):
                index = len(Words(f"{words.text(opening, position)})").arguments(0)) - 1
                yield from self._passed(words[opening - 1], index)
            elif is_declared and not self._is_plain_local(words, position):
                yield ""
            elif following == "=":
                yield words.text(position + 2, words.find(position + 2, ",", ";"))
            elif is_declared:
                yield from words.arguments(position + 1) or [""]
            elif words[position - 1] == "&":
                yield ""

    def _is_plain_local(self, words: Words, position: int) -> bool:
        """A static, a member or a lambda's parameter may hold more than its initial value."""
        opening = words.enclosing(position)
        is_member = words in self._classes and opening == words.find(0, "{")
        is_static = re.search("static|thread_local", words.text(max(position - 3, 0), position))
        return not (is_member or is_static or words[opening] == "(")

    def _passed(self, function: str, index: int) -> Iterator[str]:
        for words, position in self._mentions.get(function, ()):
            if position not in self._kinds[words]:
                arguments = words.arguments(words.qualified_name(position)[1])
                yield arguments[index] if index < len(arguments) else ""

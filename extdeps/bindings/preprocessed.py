"""The preprocessor's output, cut into macros and single declarations for pycparser."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MARKER = re.compile(r'# \d+ "(.*)"((?: \d)*)')
_DEFINE = re.compile(r"#(define|undef) (\w+)(?:\((.*?)\))?(.*)")
# A literal, a number, a word, a bracket or a separator, or a run of other signs.
TOKEN = re.compile(
    r"""\w*"(?:\\.|[^"\\])*"|\w*'(?:\\.|[^'\\])*'|\.?\d(?:[eEpP][-+]|[\w.])*|[\w$]+"""
    r"""|\[\[|[][(){};,]|[^][\w\s(){};,"']+"""
)
_SYSTEM_HEADER = re.compile(
    r".*/include(/\w+-linux-gnu)?/((arpa|asm|asm-generic|bits|gnu|linux|net|netinet|sys)/.*|(alloca"
    r"|assert|complex|ctype|dirent|dlfcn|endian|errno|fcntl|features|fenv|float|inttypes|limits"
    r"|locale|malloc|math|memory|netdb|poll|pthread|pwd|sched|semaphore|setjmp|signal|std[\w-]+"
    r"|strings?|termios|threads|time|uchar|unistd|wchar|wctype|\w*intrin)\.h)"
)
# GNU's words that pycparser does not know. What they do to a layout, the compiler tells us.
_SPELLINGS = {
    **dict.fromkeys(("__extension__", "__restrict", "__restrict__", "_Nullable", "_Nonnull"), ""),
    **{f"__{word}{end}": word for word in ("const", "inline", "signed") for end in ("", "__")},
    "__volatile__": "volatile",
    **dict.fromkeys(("__thread", "thread_local"), "_Thread_local"),
    "constexpr": "static const",
}
_WITH_ARGUMENTS = ("__attribute__", "__attribute", "_Alignas", "alignas", "__asm__", "__asm", "asm")
_ENUM_BASE = re.compile(r"\b(enum (?:\w+ )?): [\w ]+(?=\{)")


class Declaration(NamedTuple):
    text: str
    words: set[str]
    is_own: bool
    """Whether it is the library's, and not the C library's."""
    extras: str
    """Its attributes and assembler name, which are not in `text`."""
    body: set[str] | None
    """The words of a function's body, which is not in `text` either."""


class Macro(NamedTuple):
    parameters: list[str] | None
    body: list[str]


class Preprocessed:
    def __init__(self, text: str, system_dirs: Sequence[str]) -> None:
        self.macros: dict[str, Macro] = {}
        """The library's own."""
        self.all_macros: set[str] = set()
        self._system_dirs = tuple(system_dirs)
        self.declarations = list(_declarations(self._tokens(text)))

    def _tokens(self, text: str) -> Iterator[tuple[str, bool]]:
        is_own = [False]  # of each file that is open; the first is our own list of includes
        for line in text.split("\n"):
            if marker := _MARKER.match(line):
                if " 1" in marker[2]:
                    is_own.append(all(is_own[1:]) and not self._is_system(marker[1]))
                elif " 2" in marker[2]:
                    is_own.pop()
            elif define := _DEFINE.match(line):
                self.macros.pop(define[2], None)
                self.all_macros.add(define[2])
                if define[1] == "define" and is_own[-1]:
                    parameters = None if define[3] is None else re.findall(r"[^,\s]+", define[3])
                    self.macros[define[2]] = Macro(parameters, TOKEN.findall(define[4]))
            elif not line.startswith("#"):
                yield from ((token, is_own[-1]) for token in TOKEN.findall(line))

    def _is_system(self, path: str) -> bool:
        is_within = os.path.realpath(path).startswith(self._system_dirs)
        return path.startswith("<") or (is_within and bool(_SYSTEM_HEADER.fullmatch(path)))


def _declarations(tokens: Iterator[tuple[str, bool]]) -> Iterator[Declaration]:
    kept: list[str] = []
    extras: list[str] = []
    depth = 0
    for token, is_own in tokens:
        if token in _WITH_ARGUMENTS:
            extras += [token, *_group(tokens, "()", 0)]
            continue
        if token == "[[":
            extras += [token, *_group(tokens, "[]", 2)]
            continue
        body = None
        if token == "{" and depth == 0 and kept[-1:] == [")"] and "=" not in kept:
            body, token = {*_group(tokens, "{}", 1)}, ";"
        depth += (token in ("(", "{")) - (token in (")", "}"))
        kept.append(_SPELLINGS.get(token, token))
        if token == ";" and depth == 0:
            text = _ENUM_BASE.sub(r"\1", " ".join(kept)) if "enum" in kept else " ".join(kept)
            yield Declaration(text, {*kept}, is_own, "".join(extras), body)
            kept, extras = [], []


def _group(tokens: Iterator[tuple[str, bool]], brackets: str, depth: int) -> list[str]:
    """The tokens up to the closing bracket."""
    taken = []
    for token, _ in tokens:
        taken.append(token)
        depth += (token == brackets[0]) - (token == brackets[1])
        if depth == 0 and token == brackets[1]:
            break
    return taken

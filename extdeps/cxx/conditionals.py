"""Blanks the branches of preprocessor conditionals that are surely dead."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from extdeps.cxx.expression import UNDECIDED, Unknown, Value, evaluate
from extdeps.cxx.lexer import (
    BLANK,
    INCLUDE_DIRECTIVES,
    Token,
    directive_name,
    join,
    logical_lines,
    pair_brackets,
    scan,
    significant,
    tokenize,
)

JIT_MACROS = ("JIT", "JIT_cpu", "JIT_cuda")
OPENS_GROUP = frozenset({"if", "ifdef", "ifndef"})
OPENS_BRANCH = frozenset({"elif", "elifdef", "elifndef", "else"})
CONDITIONALS = OPENS_GROUP | OPENS_BRANCH | {"endif"}

Macros = Mapping[str, str | None]
"""The macros that we know of: each one's value, or None if it is surely not defined."""

_INTEGER = re.compile(r"-?[0-9]{1,18}")
_CUDA_MACRO = re.compile(r"\b(?:HAS|IS)_CUDA\b")
_UNKNOWN_NAME = "__undecided__"


def jit_macros(defined: Collection[str]) -> Macros:
    return {name: "1" if name in defined else None for name in JIT_MACROS}


def with_cuda_macros(text: str) -> str:
    """Makes Jittor's HAS_CUDA and IS_CUDA count as defined after the last #include.

    Code under them would else vanish in silence. Real macros would also change a class between a
    library and its kernel, and bring in headers of Jittor's that we lack. Lines stay in place.
    """
    if not _CUDA_MACRO.search(text) or re.search(
        rf"#\s*(define|undef)\s+{_CUDA_MACRO.pattern}", text
    ):
        return text
    parts, follows_includes = [], True
    for line in reversed(list(logical_lines(tokenize(text)))):
        follows_includes &= directive_name(line) not in INCLUDE_DIRECTIVES
        is_condition = follows_includes and directive_name(line) in CONDITIONALS
        parts.append(_CUDA_MACRO.sub("__STDC__", join(line)) if is_condition else join(line))
    return "".join(reversed(parts))


@dataclass
class _Group:
    inside_dead: bool
    dead: bool = False
    settled: bool = False
    """Whether no later branch can be taken."""


def blank_dead(tokens: Iterable[Token], macros: Macros) -> list[Token]:
    """`tokens` with nothing but the newlines of dead branches.

    Unbalanced conditionals are left for the compiler to report.
    """
    known = dict(macros)
    groups: list[_Group] = []
    kept: list[Token] = []
    for line in logical_lines(tokens):
        name = directive_name(line)
        dead = bool(groups) and groups[-1].dead
        if name in OPENS_GROUP:
            groups.append(_Group(inside_dead=dead))
        if name == "endif" and groups:
            dead = groups.pop().inside_dead
        elif name in CONDITIONALS and groups:
            group = groups[-1]
            dead = group.inside_dead
            taken = False if dead or group.settled else _decide(name, line, known)
            group.dead = taken is False
            group.settled |= taken is True
            if taken is not None and name != "else" and _depends_on_key(line, known):
                line = _decided(line, "if" if name in OPENS_GROUP else "elif", taken)
        elif name in ("define", "undef") and not dead:
            for token in significant(line)[2:3]:
                known.pop(token.text, None)
        kept += _newlines(line) if dead else line
    return kept


def _newlines(line: list[Token]) -> list[Token]:
    return [Token("newline", "\n", line[0].line + n) for n in range(join(line).count("\n"))]


def _depends_on_key(line: list[Token], known: Macros) -> bool:
    return any(t.text == "@" or (t.text in known and t.text not in JIT_MACROS) for t in line)


def _decided(line: list[Token], keyword: str, taken: bool) -> list[Token]:
    """The directive with our answer: above the last #include the compiler does not know the key."""
    return [*scan(f"#{keyword} {int(taken)}", line[0].line), *_newlines(line)]


def _decide(name: str, line: list[Token], known: Macros) -> bool | None:
    if name == "else":
        return True
    operands = line[line.index(significant(line)[1]) + 1 :]
    if name.endswith("def"):
        words = significant(operands)
        if len(words) != 1 or words[0].text not in known:
            return None
        return (known[words[0].text] is None) == name.endswith("ndef")

    def lookup(word: str) -> Value:
        value = known.get(word, "")
        if value is None:
            return 0
        return evaluate(value, lookup) if _INTEGER.fullmatch(value) else UNDECIDED

    result = evaluate(_plain_condition(operands, known), lookup)
    return None if isinstance(result, Unknown) else bool(result)


def _plain_condition(operands: list[Token], known: Macros) -> str:
    """The condition with `defined`, macro calls and @ constructs answered or marked undecided."""
    tokens = [token for token in operands if token.kind not in BLANK]
    texts = [token.text for token in tokens] + [""] * 3
    partners = pair_brackets(tokens)
    parts = []
    index = 0
    while index < len(tokens):
        at = texts[index] == "@"
        index += at
        text, last = texts[index], partners.get(index, index) if at else index
        is_word = index < len(tokens) and tokens[index].kind == "word"
        if is_word and texts[index + 1] == "(":
            last = partners.get(index + 1, index)
        if text == ("is_def" if at else "defined"):
            last = max(last, index + 1)
            subject = texts[index + 2] if last == index + 3 else texts[last]
            text = str(int(known[subject] is not None)) if subject in known else _UNKNOWN_NAME
        elif last > index or (at and known.get(text) is None):
            text = _UNKNOWN_NAME
        elif text[:1].isdigit() and "u" in text.lower():
            text = _UNKNOWN_NAME  # Our arithmetic is signed.
        elif at and not _INTEGER.fullmatch(known[text] or ""):
            text = _UNKNOWN_NAME
        parts.append(text)
        index = last + 1
    return " ".join(parts)

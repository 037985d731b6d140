"""A C++ tokenizer that accepts any text, in linear time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Token(NamedTuple):
    kind: str
    """space, newline, comment, literal, number, word, punct, or unclosed (comment, raw string)."""
    text: str
    line: int


BLANK = frozenset({"space", "newline", "comment"})

_SPLICE = r"(?:\\[ \t]*\n)"
_PREFIX = r"(?:u8|[uUL])?"
_DELIMITER = r"[^\s()\\]{0,16}"
# As in GCC, a quote that is never closed takes the rest of its line: `#error don't`.
_TOKEN = re.compile(
    rf"""
      (?P<space>(?:[^\S\n]+|{_SPLICE})+)
    | (?P<newline>\n)
    | (?P<comment>/{_SPLICE}*(?:/(?:[^\n\\]+|{_SPLICE}|\\)*|\*.*?\*{_SPLICE}*/))
    | (?P<literal>{_PREFIX}(?:
          R"(?P<delimiter>{_DELIMITER})\(.*?\)(?P=delimiter)"
        | "(?:[^"\\\n]+|{_SPLICE}|\\.)*"?
        | '(?:[^'\\\n]+|{_SPLICE}|\\.)*'?))
    | (?P<unclosed>(?:/{_SPLICE}*\*|{_PREFIX}R"{_DELIMITER}\().*)
    | (?P<number>\.?[0-9](?:[eEpP][+-]|'?\w|\.|{_SPLICE}+\w)*)
    | (?P<word>[\w$]+(?:{_SPLICE}+[\w$]+)*)
    | (?P<punct><<<|>>>|\.\.\.|<<=|>>=|::|->|<<|>>|&&|\|\||\+\+|--|\#\#|@@|[-+*/%&|^<>=!]=|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_SPLICES = re.compile(_SPLICE)
_INCLUDED_NAME = re.compile(r'<([^>]+)>|"([^"]+)"')
INCLUDE_DIRECTIVES = frozenset({"include", "include_next"})


def normalise(text: str) -> str:
    """`text` without a byte order mark, and with Unix line ends."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def unsplice(text: str) -> str:
    """`text` without its line continuations."""
    return _SPLICES.sub("", text)


def scan(text: str, line: int = 1) -> Iterator[Token]:
    """The tokens of normalised text. Joined, they give text of the same meaning and length."""
    for match in _TOKEN.finditer(text):
        kind, spelling = match.lastgroup or "", match.group()
        if "\n" not in spelling:
            yield Token(kind, spelling, line)
            continue
        if kind in ("word", "number"):
            # Continuations move behind the name, so that nobody else need think of them.
            yield Token(kind, unsplice(spelling), line)
            yield Token("space", "".join(_SPLICES.findall(spelling)), line)
        else:
            yield Token(kind, spelling, line)
        line += spelling.count("\n")


def tokenize(text: str) -> list[Token]:
    return list(scan(normalise(text)))


def join(tokens: Iterable[Token]) -> str:
    return "".join([token.text for token in tokens])


def significant(tokens: Iterable[Token]) -> list[Token]:
    """The tokens that are neither white space nor comments."""
    return [token for token in tokens if token.kind not in BLANK]


def logical_lines(tokens: Iterable[Token]) -> Iterator[list[Token]]:
    """Lines as the preprocessor sees them, each with its newline if it has one."""
    line: list[Token] = []
    for token in tokens:
        line.append(token)
        if token.kind == "newline":
            yield line
            line = []
    if line:
        yield line


def directive_name(line: Sequence[Token]) -> str | None:
    """`include` for an #include line, and so on; None for a line of code."""
    texts = (token.text for token in line if token.kind not in BLANK)
    return next(texts, "") if next(texts, "") == "#" else None


def identifiers(tokens: Iterable[Token]) -> set[str]:
    """Every name and keyword outside comments and literals."""
    return {token.text for token in tokens if token.kind == "word"}


def includes(tokens: Iterable[Token]) -> list[str]:
    """The file names in #include lines, in order."""
    names = []
    for line in logical_lines(tokens):
        if directive_name(line) in INCLUDE_DIRECTIVES:
            after_keyword = line[line.index(significant(line)[1]) + 1 :]
            operand = join(token for token in after_keyword if token.kind != "comment")
            if match := _INCLUDED_NAME.match(unsplice(operand).strip()):
                names.append(match[1] or match[2])
    return names

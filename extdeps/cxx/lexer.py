"""A C++ tokenizer that accepts any text, in linear time, and the brackets among its tokens."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

CLOSER_OF = {"(": ")", "[": "]", "{": "}"}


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


def code_positions(tokens: Iterable[Token]) -> list[int]:
    """The indices of the significant tokens outside directives."""
    positions: list[int] = []
    start = 0
    for line in logical_lines(tokens):
        if directive_name(line) is None:
            positions += [start + at for at, token in enumerate(line) if token.kind not in BLANK]
        start += len(line)
    return positions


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


def pair_brackets(tokens: Sequence[Token], openers: str = "([{") -> dict[int, int]:
    """The index of each opening bracket's partner. Brackets without one are left out."""
    partners: dict[int, int] = {}
    waiting: dict[str, list[int]] = {opener: [] for opener in openers}
    waiting_for = {CLOSER_OF[opener]: stack for opener, stack in waiting.items()}
    for index, token in enumerate(tokens):
        if token.text in waiting:
            waiting[token.text].append(index)
        elif stack := waiting_for.get(token.text):
            partners[stack.pop()] = index
    return partners


def split_list(tokens: Sequence[Token], *, declarations: bool) -> list[list[Token]]:
    """Splits significant tokens at the commas outside brackets and template arguments.

    Only a compiler knows whether `a < b, c > d` names a template. We take it for one unless an `=`
    or `?` comes between, or, in a list of expressions, an operand follows.
    """
    partners = pair_brackets(tokens)
    commas: list[int] = []
    commas_before_angle: list[int] = []
    index = 0
    while index < len(tokens):
        text = tokens[index].text
        if text == ",":
            commas.append(index)
        elif text == "<" and index and tokens[index - 1].kind == "word":
            commas_before_angle.append(len(commas))
        elif text in ("=", "?"):
            commas_before_angle.clear()
        elif text in (">", ">>", ">>>"):
            operand_follows = index + 1 < len(tokens) and tokens[index + 1].kind != "punct"
            if declarations or not operand_follows:
                for _ in range(min(len(text), len(commas_before_angle))):
                    del commas[commas_before_angle.pop() :]
        index = partners.get(index, index) + 1
    bounds = zip([-1, *commas], [*commas, len(tokens)], strict=True)
    return [list(tokens[start + 1 : end]) for start, end in bounds]


def excerpt(text: str) -> str:
    """`text` quoted for a message: on one line, and cut if it is long."""
    text = " ".join(text.split())
    return f"'{text}'" if len(text) <= 80 else f"'{text[:77]}...'"

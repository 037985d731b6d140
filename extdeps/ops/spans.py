"""Ranges of a source's tokens, indexed so that a loop's body is cheap to visit again."""

import re
from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from extdeps.ops.brackets import pair_brackets
from extdeps.ops.lexer import BLANK, Token, join

_QUOTED_TOKEN = re.compile(r"(\w+)|( +)|@@|.", re.DOTALL)


class Source:
    """Tokens of code or, if `quoted`, the characters and words of one literal."""

    def __init__(self, tokens: list[Token], *, quoted: bool = False) -> None:
        self.tokens = tokens
        self.quoted = quoted
        self.partners = pair_brackets(tokens, "({")
        self._text = join(tokens)
        self._offsets = [0, *accumulate(len(token.text) for token in tokens)]
        self._marks = [i for i, t in enumerate(tokens) if "@" in t.text and t.kind != "comment"]
        self._marks.append(len(tokens))
        self._arguments: dict[int, list[Span]] = {}
        self._literals: dict[int, Span] = {}

    def whole(self) -> "Span":
        return Span(self, 0, len(self.tokens))

    def text(self, start: int, end: int) -> str:
        return self._text[self._offsets[start] : self._offsets[end]]

    def next_mark(self, start: int) -> int:
        """The first `@`, `@@` or literal with one, from `start` on; else the number of tokens."""
        return self._marks[bisect_left(self._marks, start)]

    def arguments(self, opening: int) -> list["Span"]:
        """The arguments in a pair of parentheses. Braces group nothing: a body may open a block."""
        if opening not in self._arguments:
            arguments = []
            start = index = opening + 1
            while index < self.partners[opening]:
                if self.tokens[index].text == "(":
                    index = self.partners[index]
                elif self.tokens[index].text == ",":
                    arguments.append(Span(self, start, index))
                    start = index + 1
                index += 1
            self._arguments[opening] = [*arguments, Span(self, start, index)]
        return self._arguments[opening]

    def literal(self, index: int) -> "Span":
        """The inside of a literal, as a source of its own."""
        if index not in self._literals:
            _, text, line = self.tokens[index]
            tokens = [
                Token("word" if match[1] else "space" if match[2] else "punct", match[0], line)
                for match in _QUOTED_TOKEN.finditer(text)
            ]
            self._literals[index] = Source(tokens, quoted=True).whole()
        return self._literals[index]


class Span(NamedTuple):
    source: Source
    start: int
    end: int

    def is_blank(self) -> bool:
        return all(self.source.tokens[i].kind in BLANK for i in range(self.start, self.end))

"""The definitions in C++ text, and the names that each declares, told without a compiler."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from extdeps.cxx.lexer import (
    Token,
    directive_name,
    logical_lines,
    pair_brackets,
    significant,
    split_list,
    tokenize,
)

# The patterns read text whose tokens are joined by single spaces.
_NAMESPACE = re.compile(r'(inline )?namespace [\w :]*{|extern "" {')
_NOT_THE_NAME = re.compile(r"^template < [^>]* >|\b__\w+ \( (\( .*? \) |[^()]*)\)")
_CLASS = re.compile(r"\b(?:struct|class|union|enum) (?:(\w+) (?:final )?)?(?:: |{)")
_DECLARATOR = re.compile(r"(?:(\w+) (?:< [^()]* > )?:: (?:~ )?)?(operator\b|\w+(?= [(=;,\[{]))")
_FUNCTION_POINTER = re.compile(r"^[^(={]* \( \* (\w+) \) \(")
_STARTS_EXPRESSION = {
    *("return", "else", "new", "delete", "throw", "case", "do", "goto", "sizeof"),
    *("not", "and", "or"),
}
_NO_SCOPES = _STARTS_EXPRESSION | {"const", "constexpr", "static", "inline", "using", "typename"}
_BEFORE_DECLARATION = {"", ";", "{", "}", "(", ",", ":", "<", ">", "]", ")"}
_POINTER_WORDS = {"*", "&", "&&", "...", "const", "__restrict__", "__restrict"}
_TYPE_WORDS = {"struct", "union", "enum", "void", "bool", "char", "int", "long", "float", "double"}
_QUALIFIERS = {"const", "override", "final", "noexcept", "&"}


class DeclaredName(NamedTuple):
    position: int
    kind: Literal["object", "function", "bodiless"]
    """The last is a prototype, or an object with arguments in parentheses."""


class Words:
    """Tokens without blanks. Every literal is `""`, and beyond either end are empty words."""

    def __init__(self, text: str) -> None:
        self.tokens = significant(tokenize(text))
        self._partners = pair_brackets(self.tokens)
        self._openers = {end: start for start, end in self._partners.items()}

    def __getitem__(self, position: int) -> str:
        return self.tokens[position].text if 0 <= position < len(self.tokens) else ""

    def is_name(self, position: int) -> bool:
        return bool(self[position]) and self.tokens[position].kind == "word"

    def after(self, position: int) -> int:
        """The next position, past any brackets that open at this one."""
        return self._partners.get(position, position) + 1

    def find(self, position: int, *wanted: str) -> int:
        """The first of those words outside brackets, or else where the enclosing ones close."""
        while self[position] not in (*wanted, "", ")", "]", "}"):
            position = self.after(position)
        return position

    def enclosing(self, position: int) -> int:
        """Where the innermost brackets around it open, or -1."""
        position -= 1
        while position >= 0 and position not in self._partners:
            position = self._openers.get(position, position) - 1
        return position

    def text(self, start: int, end: int) -> str:
        return spaced(self.tokens[start:end])

    def arguments(self, opening: int) -> list[str]:
        if self[opening] not in ("(", "{"):
            return []
        inside = self.tokens[opening + 1 : self.after(opening) - 1]
        return [spaced(argument) for argument in split_list(inside, declarations=False)]

    def qualified_name(self, position: int) -> tuple[list[str], int]:
        """The parts of a name such as `a::b<c>::d`, and the position after it."""
        parts = []
        while self.is_name(position):
            parts.append(self[position])
            position = self._after_template_arguments(position + 1)
            if self[position] != "::" or parts[-1] in _NO_SCOPES:
                break
            position += 2 if self[position + 1] in ("~", "template") else 1
        return parts, position

    def _after_template_arguments(self, start: int) -> int:
        position, depth = start, 0
        while self[start] == "<" and self[position] not in (
            "",
            ";",
            "{",
            ")",
            "]",
            "&&",
            "||",
            "?",
        ):
            if self[position] == "<":
                depth += 1
            elif (
                self[position] in (">", ">>", ">>>") and (depth := depth - len(self[position])) <= 0
            ):
                return position + 1
            position = self.after(position)
        return start

    def name_starts(self) -> Iterator[int]:
        """Those of qualified names. A member's name after its object is none."""
        for position in filter(self.is_name, range(len(self.tokens))):
            before = position - 1 - (self[position - 1] in ("~", "template"))
            is_qualified = self[before] == "::" and (
                self[before - 1] in (">", ">>")
                or (self.is_name(before - 1) and self[before - 1] not in _NO_SCOPES)
            )
            if not is_qualified and self[before] not in (".", "->"):
                yield position

    def declarations(self) -> Iterator[DeclaredName]:
        for start in self.name_starts():
            before = start - 1 - (self[start - 1] == "::")
            if self[start] == "enum" and self[opening := self.find(start, "{", ";")] == "{":
                while self[opening] in ("{", ","):
                    yield DeclaredName(opening + 1, "object")
                    opening = self.find(opening + 1, ",")
            elif _STARTS_EXPRESSION.isdisjoint([self[start], self[before]]) and (
                self[before] in _BEFORE_DECLARATION or self.is_name(before)
            ):
                yield from self._declarators(self.qualified_name(start)[1])

    def _declarators(self, position: int) -> Iterator[DeclaredName]:
        """Those of one declaration, whose type ends before `position`."""
        is_statement = self[self.find(position, ";")] == ";"
        while True:
            start = position
            while self[position] in _POINTER_WORDS:
                position += 1
            is_plain = position == start and self[position + 1] != "::"
            while self[position + 1] == "::":
                position += 2
            if not self.is_name(position) or self[position] in _TYPE_WORDS:
                return
            if self[position + 1] == "(":
                if self[self.after_parameters(position + 1)] in ("{", "->"):
                    yield DeclaredName(position, "function")
                    return
                if not is_plain:  # `a * f(x)` may be a call
                    return
                yield DeclaredName(position, "bodiless")
            elif self[position + 1] in ("=", ";", ",", ")", "[", "{", ":", ">", "final"):
                yield DeclaredName(position, "object")
            else:
                return
            position = self.find(position, ",", ";") + 1
            if not is_statement or self[position - 1] != ",":
                return

    def after_parameters(self, opening: int) -> int:
        position = self.after(opening)
        while self[position] in _QUALIFIERS:
            position += 1
        return position


class Definition(NamedTuple):
    """A macro, or what stands outside functions and classes."""

    text: str
    """A macro is written as a function or a variable."""
    is_local: bool
    """Whether only its own file can name it."""
    is_macro: bool = False

    @property
    def head(self) -> str:
        return _NOT_THE_NAME.sub("", self.text)

    @property
    def class_name(self) -> str | None:
        """None unless it defines a class or an enum, which may have no name."""
        found = _CLASS.search(self.head.partition("(")[0])
        return (found[1] or "") if found and not self.is_macro else None

    @property
    def declarator(self) -> tuple[str, str]:
        """Its qualifier, if any, and its name."""
        found = _DECLARATOR.search(_FUNCTION_POINTER.sub(r"\1 (", self.head, count=1))
        return (found[1] or "", found[2]) if found else ("", "")

    @property
    def is_complete(self) -> bool:
        """False for a prototype and the like, whose definition may be anywhere."""
        if "{" in self.text or re.match(r"[^(]* = |(static|const|constexpr|typedef) ", self.head):
            return True
        return "(" not in self.head and not re.match(r"extern |(struct|class) \w+ ;", self.head)


def spaced(tokens: Iterable[Token]) -> str:
    return " ".join(
        '""' if token.kind == "literal" else token.text for token in significant(tokens)
    )


def definitions(text: str) -> Iterator[Definition]:
    code: list[Token] = []
    for line in logical_lines(tokenize(text)):
        if directive_name(line) == "define":
            yield from _macro(line)
        elif directive_name(line) is None:
            code += significant(line)
        elif spaced(line).startswith("# pragma omp parallel"):
            code += tokenize("OpenMP;")  # the one directive that runs code, in other threads
    words: list[str] = []
    namespaces: list[str] = []
    depth = 0
    texts = spaced(code).split()
    for word, following in zip(texts, [*texts[1:], ""], strict=False):
        words.append(word)
        depth += (word in ("{", "(")) - (word in ("}", ")"))
        if depth < 0:
            words, namespaces, depth = [], namespaces[:-1], 0
        elif word == "{" and depth == 1 and _NAMESPACE.fullmatch(" ".join(words)):
            words, namespaces, depth = [], [*namespaces, " ".join(words)], 0
        elif word in (";", "}") and depth == 0:
            found = Definition(" ".join(words), words[0] == "static" or "namespace {" in namespaces)
            if word == ";" or (following not in (",", "{", ";") and found.class_name is None):
                yield found
                words = []


def _macro(line: Sequence[Token]) -> Iterator[Definition]:
    tokens = significant(line)[2:]
    if not tokens:
        return
    name, rest = tokens[0].text, spaced(tokens[1:])
    if line[line.index(tokens[0]) + 1 :][:1] == tokens[1:2] and rest.startswith("("):
        parameters, _, body = rest.partition(")")
        typed = re.sub(r"\w+", r"auto \g<0>", parameters)
        yield Definition(f"auto {name} {typed}) {{{body} ; }}", is_local=True, is_macro=True)
    else:
        yield Definition(f"auto {name} = {rest} ;", is_local=True, is_macro=True)


def without_device_code(text: str) -> str:
    """Empties the parameters and bodies of the functions that only a GPU runs."""
    if "__global__" not in text and "__device__" not in text:
        return text
    words, kept, done = Words(text), [], 0
    for position, token in enumerate(words.tokens):
        specifiers = words.text(max(position - 3, 0), position + 4)
        is_device = token.text == "__device__" and "__host__" not in specifiers
        if position < done or not (is_device or token.text == "__global__"):
            continue
        last = words.find(position, "{", ";")
        while position <= last:
            if words[position] in ("(", "{"):
                kept.append(words.text(done, position + 1))
                done = words.after(position) - 1
            position = words.after(position)
    return " ".join([*kept, words.text(done, len(words.tokens))])

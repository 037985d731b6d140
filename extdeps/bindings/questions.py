"""What a binding asks of the compiler. Each question is one line of C, which it may reject."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from extdeps.build.compiler import RejectedError
from extdeps.store.files import remove_tree

Result = TypeVar("Result")

_NO_NUMBER = "{0, -1},"
_LINE = re.compile(r"^questions:(\d+):", re.MULTILINE)
_SYMBOL = re.compile(r"(?:`|symbol: |(?:[iI]n function|reference to|symbol) ')(\w+)")


class Questions:
    def __init__(self) -> None:
        self._wordings: list[list[str]] = []
        self._uses: list[set[str]] = []
        self._numbers: dict[str, int] = {}

    def ask(self, *wordings: str, uses: Iterable[str] = ()) -> int:
        """Adds a line. If it is rejected, its next wording is tried.

        In it, `extdeps_answer` stands for a name of its own. `uses` are the library's functions and
        variables that it needs.
        """
        index = len(self._wordings)
        self._wordings.append(
            [text.replace("extdeps_answer", f"extdeps_{index}") for text in wordings]
        )
        self._uses.append({*uses})
        return index

    def number(self, expression: str) -> int:
        """The place of a constant expression in the table of numbers."""
        return self._numbers.setdefault(expression, len(self._numbers))

    def is_rejected(self, question: int) -> bool:
        return not self._wordings[question]

    def put(self, attempt: Callable[[str], Result], bodies: Mapping[str, set[str]]) -> Result:
        """Calls `attempt` with the text of the questions, until none of them is rejected.

        `bodies` has the words of each function and variable that the headers define.
        """
        numbers = ([f"{{({text}), ({text}) < 0}},", _NO_NUMBER] for text in self._numbers)
        lines = [*self._wordings, [], *numbers]
        while True:
            texts = ["".join(wordings[:1]) for wordings in lines]
            texts[len(self._wordings)] = "const long long extdeps_numbers[][2] = {"
            try:
                return attempt("\n".join(['#line 1 "questions"', *texts, _NO_NUMBER + "};", ""]))
            except RejectedError as error:
                rejected = self._rejected(error.output, lines, bodies)
                if not rejected:
                    raise
                remove_tree(error.log_folder)
                for wordings in rejected:
                    del wordings[0]

    def _rejected(
        self, output: str, lines: Sequence[list[str]], bodies: Mapping[str, set[str]]
    ) -> list[list[str]]:
        named = {int(number) - 1 for number in _LINE.findall(output)}
        rejected = [
            line for at, line in enumerate(lines) if at in named and line[:1] != [_NO_NUMBER]
        ]
        # The linker names a symbol, and the assembler nothing: then all inline functions go.
        for suspects in (_SYMBOL.findall(output), bodies):
            if not any(rejected):
                unusable = reaching(suspects, bodies)
                rejected = [lines[at] for at, uses in enumerate(self._uses) if uses & unusable]
        return [line for line in rejected if line]


def reaching(names: Iterable[str], bodies: Mapping[str, Iterable[str]]) -> set[str]:
    """The names, and all whose bodies lead to one of them."""
    users = defaultdict(list)
    for user, words in bodies.items():
        for word in words:
            users[word].append(user)
    found, unvisited = set(), list(names)
    while unvisited:
        found.add(name := unvisited.pop())
        unvisited += users.pop(name, ())
    return found

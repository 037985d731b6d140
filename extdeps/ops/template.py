"""The @ pass over an op's source."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from extdeps.ops.conditionals import OPENS_BRANCH, OPENS_GROUP, blank_dead, jit_macros
from extdeps.ops.constructs import CONSTRUCTS
from extdeps.ops.expander import Expander
from extdeps.ops.lexer import INCLUDE_DIRECTIVES, Token, directive_name, join, logical_lines
from extdeps.ops.origin import Origin
from extdeps.ops.output import GENERATED, macro_definition, render, tokens_at


def expand(
    text: str, file: str, variables: Mapping[str, str], defined: Collection[str] = ()
) -> str:
    """`text` after the @ pass, with #line directives that point back into `file`.

    `variables` are the key's pairs, and `defined` says which of the JIT macros are defined.
    """
    origin = Origin(text, file)
    return render(Expander(CONSTRUCTS, variables, defined).expand(origin), origin)


def specialise(
    text: str, file: str, variables: Mapping[str, str], defined: Collection[str] = ()
) -> str:
    """As `expand`, with each variable also defined as a macro after the last #include."""
    origin = Origin(text, file)
    definitions = [
        token
        for name, value in variables.items()
        for token in macro_definition(name, value, origin, GENERATED)
    ]
    expander = Expander(CONSTRUCTS, variables, defined)
    # Conditions that held @ constructs can be decided only now.
    expanded = blank_dead(expander.expand(origin), jit_macros(defined))
    lines = [*logical_lines([*expanded, *tokens_at("\n", GENERATED)]), []]
    places, missing_elses = _places_after_includes(lines)
    expander.spend((len(places) + len(missing_elses)) * len(definitions), 1)
    tokens: list[Token] = []
    for index, line in enumerate(lines):
        if index in places:
            tokens += definitions
        if index in missing_elses:
            tokens += tokens_at("#else\n", line[0].line) + definitions
        tokens += line
    return render(tokens, origin)


def live_text(text: str, file: str, defined: Collection[str] = ()) -> str:
    """`text` with the branches that the JIT macros rule out left blank. Lines stay in place."""
    return join(blank_dead(Origin(text, file).tokens, jit_macros(defined)))


@dataclass
class _Group:
    """A conditional, as seen on the way up from its #endif."""

    end: int
    include_follows: bool
    has_include: bool = False
    has_else: bool = False
    clear_branches: list[int] = field(default_factory=list)
    """The first lines of the branches that no #include can follow."""


def _places_after_includes(lines: list[list[Token]]) -> tuple[set[int], set[int]]:
    """The lines that the macros go before, and the #endif lines that need an #else for them.

    Each path through the conditionals has one place: the first that no #include can follow.
    """
    places: set[int] = set()
    missing_elses: set[int] = set()
    groups: list[_Group] = []
    include_follows = False
    for index in reversed(range(len(lines))):
        name = directive_name(lines[index])
        if name in INCLUDE_DIRECTIVES:
            if not include_follows:
                places.add(index + 1)
            include_follows = True
        elif name == "endif":
            groups.append(_Group(index, include_follows))
        elif groups and (name in OPENS_GROUP or name in OPENS_BRANCH):
            group = groups[-1]
            group.has_else |= name == "else"
            group.has_include |= include_follows
            if not include_follows:
                group.clear_branches.append(index + 1)
            include_follows = group.include_follows
            if name in OPENS_GROUP:
                groups.pop()
                if group.has_include and not group.include_follows:
                    places.update(group.clear_branches)
                    if not group.has_else:
                        missing_elses.add(group.end)
                include_follows = group.has_include
    return places if include_follows else {0}, missing_elses

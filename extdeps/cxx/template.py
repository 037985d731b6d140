"""The @ pass over an op's source, and the constructs that every source may use."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from extdeps.cxx import parallel
from extdeps.cxx.conditionals import OPENS_BRANCH, OPENS_GROUP, blank_dead, jit_macros
from extdeps.cxx.expander import Construct, ConstructCall, Expander
from extdeps.cxx.lexer import (
    INCLUDE_DIRECTIVES,
    Token,
    directive_name,
    excerpt,
    join,
    logical_lines,
)
from extdeps.cxx.output import GENERATED, is_name, macro_definition, render, tokens_at
from extdeps.cxx.source_map import SourceMap

_REDUCTIONS = (
    *("add", "subtract", "multiply", "divide", "maximum", "minimum", "mean"),
    *(f"{kind}_{name}" for kind in ("logical", "bitwise") for name in ("and", "or", "xor")),
)
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_OPERAND_COUNTS = {
    **dict.fromkeys((*_REDUCTIONS, *_COMPARISONS, "pow"), 2),
    **dict.fromkeys(("exp", "log", "sqrt", "sin", "cos", "tan", "tanh", "erf", "floor", "ceil"), 1),
    **dict.fromkeys(("abs", "negative", "cast", "logical_not", "bitwise_not"), 1),
    **{f"init_{name}": 0 for name in _REDUCTIONS},
}


def name_argument(expander: Expander, call: ConstructCall, position: int = 0) -> str:
    name = expander.text(call.arguments[position], call.line)
    if not is_name(name):
        what = f"@{call.name} needs a name, not {excerpt(name)}"
        raise expander.source_map.error(
            call.line, what, f"Write {expander.constructs[call.name].usage}."
        )
    return name


def _if(expander: Expander, call: ConstructCall) -> None:
    condition, then, *otherwise = call.arguments
    for branch in [then] if expander.integer(condition, "@if", call.line) else otherwise:
        expander.run(branch, call.line)


def _for(expander: Expander, call: ConstructCall) -> None:
    _, first, last, *stride, body = call.arguments
    name = name_argument(expander, call)
    start = expander.integer(first, "@for", call.line)
    stop = expander.integer(last, "@for", call.line)
    step = 1
    if stride:
        step = expander.integer(stride[0], "@for, which with 5 arguments has a step,", call.line)
    if step == 0:
        raise expander.source_map.error(call.line, "@for has a step of 0", "It would never end.")
    # Paid in advance, so that an absurd bound is refused at once.
    expander.spend(max(0, (stop - start) // step), call.line)
    shadowed = expander.variables.get(name)
    try:
        for value in range(start, stop, step):
            expander.variables[name] = str(value)
            expander.run(body, call.line)
    finally:
        if shadowed is None:
            expander.variables.pop(name, None)
        else:
            expander.variables[name] = shadowed


def _define(expander: Expander, call: ConstructCall) -> None:
    name = name_argument(expander, call)
    value = expander.text(call.arguments[1], call.line) if call.arguments[1:] else ""
    expander.variables[name] = value
    expander.emit_own_lines(
        macro_definition(name, value, expander.source_map, call.line), call.line
    )


def _strcmp(expander: Expander, call: ConstructCall) -> None:
    left = expander.text(call.arguments[0], call.line)
    right = expander.text(call.arguments[1], call.line)
    expander.emit_value(str((left > right) - (left < right)), call.line)


def _is_def(expander: Expander, call: ConstructCall) -> None:
    expander.emit(str(int(name_argument(expander, call) in expander.variables)), call.line)


def _expand_op(expander: Expander, call: ConstructCall) -> None:
    name, operands = name_argument(expander, call), call.arguments[2::2]
    if name not in _OPERAND_COUNTS:
        what = f"@expand_op does not support {excerpt(name)}"
        raise expander.source_map.error(call.line, what, f"It has {', '.join(_OPERAND_COUNTS)}.")
    if len(operands) != _OPERAND_COUNTS[name]:
        what = f"@expand_op({name}, ...) takes {_OPERAND_COUNTS[name]} operand(s)"
        hint = f"Write {CONSTRUCTS['expand_op'].usage}."
        raise expander.source_map.error(call.line, f"{what}, not {len(operands)}", hint)
    result = expander.text(call.arguments[1], call.line)
    expander.emit(f"extdeps_arithmetic::{name}_of<{result}>(", call.line)
    for position, operand in enumerate(operands):
        expander.emit(", " * position, call.line)
        expander.run(operand, call.line)
    expander.emit(", rcount)" if name == "mean" else ")", call.line)


def _auto_parallel(expander: Expander, call: ConstructCall) -> None:
    rank = expander.integer(call.arguments[0], f"@{call.name}", call.line)
    option = expander.text(call.arguments[1], call.line) if call.arguments[1:] else ""
    given = re.fullmatch(r"block_num\s*=\s*([1-9][0-9]{0,8})", option)
    if rank < 1 or (option and not given):
        what = f"@{call.name} takes a number above 0, and then at most block_num=N"
        raise expander.source_map.error(call.line, what, f"Write {parallel.USAGE}.")
    threads = min(int(given[1]), parallel.MAX_THREADS) if given else parallel.DEFAULT_THREADS
    expander.emit(parallel.mark(rank, threads), call.line)
    expander.later_steps.add(parallel.parallelise)


CONSTRUCTS = {
    "if": Construct(_if, "@if(condition, then[, else])", (2, 3), in_literals=True),
    "for": Construct(_for, "@for(i, from, to[, step], body)", (4, 5), True, binds=("",)),
    "define": Construct(_define, "@define(name, value)", (1, 2), binds=("",)),
    "strcmp": Construct(_strcmp, "@strcmp(a, b)", (2,), in_literals=True),
    "is_def": Construct(_is_def, "@is_def(name)", (1,), in_literals=True),
    "expand_op": Construct(
        _expand_op, "@expand_op(name, result_type[, a, a_type[, b, b_type]])", range(2, 7)
    ),
    parallel.NAME: Construct(_auto_parallel, parallel.USAGE, (1, 2)),
}


def expand(
    text: str, file: str, variables: Mapping[str, str], defined: Collection[str] = ()
) -> str:
    """`text` after the @ pass, with #line directives that point back into `file`.

    `variables` are the key's pairs, and `defined` says which of the JIT macros are defined.
    """
    source_map = SourceMap(text, file)
    return render(Expander(CONSTRUCTS, variables, defined).expand(source_map), source_map)


def specialise(
    text: str, file: str, variables: Mapping[str, str], defined: Collection[str] = ()
) -> str:
    """As `expand`, with each variable also defined as a macro after the last #include."""
    source_map = SourceMap(text, file)
    definitions = [
        token
        for name, value in variables.items()
        for token in macro_definition(name, value, source_map, GENERATED)
    ]
    expander = Expander(CONSTRUCTS, variables, defined)
    # Conditions that held @ constructs can be decided only now.
    expanded = blank_dead(expander.expand(source_map), jit_macros(defined))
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
    return render(tokens, source_map)


def live_text(text: str, file: str, defined: Collection[str] = ()) -> str:
    """`text` with the branches that the JIT macros rule out left blank. Lines stay in place."""
    return join(blank_dead(SourceMap(text, file).tokens, jit_macros(defined)))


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

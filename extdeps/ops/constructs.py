"""The named constructs that every source may use."""

from extdeps.ops.expander import Call, Construct, Expander
from extdeps.ops.origin import excerpt
from extdeps.ops.output import is_name, macro_definition


def name_argument(expander: Expander, call: Call, position: int = 0) -> str:
    name = expander.text(call.arguments[position], call.line)
    if not is_name(name):
        what = f"@{call.name} needs a name, not {excerpt(name)}"
        raise expander.origin.error(
            call.line, what, f"Write {expander.constructs[call.name].usage}."
        )
    return name


def _if(expander: Expander, call: Call) -> None:
    condition, then, *otherwise = call.arguments
    for branch in [then] if expander.integer(condition, "@if", call.line) else otherwise:
        expander.run(branch, call.line)


def _for(expander: Expander, call: Call) -> None:
    _, first, last, *stride, body = call.arguments
    name = name_argument(expander, call)
    start = expander.integer(first, "@for", call.line)
    stop = expander.integer(last, "@for", call.line)
    step = 1
    if stride:
        step = expander.integer(stride[0], "@for, which with 5 arguments has a step,", call.line)
    if step == 0:
        raise expander.origin.error(call.line, "@for has a step of 0", "It would never end.")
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


def _define(expander: Expander, call: Call) -> None:
    name = name_argument(expander, call)
    value = expander.text(call.arguments[1], call.line) if call.arguments[1:] else ""
    expander.variables[name] = value
    expander.emit_own_lines(macro_definition(name, value, expander.origin, call.line), call.line)


def _strcmp(expander: Expander, call: Call) -> None:
    left = expander.text(call.arguments[0], call.line)
    right = expander.text(call.arguments[1], call.line)
    expander.emit_value(str((left > right) - (left < right)), call.line)


def _is_def(expander: Expander, call: Call) -> None:
    expander.emit(str(int(name_argument(expander, call) in expander.variables)), call.line)


CONSTRUCTS = {
    "if": Construct(_if, "@if(condition, then[, else])", (2, 3), in_literals=True),
    "for": Construct(_for, "@for(i, from, to[, step], body)", (4, 5), True, binds=("",)),
    "define": Construct(_define, "@define(name, value)", (1, 2), binds=("",)),
    "strcmp": Construct(_strcmp, "@strcmp(a, b)", (2,), in_literals=True),
    "is_def": Construct(_is_def, "@is_def(name)", (1,), in_literals=True),
}

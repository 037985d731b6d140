"""The shapes of an op's outputs, for tensors that have no values and whose sizes may be symbolic.

infer_shape is compiled code, and takes only numbers. So it is tried with other values n for each
symbolic size. The size stays symbolic if every extent of the outputs is (a * n + b) // c for all of
those, as a batch's and a convolution's are. Otherwise the graph is specialised to its value.
That is a guess, so each run of the graph checks it.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from extdeps.errors import ArgumentValueError
from extdeps.frameworks.torch_tensors import DTYPES, PLAIN_TYPES, device_of, dtype_of, torch
from extdeps.runtime.calls import ON_COPIES, WITH_TICKET, OpCall, map_leaves
from extdeps.runtime.descriptions import CallDescription, Layout
from extdeps.runtime.gradients import layout_of
from extdeps.runtime.hooks import to_dtype

_UNKNOWN_SIZE = 8
"""Stands in for a size that depends on the data."""

_LARGEST_DIVISOR = 8
_STEP = 840
"""A multiple of every divisor up to that."""

Place = tuple[int, int]
"""An output, and one of its axes."""


class _Formula(NamedTuple):
    factor: int
    offset: int
    divisor: int

    def of(self, size: Any) -> Any:
        scaled = self.factor * size + self.offset
        return scaled // self.divisor if self.divisor > 1 else scaled


def describe(
    call: OpCall,
    tensors: Sequence[Any],
    model: Any,
    dtypes: Sequence[Any] = (),
    values: Mapping[Any, int] = {},
    loads_kernel: bool = False,
) -> CallDescription:
    """For the sizes' present values, or for `values` by expression. It specialises nothing."""

    def number(size: Any) -> Any:
        if not isinstance(size, torch.SymInt):
            return size
        return values.get(size.node.expr, _hint(size))

    names = [str(to_dtype(dtype)) for dtype in dtypes] or map(dtype_of, tensors)
    shapes = (tuple(map(number, tensor.shape)) for tensor in tensors)
    concrete = call.with_arguments(map_leaves(number, call.arguments))
    return concrete.describe(list(map(Layout, names, shapes)), device_of(model), loads_kernel)


def layouts_of_outputs(call: OpCall, tensors: Sequence[Any], model: Any) -> list[Layout]:
    """A length that depends on the data is None."""
    if call.gradient:
        return [layout_of(tensors[call.gradient.input])]
    if call.mode == ON_COPIES:
        return list(map(layout_of, tensors[call.input_count :]))
    outputs = describe(call, tensors, model).outputs
    symbolic = _symbolic_extents(call, tensors, model)
    layouts = []
    for index, output in enumerate(outputs):
        shape = [symbolic.get((index, axis), extent) for axis, extent in enumerate(output.shape)]
        if output.has_capacity:
            shape[0] = None
        layouts.append(Layout(output.dtype, tuple(shape)))
    return layouts


def empty_outputs(call: OpCall, tensors: Sequence[Any], model: Any) -> list[Any]:
    outputs = []
    for dtype, shape in call.expected or layouts_of_outputs(call, tensors, model):
        extents = [_unknown_length(call, model) if extent is None else extent for extent in shape]
        outputs.append(model.new_empty(extents, dtype=DTYPES[dtype]))
    if call.mode == WITH_TICKET and not call.gradient:
        outputs.append(model.new_empty((), dtype=torch.int64, device="cpu"))
    return outputs


def _unknown_length(call: OpCall, model: Any) -> Any:
    if type(model) in PLAIN_TYPES:  # a meta tensor, or a real one in an empty batch
        call.refuse_tracing(
            "an output's length depends on the data", "Give it tensors with values."
        )
    return torch.library.get_ctx().new_dynamic_size()


def symbolic_sizes(call: OpCall, tensors: Sequence[Any]) -> dict[Any, Any]:
    """Those among a call's arguments and shapes, by their expressions."""
    leaves: list[Any] = []
    map_leaves(leaves.append, [call.arguments, *(tensor.shape for tensor in tensors)])
    return {size.node.expr: size for size in leaves if isinstance(size, torch.SymInt)}


def _symbolic_extents(call: OpCall, tensors: Sequence[Any], model: Any) -> dict[Place, Any]:
    sizes = symbolic_sizes(call, tensors)
    extents: dict[Place, Any] = {}
    while sizes:
        _, size = sizes.popitem()
        group = [size]
        formulas = _formulas(group, call, tensors, model)
        if formulas is None:  # the op may want it to equal others, as a product's inner sizes do
            group += [other for other in sizes.values() if _hint(other) == _hint(size)]
            formulas = _formulas(group, call, tensors, model) if len(group) > 1 else None
        # A formula holds only while the other sizes that bear on its extent keep their values.
        if formulas is None or formulas.keys() & extents.keys():
            int(size)  # specialises the graph
            continue
        for other in group[1:]:
            sizes = {key: one for key, one in sizes.items() if one is not other}
            torch._check(other == size)
        extents |= {place: formula.of(size) for place, formula in formulas.items()}
    return extents


def _formulas(
    group: Sequence[Any], call: OpCall, tensors: Sequence[Any], model: Any
) -> dict[Place, _Formula] | None:
    """For each extent that depends on the group's common value. None if one follows no formula."""
    now = _hint(group[0])
    sign = -1 if now < 0 else 1  # a capacity is negative
    steps = [*range(_LARGEST_DIVISOR), _STEP]
    values = {*(now + sign * step for step in steps), *(sign * n for n in (2, 3, 4099, 65537))}
    kinds, seen = set(), {}
    for value in values:
        try:
            outputs = describe(
                call, tensors, model, values={one.node.expr: value for one in group}
            ).outputs
        except ArgumentValueError:
            continue  # and so it would when the graph runs
        kinds.add(tuple((output.dtype, len(output.shape)) for output in outputs))
        seen[value] = {
            (index, axis): extent
            for index, output in enumerate(outputs)
            for axis, extent in enumerate(output.shape)
            if axis or not output.has_capacity
        }
    far = now + sign * _STEP
    if (
        len(kinds) > 1
        or far not in seen
        or any(one.keys() != seen[now].keys() for one in seen.values())
    ):
        return None
    formulas = {}
    for place in seen[now]:
        slope = Fraction(seen[far][place] - seen[now][place], far - now)
        factor, divisor = slope.numerator, slope.denominator
        offset = max(found[place] * divisor - factor * value for value, found in seen.items())
        formula = _Formula(factor, offset, divisor)
        is_right = all(formula.of(value) == found[place] for value, found in seen.items())
        if divisor > _LARGEST_DIVISOR or not is_right:
            return None
        if factor:
            formulas[place] = formula
    return formulas


def _hint(size: Any) -> int:
    if size.node.hint is not None:
        return int(size.node.hint)
    expression = size.node.expr
    return int(expression.subs(dict.fromkeys(expression.free_symbols, _UNKNOWN_SIZE)))

"""A call on JAX's tracers: a custom call of XLA's, with a rule for its gradient."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy

from extdeps.errors import ArgumentTypeError, ArgumentValueError, DeviceError
from extdeps.frameworks import jax_sharding, xla_handler
from extdeps.frameworks.jax_primitive import call_p, keep_p, occasion_p
from extdeps.runtime.calls import ON_ZEROS, PLAIN, WITH_TICKET, OpCall
from extdeps.runtime.descriptions import (
    CUDA,
    HOST,
    MAY_KEEP_STATE,
    MAY_WRITE_INPUTS,
    CallDescription,
    Device,
    Layout,
)
from extdeps.runtime.gradients import Backward, layout_of

jax: Any = sys.modules["jax"]

_TICKET = (), numpy.dtype("uint32")


def apply(call: OpCall, arrays: Sequence[Any]) -> Sequence[Any]:
    inputs = [_as_jax(call, array) for array in arrays]
    count = call.gradient.input_count if call.gradient else len(inputs)
    layouts = [Layout(dtype, tuple(map(int, shape))) for dtype, shape in map(layout_of, inputs)]
    description = _describe(call, layouts[:count])
    if call.gradient:
        outputs = [layouts[call.gradient.input]]
    else:
        call = call.in_graph(description)
        outputs = [Layout(output.dtype, output.shape) for output in description.outputs]
    results = tuple((shape, _checked_dtype(call, dtype)) for dtype, shape in outputs)
    spare = []
    if call.effects & MAY_KEEP_STATE and call.mode == PLAIN and not call.gradient:
        spare = [jax_sharding.on_each_device(occasion_p.bind(jax.numpy.int8(0)))]
    operands = jax_sharding.gather([*inputs, *spare])
    function = _differentiable(call, description, results, len(spare))
    if jax.sharding.get_abstract_mesh().manual_axes:
        function = jax.jit(function, inline=True)  # shard_map cannot run such a rule eagerly
    made = function(*operands)
    if call.effects & (MAY_WRITE_INPUTS | MAY_KEEP_STATE):
        made = keep_p.bind(*made, op_effects=call.effects, is_unused=False)
    if call.gradient or call.mode == ON_ZEROS:  # a gradient is split as the gathered input is
        return tuple(made)
    return tuple(jax_sharding.shard_like(result, inputs) for result in made)


def _differentiable(
    call: OpCall, description: CallDescription, results: tuple[Any, ...], spare: int
) -> Any:
    """A function of the arrays, and of `spare` more operands."""
    output_count, has_ticket = len(results), call.mode == WITH_TICKET and not call.gradient
    run = partial(
        call_p.bind,
        call=xla_handler.encode(call, description.device),
        results=(*results, _TICKET) if has_ticket else results,
        op_effects=call.effects,
        spare=spare,
    )
    saves_outputs = not call.gradient and call.op.saves_outputs(description.gradient_reads_outputs)
    # Only a run that will be differentiated has its op object kept.
    kept_call = call.with_mode(WITH_TICKET) if call.needs_ticket else call

    def forward(*primals: Any) -> tuple[Any, Any]:
        values = [primal.value for primal in primals]
        made = _differentiable(kept_call, description, results, spare)(*values)
        saved = made if saves_outputs else made[output_count:]
        # Saved arrays are traced, but the structure around them is not.
        needed = [() if primal.perturbed else None for primal in primals]
        count = len(values) - spare
        return made if has_ticket else made[:output_count], (values[:count], saved, needed[:count])

    def backward(saved: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        values, made, needed = saved
        values = [_as_jax(call, value) for value in values]
        zero = jax.custom_derivatives.SymbolicZero
        given = [None if isinstance(x, zero) else _conjugate(x) for x in cotangents[:output_count]]
        is_needed = [mark is not None for mark in needed]
        steps = Backward(apply, description.device)
        found = steps.gradients(kept_call, values, made, given, is_needed)
        return (*(None if x is None else _conjugate(x) for x in found), *[None] * spare)

    function = jax.custom_vjp(lambda *values: tuple(run(*values)))
    function.defvjp(forward, backward, symbolic_zeros=True)
    return function if description.inputs else run


def _describe(call: OpCall, layouts: Sequence[Layout]) -> CallDescription:
    """For JAX's default device, with the kernel loaded so that XLA need not ask for it."""
    device: Device = (CUDA, 0) if jax.default_backend() == "gpu" else HOST
    try:
        description = call.describe(layouts, device)
    except ArgumentValueError:
        if device == HOST:
            raise
        description = call.describe(layouts, HOST)  # the caller may have put its arrays there
    if any(output.has_capacity for output in description.outputs):
        call.refuse_tracing(
            "an output's length depends on the data, and JAX needs fixed shapes",
            "Call it outside jit, grad and vmap, or return a padded array and a count.",
        )
    call.op.provider.observe(description)
    description = call.describe(layouts, description.device, loads_kernel=True)
    call.op.provider.compile_all(call, description)
    if description.device[0] == CUDA and device == HOST:
        raise DeviceError(
            f"{call.name} needs a GPU, and JAX has none", "Install JAX with its CUDA plugin."
        )
    return description


def _as_jax(call: OpCall, array: Any) -> Any:
    if isinstance(array, jax.Array):
        return array
    if isinstance(array, int | float | complex) and not isinstance(array, numpy.generic):
        return jax.numpy.asarray(array)  # JAX hands a gradient rule such numbers
    values = numpy.asarray(array)
    return jax.numpy.asarray(values, _checked_dtype(call, values.dtype.name))


def _checked_dtype(call: OpCall, name: str) -> Any:
    dtype = jax.dtypes.canonicalize_dtype(name)
    if dtype.name != name:
        raise ArgumentTypeError(
            f"{call.name}: an array is {name}, which JAX would make {dtype.name}",
            "Set JAX_ENABLE_X64=1, or use another dtype.",
        )
    return dtype


def _conjugate(array: Any) -> Any:
    """An op's complex gradient follows torch's convention, and JAX's is the conjugate of that."""
    return array.conj() if array.dtype.kind == "c" else array

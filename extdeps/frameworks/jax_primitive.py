"""JAX's primitive for a call of an op, with what keeps a transform from changing its effects.

A call that may keep state takes and gives a token, so that it runs once and in its place. A call
that may write into an input is not dropped, so that the handler can catch it doing so.
"""

import dataclasses
import sys
import traceback
from collections.abc import Sequence
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

from extdeps.errors import ArgumentValueError
from extdeps.frameworks import jax_sharding, xla_handler
from extdeps.frameworks.jax_state import state_effect
from extdeps.runtime.descriptions import MAY_KEEP_STATE

jax: Any = sys.modules["jax"]
core: Any = import_module("jax.extend.core")
ad, batching, mlir, partial_eval = (
    import_module(f"jax.interpreters.{name}") for name in ("ad", "batching", "mlir", "partial_eval")
)

_HOISTING = "_scan_known_hoisting"
_KEPT_PROGRAMS = 64
"""For calls outside jit. Each takes megabytes, and a number that changes makes a new one."""

call_p = core.Primitive(xla_handler.TARGET)
"""Its operands are the arrays, and then `spare` others that only steer the transforms."""

keep_p = core.Primitive("extdeps_keep")
"""Gives its operands, and has them computed even if nothing uses them. It stands behind a call's
gradient rule, since JAX drops such a rule together with what it wraps."""

occasion_p = core.Primitive("extdeps_occasion")
"""A zero that JAX takes to differ for each item of a batch, device and turn of a loop."""


def _effects(op_effects: int) -> set[Any]:
    return {state_effect()} if op_effects & MAY_KEEP_STATE else set()


def _results(*operands: Any, results: Any, op_effects: int, **_: Any) -> tuple[list[Any], set[Any]]:
    avals = [jax.core.ShapedArray(shape, dtype) for shape, dtype in results]
    if operands:  # they vary over the same devices, and lie whole on each
        model, whole = operands[0], jax.sharding.PartitionSpec()
        sharding = jax.sharding.NamedSharding(model.sharding.mesh, whole)
        avals = [
            model.update(shape=aval.shape, dtype=aval.dtype, weak_type=False, sharding=sharding)
            for aval in avals
        ]
    return avals, _effects(op_effects)


def _lower(context: Any, *operands: Any, call: Any, op_effects: int, spare: int, **_: Any) -> Any:
    attributes, count = xla_handler.attributes_of(call), len(operands) - spare
    if not op_effects & MAY_KEEP_STATE:
        return jax.ffi.ffi_lowering(xla_handler.TARGET)(context, *operands, **attributes)
    if _is_split_by_xla(context):
        raise ArgumentValueError(
            f"{call.name} may keep state, and XLA would run it once on each device",
            "Call it inside a shard_map over all the mesh's axes; or if it keeps none, call "
            "extdeps::declare_pure() in it.",
        )
    state, token = state_effect(), import_module("jax._src.core").abstract_token
    with_token = dataclasses.replace(
        context, avals_in=[*context.avals_in[:count], token], avals_out=[*context.avals_out, token]
    )
    lower = jax.ffi.ffi_lowering(xla_handler.TARGET, has_side_effect=True)
    *results, last = lower(
        with_token, *operands[:count], context.tokens_in.get(state), **attributes
    )
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({state: last})))
    return results


def _is_split_by_xla(context: Any) -> bool:
    """Whether XLA spreads the program over devices by itself. It then takes no side effects."""
    axes = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):
        return bool(set(axes.mesh.axis_names) - axes.manual_axes)
    return bool(getattr(axes, "num_devices", 1) > 1)


@lru_cache(_KEPT_PROGRAMS)
def _program(params: tuple[Any, ...], places: tuple[tuple[int, bool], ...] | None = None) -> Any:
    """One call; or with `places`, one for each item of a batch.

    A place says which array an operand is, and whether that one is a batch.
    """
    call = partial(call_p.bind, **dict(params))
    if places is None:
        return jax.jit(call)

    def call_each(*arrays: Any) -> Any:
        def call_one(items: dict[int, Any]) -> Any:
            return call(*(items.get(at, arrays[at]) for at, _ in places))

        return jax.lax.map(call_one, {at: arrays[at] for at, is_batch in places if is_batch})

    return jax.jit(call_each)


def _run(*operands: Any, **params: Any) -> Any:
    with jax.disable_jit(False):
        return _program(tuple(params.items()))(*operands)


def _batch(operands: Sequence[Any], axes: Sequence[Any], **params: Any) -> tuple[Any, list[int]]:
    # An array that is given twice stays one, since an op may compare addresses.
    keys = [(id(operand), axis) for operand, axis in zip(operands, axes, strict=True)]
    distinct = dict(zip(keys, operands, strict=True))
    places = tuple((list(distinct).index(key), key[1] is not None) for key in keys)
    arrays = [
        array if axis is None else jax.numpy.moveaxis(array, axis, 0)
        for (_, axis), array in distinct.items()
    ]
    results = _program(tuple(params.items()), places)(*jax_sharding.gather(arrays))
    batches = [arrays[at] for at, is_batch in places if is_batch]
    return [jax_sharding.shard_like(result, batches) for result in results], [0] * len(results)


call_p.multiple_results = True
call_p.def_impl(_run)
call_p.def_effectful_abstract_eval(_results)
mlir.register_lowering(call_p, _lower)
batching.primitive_batchers[call_p] = _batch


def _keep_if_unused(used: list[bool], equation: Any) -> tuple[list[bool], Any]:
    params = {**equation.params, "is_unused": not any(used)}
    return [True] * len(used), equation.replace(params=params)


def _lower_keep(context: Any, *arrays: Any, op_effects: int, is_unused: bool) -> Any:
    if op_effects & MAY_KEEP_STATE:  # the call's own token keeps it from XLA
        context.set_tokens_out(context.tokens_in)
    elif is_unused and not _is_split_by_xla(context):
        lower = jax.ffi.ffi_lowering(xla_handler.TARGET, has_side_effect=True)
        lower(dataclasses.replace(context, avals_out=[]), *arrays)  # which does nothing
    return arrays


keep_p.multiple_results = True
keep_p.def_impl(lambda *arrays, **_: arrays)
keep_p.def_effectful_abstract_eval(lambda *arrays, op_effects, **_: (arrays, _effects(op_effects)))
mlir.register_lowering(keep_p, _lower_keep)
ad.primitive_jvps[keep_p] = lambda arrays, tangents, **params: (
    keep_p.bind(*arrays, **params),
    tangents,
)
batching.primitive_batchers[keep_p] = lambda arrays, axes, **params: (
    keep_p.bind(*arrays, **params),
    axes,
)
partial_eval.dce_rules[keep_p] = _keep_if_unused


def _batch_occasion(batch: Any, operands: Any, axes: Any) -> tuple[Any, int]:
    zeros = occasion_p.bind(*operands)
    if axes[0] is not None:
        return zeros, axes[0]
    return jax.lax.broadcast(zeros, (batch.size,)), 0


def _evaluate_occasion_early(trace: Any, zero: Any) -> Any:
    """To differentiate a scan, JAX moves out of it whatever is the same in each turn."""
    callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
    can_tell = hasattr(import_module("jax._src.lax.control_flow.loops"), _HOISTING)
    if not can_tell and any(name.startswith("_scan") for name in callers):
        raise ArgumentValueError(
            f"JAX {jax.__version__} may move an op that keeps state out of a loop",
            "Use JAX 0.10; or if the op keeps no state, call extdeps::declare_pure() in it.",
        )
    operand = trace.instantiate_const(zero) if _HOISTING in callers else zero
    return trace.default_process_primitive(occasion_p, [operand], {})


occasion_p.def_impl(lambda zero: zero)
occasion_p.def_abstract_eval(lambda zero: zero)
mlir.register_lowering(occasion_p, lambda context, zero: [zero])
batching.fancy_primitive_batchers[occasion_p] = _batch_occasion
partial_eval.custom_partial_eval_rules[occasion_p] = _evaluate_occasion_early

"""Ops as operators of torch.library, which is what a graph records.

All have one schema. `call` is JSON text with the op's key, its other arguments and what the graph
has assumed of it. `sizes` are the symbolic integers among those, and `like` gives the device of a
call that has no inputs.
"""

import json
import weakref
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from itertools import count
from typing import Any

from extdeps.errors import ArgumentValueError, OpError
from extdeps.frameworks import torch_checkpoint
from extdeps.frameworks.torch_shapes import empty_outputs, symbolic_sizes
from extdeps.frameworks.torch_tensors import DTYPES, device_of, dtype_of, introduce_to, torch
from extdeps.runtime.calls import (
    ARRAY,
    DEFAULT,
    ON_COPIES,
    ON_ZEROS,
    WITH_TICKET,
    GradientOf,
    OpCall,
    Run,
    map_leaves,
)
from extdeps.runtime.descriptions import MAY_KEEP_STATE, MAY_WRITE_INPUTS, REFUSES_CAPTURE
from extdeps.runtime.functions import find_dispatcher, remember
from extdeps.runtime.gradients import layout_of
from extdeps.runtime.untraced import untraced

FORMAT = 2
"""Of the text, which exported programs store."""

UNKNOWN_EFFECTS = -1
"""Those of a call in format 1, which does not say."""

LIBRARY = torch.library.Library("extdeps", "FRAGMENT")

OVERLOADS = ("default", "watched", "ordered")
"""A compiler may drop, merge and repeat calls of the first. It keeps those of the second, so that
a write into an input or a wrongly guessed shape is caught. It makes each call of the third once,
and in its turn."""

_SIZE = object()
_MARKERS = {"array": ARRAY, "default": DEFAULT, "size": _SIZE}

_op_objects: dict[int, tuple[object, Any]] = {}
"""Each OpCall.ran, by the number in its ticket."""
_ticket_numbers = count(1)


def define(name: str) -> Any:
    """With an overload `into` besides, that writes into given tensors."""
    common = "Tensor[] inputs, SymInt[] sizes, str call"
    for overload in OVERLOADS:
        full_name = name if overload == "default" else f"{name}.{overload}"
        tags = [torch.Tag.pt2_compliant_tag]
        if overload == "ordered":  # the first keeps fake tensors from running it on constants
            unsafe = ("nondeterministic_seeded", "cudagraph_unsafe")
            tags += [getattr(torch.Tag, tag) for tag in unsafe if hasattr(torch.Tag, tag)]
        # torch aborts at exit if two overloads have the very same parameters.
        like = "like" if overload == "default" else f"{overload}_like"
        LIBRARY.define(f"{full_name}({common}, Tensor? {like}=None) -> Tensor[]", tags=tags)
        LIBRARY.impl(full_name, _kernel, "CompositeExplicitAutograd")
        torch.library.register_fake(f"extdeps::{full_name}", _fake, lib=LIBRARY)
    into = f"{name}.into"
    LIBRARY.define(f"{into}({common}, Tensor(a!)[] outs) -> ()", tags=[torch.Tag.pt2_compliant_tag])
    LIBRARY.impl(into, _kernel_into, "CompositeExplicitAutograd")
    torch.library.register_fake(f"extdeps::{into}", lambda *arguments: None, lib=LIBRARY)
    defined = getattr(torch.ops.extdeps, name)
    torch.fx.node.has_side_effect(defined.watched)
    effects = import_module("torch._higher_order_ops.effects")
    effects._register_effectful_op(defined.ordered, effects._EffectType.ORDERED)
    return defined


def overload_for(call: OpCall, inputs: Sequence[Any]) -> str:
    if call.effects & (MAY_KEEP_STATE | REFUSES_CAPTURE):
        return "ordered"
    is_guessed = not call.gradient and bool(symbolic_sizes(call, inputs))
    return "watched" if is_guessed or call.effects & MAY_WRITE_INPUTS else "default"


def encode(call: OpCall) -> tuple[list[Any], str]:
    """The operator's `sizes` and `call`."""
    sizes = []

    def marker(value: Any) -> dict[str, str]:
        if isinstance(value, torch.SymInt):
            sizes.append(value)
            value = _SIZE
        return {"is": next(name for name, known in _MARKERS.items() if known is value)}

    op = call.op
    remember(op)
    fields = [FORMAT, op.key, call.overload, call.arguments, call.gradient, call.mode]
    fields += [op.provider.headers_key, op.build_key, call.effects, call.expected]
    return sizes, json.dumps(fields, default=marker, separators=(",", ":"))


def decode(sizes: Sequence[Any], text: str) -> OpCall:
    key, overload, arguments, gradient, mode, headers, build, effects, expected = _parse(text)
    op = find_dispatcher(key, headers, build)
    if sizes:
        pending = iter(sizes)
        arguments, expected = map_leaves(
            lambda value: next(pending) if value is _SIZE else value, (arguments, expected)
        )
    if op.build_key != build:
        arguments = op.own_arguments(arguments)
    call = OpCall(op, overload, arguments, gradient, mode)
    call.effects, call.expected = effects, expected
    return call


@lru_cache(1024)
def _parse(text: str) -> tuple[Any, ...]:
    version, *fields = json.loads(text, object_hook=lambda marker: _MARKERS[marker["is"]])
    if version > FORMAT:
        raise ArgumentValueError("a later release of extdeps made this graph", "Upgrade extdeps.")
    if version == 1:
        fields += [None, "", UNKNOWN_EFFECTS, None]
    key, overload, arguments, gradient, *rest = map_leaves(lambda value: value, fields)
    return key, overload, arguments, gradient and GradientOf(*gradient), *rest


def run(
    call: OpCall, arrays: Sequence[Any], like: Any, outs: Any = None, watches_inputs: bool = False
) -> Run:
    """As OpCall.run, for any kind of call."""
    if call.gradient:
        return Run((call.run_gradient(arrays),))
    if call.mode == ON_ZEROS:
        model = next(array for array in arrays if isinstance(array, torch.Tensor))
        described = call.describe(list(map(layout_of, arrays)), device_of(model), loads_kernel=True)
        outs = [model.new_zeros(out.shape, dtype=DTYPES[out.dtype]) for out in described.outputs]
        if described.effects & MAY_WRITE_INPUTS and not watches_inputs:
            # autograd hands one tensor to several gradients, and it may be the caller's.
            arrays, at = list(arrays), call.op.dout_position
            arrays[at] = arrays[at].clone(memory_format=torch.contiguous_format)
        return call.run(arrays, outs, like, watches_inputs)
    done = None
    if call.op in torch_checkpoint.recorded_ops and torch_checkpoint.may_be_active():
        done = torch_checkpoint.replay(call, arrays, outs)
    done = done or call.run(arrays, outs, like, watches_inputs)
    if done.effects & MAY_KEEP_STATE and torch_checkpoint.may_be_active():
        torch_checkpoint.record(call, arrays, outs, done)
    return done


def new_ticket(ran: tuple[object, Any]) -> Any:
    """A tensor that a graph can save in the op object's place. That lives as long as it does."""
    number = next(_ticket_numbers)
    _op_objects[number] = ran
    with torch._C._DisableFuncTorch():
        ticket = torch.tensor(number, device="cpu")
    weakref.finalize(ticket.untyped_storage(), _op_objects.pop, number)
    return ticket


@untraced
def _kernel(inputs: list[Any], sizes: list[int], text: str, like: Any = None) -> list[Any]:
    call = decode(sizes, text)
    introduce_to(call.op.bridge)
    if call.gradient:
        return [_gradient(call, inputs)]
    outs = None
    if call.mode == ON_COPIES:
        inputs, given = inputs[: call.input_count], inputs[call.input_count :]
        outs = [out.clone(memory_format=torch.contiguous_format) for out in given]
    done = _run_as_assumed(call, inputs, like, outs)
    # An operator may not return its input, as an op that forwards one does.
    outputs = [
        y.clone(memory_format=torch.contiguous_format) if any(y is x for x in inputs) else y
        for y in done.outputs
    ]
    if call.mode == WITH_TICKET:
        outputs.append(new_ticket(done.locked_op))
    return outputs


@untraced
def _kernel_into(inputs: list[Any], sizes: list[int], text: str, outs: list[Any]) -> None:
    # A graph may be run with other strides than those that were traced.
    dense = [out.contiguous() for out in outs]
    _run_as_assumed(decode(sizes, text), inputs, None, dense)
    for out, written in zip(outs, dense, strict=True):
        if written is not out:
            out.copy_(written)


def _run_as_assumed(call: OpCall, inputs: Sequence[Any], like: Any, outs: Any) -> Run:
    """Runs a graph's call, and raises if it does what the graph has not allowed for."""
    done = run(call, inputs, like, outs, watches_inputs=True)
    if done.written_input:
        call.op.writes_inputs = True
        call.refuse_tracing(
            f"it wrote into its input {done.written_input}",
            "Let it write only into outputs, or call it eagerly, as torch.compiler.disable does.",
        )
    if done.effects & ~call.effects & MAY_KEEP_STATE:
        call.refuse_tracing(
            "it may keep state, which was not known when the graph was made",
            "Trace it again, and call extdeps::declare_stateful() or declare_pure() in it.",
        )
    if call.expected is not None:
        _require_expected(call, call.expected, done.outputs)
    return done


def _require_expected(call: OpCall, expected: Sequence[Any], outputs: Sequence[Any]) -> None:
    fits = len(outputs) == len(expected)
    for output, (dtype, shape) in zip(outputs, expected, strict=False):
        if shape and shape[0] is None and output.ndim:
            shape = (output.shape[0], *shape[1:])
        fits = fits and output.dtype is DTYPES[dtype] and output.shape == shape
    if not fits:
        made = ", ".join(f"{dtype_of(output)}{list(output.shape)}" for output in outputs)
        wanted = ", ".join(f"{dtype}{list(shape)}" for dtype, shape in expected)
        raise OpError(
            f"{call.name} gave {made}, and the graph expects {wanted}",
            "If its outputs' sizes follow no simple formula, compile it with dynamic=False or "
            "export it with fixed sizes. If the op has changed, trace it again.",
        )


def _gradient(call: OpCall, arrays: list[Any]) -> Any:
    """A tensor like the input, since the graph counts on one."""
    assert call.gradient
    if call.mode == WITH_TICKET:
        *arrays, ticket = arrays
        call.ran = _op_objects.get(int(ticket))
        if call.ran is None:
            raise OpError(
                f"{call.name} needs the op object that ran, and the graph has not kept it",
                "If the op keeps no state, call extdeps::declare_pure() in its constructor. "
                "Otherwise differentiate it outside this graph.",
            )
    gradient, wanted = call.run_gradient(arrays), arrays[call.gradient.input]
    return wanted.new_zeros(wanted.shape) if gradient is None else gradient.to(wanted.dtype)


def _fake(inputs: list[Any], sizes: list[Any], text: str, like: Any = None) -> list[Any]:
    return empty_outputs(decode(sizes, text), inputs, inputs[0] if inputs else like)

"""Making a call in whichever way torch needs: eagerly, as a graph's node, or transformed."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from keyword import iskeyword
from typing import Any, NoReturn

from extdeps.errors import ArgumentTypeError, ArgumentValueError, DeviceError, OpError
from extdeps.frameworks import torch_library, torch_shapes
from extdeps.frameworks.torch_tensors import (
    device_of,
    has_tangent,
    is_profiling,
    is_traced,
    is_transforming,
    may_have_tangents,
    no_forward_mode,
    torch,
)
from extdeps.runtime.calls import ON_COPIES, PLAIN, WITH_TICKET, OpCall
from extdeps.runtime.descriptions import MAY_KEEP_STATE, CallDescription
from extdeps.runtime.gradients import Apply, Backward, layout_of
from extdeps.runtime.hooks import backend_of
from extdeps.runtime.untraced import untraced
from extdeps.tasks import thread_limit

HAS_OPERATORS = hasattr(torch.library, "register_vmap")
"""Before torch 2.5, ops run only eagerly."""

_UNPROFILED = nullcontext()
_CONTROL_FLOW: dict[str | None, str] = {
    f"torch._higher_order_ops.{name}": name
    for name in ("cond", "while_loop", "map", "scan", "associative_scan")
}

_operators: dict[str, Any] = {}


def apply(
    call: OpCall, arrays: Sequence[Any], like: Any = None, tensors: Sequence[Any] = ()
) -> Sequence[Any]:
    """`tensors` are torch's among the others, if the caller has them at hand."""
    tensors = tensors or [array for array in (*arrays, like) if isinstance(array, torch.Tensor)]
    if is_transforming() or is_traced(tensors):
        return _apply_traced(call, arrays, like, tensors[0])
    with _profiled(call) if is_profiling() else _UNPROFILED:
        if not _wants_gradient(call, arrays):
            return torch_library.run(call, arrays, like).outputs
        outputs: Sequence[Any] = _record(call, like, *arrays)
        return outputs


def apply_into(
    call: OpCall, arrays: Sequence[Any], outs: Sequence[Any], tensors: Sequence[Any]
) -> Sequence[Any]:
    if _wants_gradient(call, tensors):
        raise ArgumentValueError(
            f"{call.name}: writing into existing tensors cannot be differentiated, "
            "and one requires grad",
            "Let it make its outputs, or call it under torch.no_grad().",
        )
    if not (is_transforming() or is_traced(tensors)):
        with _profiled(call) if is_profiling() else _UNPROFILED:
            return torch_library.run(call, arrays, None, outs).outputs
    if is_transforming() or not all(isinstance(out, torch.Tensor) for out in outs):
        call.refuse_tracing("it writes into existing arrays", "Let it make its outputs.")
    inputs = _as_tensors(call, arrays, outs[0] if outs else tensors[0])
    call = call.in_graph(_describe_for_graph(call, inputs, tensors[0]))
    wanted = torch_shapes.layouts_of_outputs(call, inputs, tensors[0])
    if any(extent is None for layout in wanted for extent in layout.shape):
        call.refuse_tracing("out's length depends on the data", "Let it make its outputs.")
    if len(wanted) != len(outs):
        call.op.refuse_out_count(len(wanted), len(outs))
    for index, layout in enumerate(map(layout_of, outs)):
        if layout != wanted[index]:
            call.op.refuse_out_layout(index, len(outs), wanted[index], layout)
        if any(_overlap(outs[index], earlier) for earlier in outs[:index]):
            call.op.refuse_out(index, len(outs), "overlap")
    operator(call.name).into(inputs, *torch_library.encode(call), outs)
    return outs


def _overlap(first: Any, second: Any) -> bool:
    """As for dense tensors, which are all that an eager call takes."""
    if not (torch._C._is_alias_of(first, second) and first.numel() and second.numel()):
        return False
    starts = [out.storage_offset() * out.element_size() for out in (first, second)]
    sizes = [out.numel() * out.element_size() for out in (first, second)]
    return bool(starts[0] < starts[1] + sizes[1] and starts[1] < starts[0] + sizes[0])


def operator(name: str) -> Any:
    """torch.ops.extdeps.NAME, which is defined at the first use."""
    if not HAS_OPERATORS:
        raise ArgumentTypeError(
            f"{name} cannot be traced or transformed by torch {torch.__version__}", "Upgrade torch."
        )
    name += "_" * (iskeyword(name) or name == "name")  # torch.ops.extdeps has a name of its own
    with thread_limit("torch.library"):
        if name not in _operators:
            defined, library = torch_library.define(name), torch_library.LIBRARY
            for overload in map(partial(getattr, defined), torch_library.OVERLOADS):
                kernel = partial(_autograd_kernel, overload)
                library.impl(overload, kernel, "Autograd", with_keyset=True)
                torch.library.register_vmap(overload, _vmap_kernel, lib=library)
            functionalizing = torch._subclasses.functional_tensor.FunctionalTensorMode
            torch.library.register_torch_dispatch(
                defined.into, functionalizing, _into_by_copies, lib=library
            )
            _operators[name] = defined
    return _operators[name]


def _profiled(call: OpCall) -> Any:
    return torch.profiler.record_function(f"extdeps::{call.name}")


def _wants_gradient(call: OpCall, arrays: Sequence[Any]) -> bool:
    if may_have_tangents() and any(map(has_tangent, arrays)):
        raise no_forward_mode(call.name)
    for array in arrays:
        if isinstance(array, torch.Tensor) and array.requires_grad:
            return bool(torch.is_grad_enabled())
    return False


def _apply_traced(call: OpCall, arrays: Sequence[Any], like: Any, model: Any) -> Sequence[Any]:
    if not (like is None or isinstance(like, torch.Tensor)):
        call.refuse_tracing("its results would not be tensors", "Leave out like=.")
    inputs = _as_tensors(call, arrays, model)
    if call.gradient:
        if call.ran and call.effects & MAY_KEEP_STATE:  # of an eager call
            inputs.append(torch_library.new_ticket(call.ran))
            call = call.with_mode(WITH_TICKET)
            call.ran = None
        return _apply_prepared(call, inputs)
    description = _describe_for_graph(call, inputs, model)
    call = call.in_graph(description)
    if torch._guards.detect_fake_mode(inputs):  # with real tensors, nothing is guessed
        call.expected = torch_shapes.layouts_of_outputs(call, inputs, model)
    like = None if inputs else torch.empty(0, device=model.device)
    if call.needs_ticket and inputs and not model.is_meta:
        call = call.with_mode(WITH_TICKET)
    # As in an eager call, a forwarded input is that very tensor. A ticket is left out.
    pairs = zip(description.outputs, _apply_prepared(call, inputs, like), strict=False)
    return [
        y if output.forwarded_input < 0 else inputs[output.forwarded_input] for output, y in pairs
    ]


def _apply_prepared(call: OpCall, inputs: Sequence[Any], like: Any = None) -> tuple[Any, ...]:
    if not is_transforming() or _is_functionalizing():
        return _call_operator(call, inputs, like)
    is_forward = call.mode in (PLAIN, WITH_TICKET) and not call.gradient
    if is_forward and call.effects & MAY_KEEP_STATE and (vmap := innermost_vmap()):
        # torch would make one call for the whole batch, unless an argument is batched.
        with torch._C._DisableFuncTorch():
            batch = torch.empty(vmap[1], 0, device=(inputs[0] if inputs else like).device)
        like = torch._C._functorch._add_batch_dim(batch, 0, vmap[0])
    return tuple(TracedOp.apply(call, like, *inputs))


def innermost_vmap() -> tuple[int, int] | None:
    """The level and batch size of the last one that wants other random numbers for each item."""
    functorch = torch._C._functorch
    for transform in reversed(functorch.get_interpreter_stack() or ()):
        if transform.key() == functorch.TransformType.Vmap:
            vmap = functorch.CVmapInterpreterPtr(transform)
            if vmap.randomness() != functorch.RandomnessType.Same:
                return transform.level(), vmap.batchSize()
    return None


def _apply_to_tensors(call: OpCall, tensors: Sequence[Any]) -> Sequence[Any]:
    return _apply_traced(call, tensors, None, tensors[0])


def _call_operator(call: OpCall, inputs: Sequence[Any], like: Any = None) -> tuple[Any, ...]:
    overload = torch_library.overload_for(call, inputs)
    defined = getattr(operator(call.name), overload)
    tracing = torch.fx.experimental.proxy_tensor.get_proxy_mode() if overload == "ordered" else None
    if tracing and not tracing.pre_dispatch and (step := _enclosing_control_flow()):
        call.refuse_tracing(
            f"it may keep state, and torch's {step} would repeat it or cannot order it",
            f"Call it outside the {step}; or if it keeps none, call extdeps::declare_pure() in it.",
        )
    nodes = tracing.tracer.graph.nodes if tracing else ()
    earlier = len(nodes)
    outputs = tuple(defined(list(inputs), *torch_library.encode(call), like))
    for node in islice(reversed(nodes), len(nodes) - earlier):
        if "recompute" in node.meta:  # a compiled checkpoint would repeat the call
            node.meta["recompute"] = torch.utils.checkpoint.CheckpointPolicy.MUST_SAVE
    if call.mode == WITH_TICKET and not call.gradient:
        call.tickets += (outputs[-1],)  # vmap saves only a copy of each
    return outputs


def _enclosing_control_flow() -> str | None:
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return next(filter(None, map(_CONTROL_FLOW.get, modules)), None)


def _is_functionalizing() -> bool:
    """That transform takes operators, and has no rule for an autograd.Function."""
    functorch = torch._C._functorch
    return bool(functorch.peek_interpreter_stack().key() == functorch.TransformType.Functionalize)


def _as_tensors(call: OpCall, arrays: Sequence[Any], model: Any) -> list[Any]:
    tensors = [
        array if isinstance(array, torch.Tensor) else torch.tensor(array, device=model.device)
        for array in arrays
    ]
    for tensor in tensors[:-1] if call.mode == WITH_TICKET else tensors:
        if tensor.device != model.device:
            raise DeviceError(
                f"{call.name}: its tensors are on {model.device} and on {tensor.device}",
                "Move them to one device.",
            )
    return tensors


def _describe_for_graph(call: OpCall, inputs: Sequence[Any], model: Any) -> CallDescription:
    """Meta tensors run nothing, so no kernel is compiled for them."""
    return torch_shapes.describe(call, inputs, model, loads_kernel=not model.is_meta)


def _save(
    context: Any, call: OpCall, arrays: Sequence[Any], outputs: Sequence[Any], reads_outputs: bool
) -> None:
    context.call, context.others = call, {}
    saved = [*arrays, *outputs] if call.op.saves_outputs(reads_outputs) else list(arrays)
    if call.mode == WITH_TICKET and not call.gradient and len(saved) == len(arrays):
        saved.append(outputs[-1])
    for index, array in enumerate(arrays):
        if not isinstance(array, torch.Tensor):
            context.others[index], saved[index] = _copy_of(array), None
    context.save_for_backward(*saved)
    context.set_materialize_grads(False)


def _copy_of(array: Any) -> Any:
    """Only a tensor tells autograd when it is changed."""
    backend = backend_of(array)
    assert backend
    return backend.dense_copy(array, "an input that is no tensor")


def _backward(context: Any, given: Sequence[Any], apply: Apply | None) -> tuple[Any, ...]:
    """Without `apply`, each call is made in the quickest way that torch's state allows."""
    saved, needed = context.saved_tensors, context.needs_input_grad[2:]
    if context.others:
        saved = [context.others.get(index, array) for index, array in enumerate(saved)]
    for model in given:
        if model is not None:
            inputs, outputs = saved[: len(needed)], saved[len(needed) :]
            backward = Backward(apply or _quickest(model), device_of(model))
            return (None, None, *backward.gradients(context.call, inputs, outputs, given, needed))
    return (None,) * (2 + len(needed))


def _quickest(model: Any) -> Apply:
    is_watched = is_transforming() or is_traced([model]) or is_profiling() or may_have_tangents()
    return apply if is_watched or torch.is_grad_enabled() else _run


def _run(call: OpCall, arrays: Sequence[Any]) -> Sequence[Any]:
    return torch_library.run(call, arrays, None).outputs


class ExtdepsOp(torch.autograd.Function):  # type: ignore[misc]
    """An eager call. It keeps the op object for the backward pass."""

    @staticmethod
    def forward(context: Any, call: OpCall, like: Any, *arrays: Any) -> tuple[Any, ...]:
        done = torch_library.run(call, arrays, like, None, True)
        context.written_input = done.written_input
        if not call.gradient:
            for output in done.outputs:
                if not isinstance(output, torch.Tensor):
                    raise ArgumentValueError(
                        "an input requires grad, but the results are not torch tensors",
                        "Detach the input, or leave out like=.",
                    )
            call.ran, call.effects = done.locked_op, done.effects
        _save(context, call, arrays, done.outputs, done.gradient_reads_outputs)
        return tuple(done.outputs)

    @staticmethod
    @untraced
    def backward(context: Any, *given: Any) -> tuple[Any, ...]:
        if context.written_input:
            raise OpError(
                f"{context.call.name} wrote into its input {context.written_input}, "
                "whose earlier values its gradient may need",
                "Let it write only into outputs, or make that write in a call of its own first.",
            )
        return _backward(context, given, None)


# Function.apply adds only what torch.func needs, and takes as long as the op.
_record = super(torch.autograd.Function, ExtdepsOp).apply


class TracedOp(torch.autograd.Function):  # type: ignore[misc]
    """A call of the operator, in the slower form that torch.func needs."""

    @staticmethod
    def forward(call: OpCall, like: Any, *inputs: Any) -> tuple[Any, ...]:
        return _call_operator(call, inputs, like)

    @staticmethod
    def setup_context(context: Any, arguments: Sequence[Any], outputs: Sequence[Any]) -> None:
        call, _, *inputs = arguments
        reads_outputs = (
            not call.gradient
            and torch_shapes.describe(call, inputs, outputs[0]).gradient_reads_outputs
        )
        _save(context, call, inputs, outputs, reads_outputs)

    @staticmethod
    @untraced
    def backward(context: Any, *given: Any) -> tuple[Any, ...]:
        # Only the operator takes the tensors that a finished transform has left behind.
        return _backward(context, given, _apply_to_tensors)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> NoReturn:
        raise no_forward_mode(context.call.name)

    @staticmethod
    def vmap(info: Any, axes: Any, call: OpCall, like: Any, *inputs: Any) -> tuple[Any, int]:
        return tuple(_loop(_apply_prepared, call, info.batch_size, axes[1:], [like, *inputs])), 0


def _loop(
    apply: Callable[..., Sequence[Any]],
    call: OpCall,
    count: int,
    axes: Sequence[int | None],
    tensors: Sequence[Any],
) -> list[Any]:
    """One call for each item of a batch. `tensors` are the operator's `like`, and its inputs."""
    pairs = list(zip(tensors, axes, strict=True))
    if count == 0:
        like, *items = (x if axis is None else x.sum(axis, dtype=x.dtype) for x, axis in pairs)
        outputs = torch_shapes.empty_outputs(call, items, items[0] if items else like)
        return [output.new_empty(0, *output.shape) for output in outputs]
    columns = ([array] * count if axis is None else array.unbind(axis) for array, axis in pairs)
    results = [apply(call, row, like) for like, *row in zip(*columns, strict=True)]
    return [torch.stack(column) for column in zip(*results, strict=True)]


def _vmap_kernel(
    info: Any, axes: Any, inputs: list[Any], sizes: list[Any], text: str, like: Any = None
) -> tuple[list[Any], list[int]]:
    call, like_axis = torch_library.decode(sizes, text), axes[3] if len(axes) > 3 else None
    outputs = _loop(_call_operator, call, info.batch_size, [like_axis, *axes[0]], [like, *inputs])
    return outputs, [0] * len(outputs)


@untraced
def _autograd_kernel(
    overload: Any, keys: Any, inputs: list[Any], sizes: list[Any], text: str, like: Any = None
) -> Any:
    call = torch_library.decode(sizes, text)
    if _wants_gradient(call, inputs):
        if call.effects == torch_library.UNKNOWN_EFFECTS and not call.gradient:
            call = call.in_graph(_describe_for_graph(call, inputs, inputs[0]))
            if call.needs_ticket:
                return list(TracedOp.apply(call.with_mode(WITH_TICKET), like, *inputs))[:-1]
        return list(TracedOp.apply(call, like, *inputs))
    with torch._C._AutoDispatchBelowAutograd():
        return overload.redispatch(
            keys & torch._C._after_autograd_keyset, inputs, sizes, text, like
        )


def _into_by_copies(mode: Any, overload: Any, types: Any, arguments: Any, keywords: Any) -> None:
    """What a compiler gets for `into`: a call that changes nothing, and then copies.

    Inductor may read a tensor after an operator has written into it, where it should before.
    """
    inputs, sizes, text, outs = arguments
    call = torch_library.decode(sizes, text).with_mode(ON_COPIES)
    with mode:
        for out, result in zip(outs, _call_operator(call, [*inputs, *outs]), strict=True):
            out.copy_(result)

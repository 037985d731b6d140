"""A call that may keep state, inside torch.utils.checkpoint.

That runs its function again for the backward pass, and restores only torch's own random numbers.
So such a call is not made again: it gets the results that it had the first time.
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

from extdeps.frameworks.torch_tensors import torch
from extdeps.runtime.calls import Dispatcher, OpCall, Run
from extdeps.runtime.hooks import backend_of

_top_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", lambda _: True)

recorded_ops: set[Dispatcher] = set()


class _Record(NamedTuple):
    signature: object
    place: object
    """The lines of the user's code that led to the call."""
    sums: Sequence[Any]
    """Of its inputs."""
    run: Run
    outs: Sequence[Any] | None


class _Checkpoint:
    """The calls of one checkpoint's first pass. It lives as long as torch's own record of it."""

    def __init__(self) -> None:
        self.records: list[_Record] = []
        self._backward_pass, self._position = None, 0

    def take(self, call: OpCall, arrays: Sequence[Any], place: object) -> _Record | None:
        """The function may leave out a call the second time, as when it has cached the result."""
        if self._backward_pass != (current := torch._C._current_graph_task_id()):
            self._backward_pass, self._position = current, 0
        signature, ahead = _signature(call, arrays), range(self._position, len(self.records))
        if not (alike := [at for at in ahead if self.records[at].signature == signature]):
            return None
        # Either may differ for the same call: by a branch on grad mode, or by a GPU's rounding.
        fitting = [at for at in alike if self.records[at].place == place]
        if len(fitting) != 1:
            sums = _sums(arrays)
            same = (at for at in fitting or alike if _are_equal(self.records[at].sums, sums))
            fitting = [*islice(same, 1)] or fitting
        if not fitting:
            call.refuse_tracing(
                "it may keep state, and a checkpoint's second pass calls it as the first did not",
                "Make the same calls in both; or if it keeps none, call extdeps::declare_pure().",
            )
        self._position = fitting[0] + 1
        return self.records[fitting[0]]


def may_be_active() -> bool:
    """A quick test, which is false in an ordinary forward pass."""
    if _top_hooks(True) or torch._C._current_graph_task_id() != -1:
        return True
    is_in_function = not torch._C._is_fwd_grad_enabled()
    return is_in_function and not torch.is_inference_mode_enabled()


def record(call: OpCall, arrays: Sequence[Any], outs: Sequence[Any] | None, run: Run) -> None:
    for checkpoint, is_repeating, place in _enclosing():
        if is_repeating:
            return
        recorded_ops.add(call.op)
        kept = run._replace(outputs=_copies(run.outputs))
        checkpoint.records.append(
            _Record(_signature(call, arrays), place, _sums(arrays), kept, outs and _copies(outs))
        )


def replay(call: OpCall, arrays: Sequence[Any], outs: Sequence[Any] | None) -> Run | None:
    repeated = (
        checkpoint.take(call, arrays, place)
        for checkpoint, is_repeating, place in _enclosing()
        if is_repeating
    )
    if not (found := next(repeated, None)):
        return None
    if found.run.written_input:
        call.refuse_tracing(
            f"it writes into {found.run.written_input}, and a checkpoint would repeat it",
            "Call it outside the checkpoint.",
        )
    if outs is None or found.outs is None:
        return found.run._replace(outputs=_copies(found.run.outputs))
    parts = []
    for out, values, output in zip(outs, found.outs, found.run.outputs, strict=True):
        out[...] = values
        parts.append(
            out if out.shape == output.shape else _backend(out).trim(out, output.shape, True)
        )
    return found.run._replace(outputs=parts)


def _enclosing() -> Iterator[tuple[_Checkpoint, bool, object]]:
    """The checkpoints around this call from the innermost on.

    With each: whether it is repeating, and the place of the call within it.
    """
    frame: FrameType | None = sys._getframe()
    lines: list[tuple[str, int]] = []
    while frame:
        if (owner := _owner(frame)) is not None:
            if not hasattr(owner, "extdeps_calls"):
                owner.extdeps_calls = _Checkpoint()
            is_repeating = frame.f_code.co_name in ("backward", "unpack_hook")
            yield owner.extdeps_calls, is_repeating, tuple(lines)
        if frame.f_globals.get("__name__", "torch").partition(".")[0] not in ("torch", "extdeps"):
            lines.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back


def _owner(frame: FrameType) -> Any:
    """The object that stands for a checkpoint in both of its passes, if this frame starts one."""
    code = frame.f_code
    if code.co_name in ("forward", "backward"):
        # Other packages have a reentrant CheckpointFunction too.
        is_checkpoint = "checkpoint" in code.co_qualname.lower() and code.co_argcount
        context = frame.f_locals.get(code.co_varnames[0]) if is_checkpoint else None
        return context if isinstance(context, torch.autograd.function.FunctionCtx) else None
    if frame.f_globals.get("__name__") != "torch.utils.checkpoint":
        return None
    if code.co_name == "checkpoint" and (steps := frame.f_locals.get("gen")) and steps.gi_frame:
        return steps.gi_frame.f_locals.get("new_frame")
    return frame.f_locals["frame"] if code.co_name == "unpack_hook" else None


def _signature(call: OpCall, arrays: Sequence[Any]) -> object:
    layouts = [(getattr(x, "dtype", None), getattr(x, "shape", None)) for x in arrays]
    return call.op, call.overload, repr(call.arguments), layouts


def _sums(arrays: Sequence[Any]) -> list[Any]:
    with torch._C._DisableTorchDispatch():  # a selective checkpoint counts torch's calls
        return [array.detach().sum() for array in arrays if isinstance(array, torch.Tensor)]


def _are_equal(first: Sequence[Any], second: Sequence[Any]) -> bool:
    with torch._C._DisableTorchDispatch():
        return all(map(torch.equal, first, second))


def _backend(array: Any) -> Any:
    return backend_of(array)


def _copies(arrays: Sequence[Any]) -> list[Any]:
    return [_backend(array).duplicate(array) for array in arrays]

"""torch. This module is imported only once the caller has imported torch."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from types import CodeType
from typing import Any

from extdeps.errors import ArgumentValueError
from extdeps.frameworks import (
    torch_autograd,
    torch_checkpoint,
    torch_library,
    torch_shapes,
    torch_tensors,
)
from extdeps.frameworks.torch_tensors import TORCH, has_tangent, torch
from extdeps.runtime.adapters import Adapter
from extdeps.runtime.arrays import ArrayBackend
from extdeps.runtime.calls import OpCall
from extdeps.runtime.untraced import hide_with


class TorchAdapter(Adapter):
    def backend_of(self, array: Any) -> ArrayBackend | None:
        return TORCH if isinstance(array, torch.Tensor) else None

    def dtype_name(self, value: object) -> str | None:
        return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else None

    def is_differentiated(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and (value.requires_grad or has_tangent(value))

    def is_symbolic(self, value: object) -> bool:
        return isinstance(value, torch.SymInt)

    def plain_number(self, value: Any) -> object:
        for symbolic, plain in (
            (torch.SymInt, int),
            (torch.SymFloat, float),
            (torch.SymBool, bool),
        ):
            if isinstance(value, symbolic):
                return plain(value)
        return value

    def claim(
        self, call: OpCall, arrays: Sequence[Any], outs: Sequence[Any] | None, like: Any
    ) -> Sequence[Any] | None:
        tensors = [
            array for array in (*arrays, *(outs or ()), like) if isinstance(array, torch.Tensor)
        ]
        if not tensors:
            return None
        torch_tensors.introduce_to(call.op.bridge)
        torch_tensors.refuse_jit_trace()
        if _is_autocasting():
            arrays = _cast_for_autocast(call, arrays)
        if outs is None:
            return torch_autograd.apply(call, arrays, like, tensors)
        return torch_autograd.apply_into(call, arrays, outs, tensors)

    def is_busy(self) -> bool:
        return torch_checkpoint.may_be_active() or torch._C._is_tracing() or _is_freezing_calls()

    def claim_stateful(
        self, call: OpCall, arrays: Sequence[Any], outs: Sequence[Any] | None, like: Any
    ) -> Sequence[Any] | None:
        torch_tensors.refuse_jit_trace()
        if _is_freezing_calls():
            if (outputs := self.claim(call, arrays, outs, like)) is not None:
                return outputs
            call.refuse_tracing(
                "it may keep state, and a call without tensors would be made only once",
                "Pass a tensor as like=; or if it keeps none, call extdeps::declare_pure() in it.",
            )
        return torch_library.run(call, arrays, like, outs, watches_inputs=True).outputs

    def declare(self, name: str) -> None:
        if torch_autograd.HAS_OPERATORS:
            torch_autograd.operator(name)
            torch_autograd.operator(f"{name}_backward")

    def compiled_call(self) -> Callable[..., Any] | None:
        if "torch._dynamo" not in sys.modules or not torch_autograd.HAS_OPERATORS:
            return None
        from extdeps.frameworks.torch_compile import compiled_call

        return compiled_call

    def thread_state(self) -> Iterator[Callable[[], AbstractContextManager[Any]]]:
        yield partial(torch.inference_mode, torch.is_inference_mode_enabled())
        yield partial(torch.set_grad_enabled, torch.is_grad_enabled())
        for device in ("cpu", "cuda") if _is_autocasting() else ():
            if torch.is_autocast_enabled(device):
                yield partial(torch.autocast, device, torch.get_autocast_dtype(device))
        if torch.cuda.is_initialized():
            yield partial(torch.cuda.device, torch.cuda.current_device())
            yield partial(torch.cuda.stream, torch.cuda.current_stream())


def _is_freezing_calls() -> bool:
    """Whether the result of a call on plain arrays would serve for later runs, or a whole batch."""
    if torch_tensors.is_traced(()):
        return True
    return torch_tensors.is_transforming() and torch_autograd.innermost_vmap() is not None


def _is_autocasting() -> bool:
    """Before torch 2.4, ops take no notice of it."""
    return bool(torch._C._is_any_autocast_enabled()) and hasattr(torch, "get_autocast_dtype")


def _cast_for_autocast(call: OpCall, arrays: Sequence[Any]) -> Sequence[Any]:
    """The first that the op takes: the tensors as they are, in autocast's dtype, or in float32."""
    if not all(isinstance(array, torch.Tensor) for array in arrays):
        return arrays
    halves = [array for array in arrays if array.dtype in (torch.float16, torch.bfloat16)]
    if not halves or not torch.is_autocast_enabled(halves[0].device.type):
        return arrays
    eligible = torch.float16, torch.bfloat16, torch.float32
    for target in (None, torch.get_autocast_dtype(halves[0].device.type), torch.float32):
        dtypes = [target if target and array.dtype in eligible else array.dtype for array in arrays]
        try:
            torch_shapes.describe(call, arrays, halves[0], dtypes)
        except ArgumentValueError:
            continue
        return [array.to(dtype) for array, dtype in zip(arrays, dtypes, strict=True)]
    return [array.float() if array.dtype in eligible else array for array in arrays]


def _hide_from_dynamo(code: CodeType) -> None:
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):  # from 2.7 on
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
    else:
        frames.skip_code(code)


hide_with(_hide_from_dynamo)
ADAPTER = TorchAdapter()

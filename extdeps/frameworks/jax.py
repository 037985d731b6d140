"""JAX. This module is imported only once the caller has imported JAX."""

import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from extdeps.errors import ArgumentTypeError, ToolchainError
from extdeps.runtime.adapters import Adapter
from extdeps.runtime.arrays import ArrayBackend, refuse_output
from extdeps.runtime.calls import OpCall
from extdeps.runtime.descriptions import Device
from extdeps.runtime.dlpack import ArrayApiBackend
from extdeps.runtime.untraced import untraced

jax: Any = sys.modules["jax"]
_traces: Any = getattr(sys.modules["jax._src.core"], "trace_ctx", SimpleNamespace(trace=None))
"""JAX 0.4.35 and earlier have none, and cannot trace ops."""
_dispatched: Any = sys.modules["jax._src.dispatch"].runtime_tokens


@untraced
class JaxBackend(ArrayApiBackend):
    """Arrays that have values. A call on them is made at once, unless it may keep state."""

    may_be_claimed = True
    is_immutable = True
    wider_dtypes_hint = "For JAX, set JAX_ENABLE_X64=1; or ask for another dtype."

    def expose(self, array: Any, name: str, stream: int | None, writes: bool) -> object:
        if writes:
            raise refuse_output(name, "is read-only")
        return super().expose(array, name, stream, writes)

    def empty(self, model: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with jax.ensure_compile_time_eval():
            return super().empty(model, shape, dtype)

    def duplicate(self, array: Any) -> Any:
        with jax.ensure_compile_time_eval():
            return super().duplicate(array)


class TracerBackend(ArrayBackend):
    may_be_claimed = True

    def device(self, array: Any, name: str) -> Device:
        raise ArgumentTypeError(f"{name} is being traced by JAX", "Pass it only JAX's arrays.")


JAX, TRACERS = JaxBackend(), TracerBackend()


class JaxAdapter(Adapter):
    def backend_of(self, array: Any) -> ArrayBackend | None:
        if isinstance(array, jax.core.Tracer):
            return TRACERS
        return JAX if isinstance(array, jax.Array) else None

    def is_differentiated(self, value: object) -> bool:
        return isinstance(value, jax.core.Tracer)

    def claim(
        self, call: OpCall, arrays: Sequence[Any], outs: Sequence[Any] | None, like: Any
    ) -> Sequence[Any] | None:
        if not any(map(_needs_xla, (*arrays, *(outs or ()), like))):
            return None
        return _trace(call, arrays, outs, like)

    def is_busy(self) -> bool:
        return bool(_dispatched.current_tokens) or _is_tracing()

    def claim_stateful(
        self, call: OpCall, arrays: Sequence[Any], outs: Sequence[Any] | None, like: Any
    ) -> Sequence[Any] | None:
        if _is_tracing():
            return _trace(call, arrays, outs, like)
        from extdeps.frameworks.jax_state import wait_for_stateful_calls

        wait_for_stateful_calls()
        return None


def _needs_xla(array: Any) -> bool:
    if isinstance(array, jax.core.Tracer):
        return True
    return isinstance(array, jax.Array) and array.sharding.num_devices > 1


def _is_tracing() -> bool:
    """Differentiating alone does not count, since it runs the function once."""
    trace = _traces.trace
    while type(trace).__name__ in ("JVPTrace", "LinearizeTrace"):
        trace = trace.parent_trace
    return trace is not None and type(trace).__name__ != "EvalTrace"


def _trace(
    call: OpCall, arrays: Sequence[Any], outs: Sequence[Any] | None, like: Any
) -> Sequence[Any]:
    if not hasattr(jax, "typeof"):
        raise ToolchainError(
            f"ops cannot be traced by JAX {jax.__version__}", "Upgrade it to 0.6 or later."
        )
    from extdeps.frameworks.jax_calls import apply

    if outs is not None:
        call.refuse_tracing("it writes into existing arrays", "Let it make its outputs.")
    if not (like is None or isinstance(like, jax.Array)):
        call.refuse_tracing("its results would not be JAX's", "Leave out like=.")
    return apply(call, arrays)


ADAPTER = JaxAdapter()

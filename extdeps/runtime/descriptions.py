"""What the bridge tells us of ops and calls, and the codes of extdeps/op_abi.h."""

from collections.abc import Callable
from typing import Any, NamedTuple

ABI_VERSION = 1
CPU, CUDA = 1, 2
DEFAULT, NONE, TENSOR, INT, UINT, BOOL, FLOAT, STRING, WORD, SHAPE, LIST = range(11)
INVALID_ARGUMENT, BAD_BUFFER, DEVICE_ERROR, OUT_OF_MEMORY = 1, 3, 6, 7
MAY_KEEP_STATE, MAY_WRITE_INPUTS, REFUSES_CAPTURE = 1, 2, 4

Device = tuple[int, int]
HOST: Device = (CPU, 0)


def device_name(device: Device) -> str:
    return "the CPU" if device[0] == CPU else f"cuda:{device[1]}"


class Argument(NamedTuple):
    name: str
    default: str | None
    kind: int
    list_depth: int


class Overload(NamedTuple):
    name: str
    signature: str
    doc: str
    arguments: tuple[tuple[str, str | None, int, int], ...]

    @property
    def parameters(self) -> list[Argument]:
        return [Argument(*fields) for fields in self.arguments]


class Layout(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


class Buffer(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int
    forwarded_input: int
    has_capacity: bool
    is_shapeless: bool


class CallDescription(NamedTuple):
    op: str
    device: Device
    key: str | None
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    multiple_outputs: bool
    gradient_reads_outputs: bool
    effects: int
    """Complete only if the kernel was loaded."""


def read_description(fields: tuple[Any, ...]) -> CallDescription:
    op, device, key, inputs, outputs, multiple_outputs, reads_outputs, effects = fields
    return CallDescription(
        op,
        device,
        None if key is None else key.decode(errors="surrogateescape"),
        tuple(map(Buffer._make, inputs)),
        tuple(map(Buffer._make, outputs)),
        bool(multiple_outputs),
        bool(reads_outputs),
        effects,
    )


class Bridge(NamedTuple):
    """native/bridge.cc and native/stored_calls.h describe each function."""

    dtype_names: tuple[str, ...]
    use_numpy: Callable[..., None]
    use_torch: Callable[..., None]
    list_ops: Callable[..., Any]
    make_function: Callable[..., Any]
    run: Callable[..., Any]
    gradient: Callable[..., Any]
    describe: Callable[..., Any]
    trace_gradient: Callable[..., Any]
    check_gradient_trace: Callable[..., Any]
    describe_address: Callable[..., Any]
    make_code_function: Callable[..., Any]

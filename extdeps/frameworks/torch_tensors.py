"""torch's tensors as memory, and what torch is doing with the calling thread."""

import ctypes
import sys
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, NamedTuple

from extdeps.errors import ArgumentTypeError, DeviceError
from extdeps.runtime.arrays import ITEM_SIZES, ArrayBackend, View, known_dtype
from extdeps.runtime.descriptions import CUDA, HOST, Bridge, Device
from extdeps.runtime.untraced import untraced

torch: Any = sys.modules["torch"]

DTYPES = {name: getattr(torch, name) for name in ITEM_SIZES if hasattr(torch, name)}
_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
PLAIN_TYPES = torch.Tensor, torch.nn.Parameter

is_transforming = torch._C._are_functorch_transforms_active
is_profiling = torch._C._autograd._profiler_enabled
_is_before_dispatch: Callable[[], bool] = partial(
    torch._C._dispatch_tls_is_dispatch_key_included, torch._C.DispatchKey.PreDispatch
)


@untraced
class TorchBackend(ArrayBackend):
    may_be_claimed = True
    lends_device_memory = True
    saves_arrays = True

    def device(self, array: Any, name: str) -> Device:
        if array.is_cpu:
            return HOST
        if array.is_cuda and not torch.version.hip:
            return (CUDA, array.get_device())
        raise DeviceError(f"{name} is on {array.device}", "Move it to the CPU or an NVIDIA GPU.")

    def stream(self, array: Any, device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    def expose(self, array: Any, name: str, stream: int | None, writes: bool) -> View:
        dtype = dtype_of(array, name)
        try:
            if array.layout is not torch.strided or array.is_nested:
                raise RuntimeError("it is sparse or nested")
            shape = tuple(map(int, array.shape))  # under jit.trace, each extent is a tensor
            if array._is_zerotensor():  # autograd's zeros, which have no memory
                return View(array, 0, shape, dtype, is_dense=False, is_writable=False)
            address = array.data_ptr()
            if all(shape) and not _has_its_memory(array, address, shape):
                raise RuntimeError("it only wraps others, or its storage was freed")
        except RuntimeError as error:
            raise ArgumentTypeError(
                f"{name} is a tensor without plain memory: {error}",
                "Pass a plain dense tensor, such as a DTensor's to_local().",
            ) from None
        is_dense = array.is_contiguous() and not (array.is_conj() or array.is_neg())
        return View(array, address, shape, dtype, is_dense, is_writable=True)

    def dense_copy(self, array: Any, name: str) -> Any:
        if array._is_zerotensor():
            return torch.zeros(array.shape, dtype=array.dtype, device=array.device)
        values = array.detach() if array.requires_grad else array
        return values.clone(memory_format=torch.contiguous_format)

    def empty(self, model: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return torch.empty(shape, dtype=DTYPES[dtype], device=model.device)

    def may_be_saved(self, array: Any) -> bool:
        """autograd saves a tensor, or another on its storage; and that counts as an owner."""
        storage = array.untyped_storage()  # which is one more
        return bool(array._use_count() > 1 or torch._C._storage_Use_Count(storage._cdata) > 2)

    def written(self, array: Any) -> None:
        torch.autograd.graph.increment_version(array)

    def duplicate(self, array: Any) -> Any:
        return array.clone()

    def trim(self, array: Any, shape: tuple[int, ...], was_given: bool) -> Any:
        # autograd forbids changing in place a view that a custom function returned.
        return super().trim(array, shape, was_given).detach()


TORCH = TorchBackend()


def dtype_of(tensor: Any, name: str = "a tensor") -> str:
    return _DTYPE_NAMES.get(tensor.dtype) or known_dtype(str(tensor.dtype), name)


def device_of(tensor: Any) -> Device:
    """A meta tensor counts as one on the host."""
    return (CUDA, tensor.device.index or 0) if tensor.is_cuda else HOST


def _has_its_memory(array: Any, address: int, shape: tuple[int, ...]) -> bool:
    """A slice of a tensor without memory still has an address: its bare offset."""
    size, first = array.element_size(), array.storage_offset()
    steps = zip(shape, array.stride(), strict=True)
    last = first + sum((extent - 1) * stride for extent, stride in steps)
    return bool(address != first * size and (last + 1) * size <= array.untyped_storage().nbytes())


class _TorchHooks(NamedTuple):
    """What the bridge needs of torch, in the order in which it reads them. None runs any Python."""

    backend: ArrayBackend
    exchange_api: object
    plain_types: tuple[type, type]
    dtypes: tuple[object, ...]
    """One for each of its dtype_names, or None."""
    empty: Callable[..., Any]
    empty_on_cpu: Callable[..., Any] | None
    """What torch's compiled code allocates with, in a third of the time."""
    is_autocast_enabled: Callable[[], bool]
    key_probes: tuple[object, ...]
    """Functions, each followed by its result when nothing is watching. These read dispatch keys."""
    forward_ad: dict[str, Any]
    """That module's variables."""
    library: int
    """A handle for dlsym."""


@cache
def introduce_to(bridge: Bridge) -> None:
    """Lets the bridge read and make plain tensors by itself, if this torch has the means."""
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        return
    library = ctypes.CDLL(torch._C.__file__)
    means = _TorchHooks(
        TORCH,
        torch.Tensor.__dlpack_c_exchange_api__,
        PLAIN_TYPES,
        tuple(map(DTYPES.get, bridge.dtype_names)),
        torch.empty,
        getattr(torch._C._dynamo.guards, "_empty_strided_cpu", None),
        torch._C._is_any_autocast_enabled,
        (
            torch._C._len_torch_dispatch_stack,
            0,
            torch._C._is_tracing,
            False,
            _is_before_dispatch,
            False,
        ),
        vars(torch.autograd.forward_ad),
        library._handle,
    )
    bridge.use_torch(*means)


def is_traced(tensors: Iterable[Any]) -> bool:
    """Whether a graph is being recorded, or the tensors have no values.

    Other dispatch modes, such as a counter of operations, record no graph and are let be.
    """
    for tensor in tensors:
        if tensor.is_meta or (type(tensor) not in PLAIN_TYPES and _is_fake(tensor)):
            return True
    if _is_before_dispatch():
        return True
    if not torch._C._len_torch_dispatch_stack():
        return False
    keys = torch._C._TorchDispatchModeKey.__members__.values()
    return any(map(torch._C._get_dispatch_mode, keys))


def _is_fake(tensor: Any) -> bool:
    return isinstance(tensor, torch._subclasses.FakeTensor)


def refuse_jit_trace() -> None:
    # jit.trace records a call of an autograd.Function, whose forward turns tangents off.
    if torch._C._is_tracing() and (
        torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()
    ):
        raise ArgumentTypeError(
            "an op cannot be traced by torch.jit.trace, which would fix its sizes without a check",
            "Use torch.export or torch.compile.",
        )


def may_have_tangents() -> bool:
    return bool(torch.autograd.forward_ad._current_level >= 0)


def has_tangent(array: Any) -> bool:
    unpack = torch.autograd.forward_ad.unpack_dual
    return isinstance(array, torch.Tensor) and unpack(array).tangent is not None


def no_forward_mode(name: str) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"{name}: an input has a tangent, and ops have no forward-mode derivative",
        "Use reverse mode, such as jacrev in place of jacfwd, or detach it.",
    )

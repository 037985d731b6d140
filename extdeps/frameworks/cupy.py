"""CuPy's arrays."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from extdeps.runtime.adapters import Adapter
from extdeps.runtime.arrays import ArrayBackend
from extdeps.runtime.dlpack import ArrayApiBackend
from extdeps.runtime.untraced import untraced


@untraced
class CupyBackend(ArrayApiBackend):
    lends_device_memory = True

    def stream(self, array: Any, device: int) -> int:
        with array.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)

    def expose(self, array: Any, name: str, stream: int | None, writes: bool) -> object:
        # CuPy orders `stream` after the current device's stream, whichever the array is on.
        with array.device:
            return super().expose(array, name, stream, writes)

    def duplicate(self, array: Any) -> Any:
        with array.device:
            return array.copy(order="C")

    def empty(self, model: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with model.device:
            return sys.modules["cupy"].empty(shape, dtype)


CUPY = CupyBackend()


class CupyAdapter(Adapter):
    def backend_of(self, array: Any) -> ArrayBackend | None:
        return CUPY if isinstance(array, sys.modules["cupy"].ndarray) else None

    def thread_state(self) -> Iterator[Callable[[], AbstractContextManager[Any]]]:
        cuda = sys.modules["cupy"].cuda
        if cuda.is_available():
            stream = cuda.get_current_stream()
            yield partial(cuda.Device, cuda.get_device_id())
            yield lambda: stream


ADAPTER = CupyAdapter()

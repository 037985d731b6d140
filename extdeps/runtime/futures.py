"""Calls that run in another thread."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from typing import Any

_WORKERS = 4


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_WORKERS, "extdeps-op")


os.register_at_fork(after_in_child=_pool.cache_clear)


def submit(
    op: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Future[Any]:
    # Lists are copied so that their arrays stay alive even if the caller empties them.
    arguments = [_own(value) for value in arguments]
    keywords = {name: _own(value) for name, value in keywords.items()}
    contexts = list(_callers_state())

    def call() -> Any:
        with ExitStack() as stack:
            for context in contexts:
                stack.enter_context(context())
            return op(*arguments, **keywords)

    return _pool().submit(call)


def _own(value: Any) -> Any:
    return [_own(item) for item in value] if type(value) is list else value


def _callers_state() -> Iterator[Callable[[], AbstractContextManager[Any]]]:
    """What libraries keep for each thread: the grad mode, the device and the stream."""
    if torch := sys.modules.get("torch"):
        yield partial(torch.inference_mode, torch.is_inference_mode_enabled())
        yield partial(torch.set_grad_enabled, torch.is_grad_enabled())
        if torch.cuda.is_initialized():
            yield partial(torch.cuda.device, torch.cuda.current_device())
            yield partial(torch.cuda.stream, torch.cuda.current_stream())
    cupy = sys.modules.get("cupy")
    if cupy and cupy.cuda.is_available():
        stream = cupy.cuda.get_current_stream()
        yield partial(cupy.cuda.Device, cupy.cuda.get_device_id())
        yield lambda: stream

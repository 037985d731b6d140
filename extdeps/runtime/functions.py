"""An op library's ops, as Python callables."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from extdeps.errors import LoadError
from extdeps.platform.loader import open_code
from extdeps.runtime.adapters import adapters
from extdeps.runtime.calls import Dispatcher, OpLibrary, Provider
from extdeps.runtime.descriptions import ABI_VERSION, Bridge, Overload

if TYPE_CHECKING:
    from concurrent.futures import Future
    from inspect import Signature

    from extdeps.loading.library import Library
    from extdeps.platform.loader import CodeFile

_OMP_PAUSE_SOFT = 1


traceables: "dict[str, Traceable]" = {}
"""Those that a compiler has looked at, by key."""

loaded_ops: "dict[str, dict[object, dict[str, Op]]]" = {}
"""By an op library's path: its ops, once for each of OpBuilds.variant."""

_dispatchers: dict[str, dict[str, Dispatcher]] = {}
"""By key and build key, with the latest last."""


class Traceable(partial[Any]):
    """A function that costs no Python to enter, and that a compiler can still trace.

    A compiler that meets a partial reads `func` and `args`, while a call ignores these two
    properties. So the compiler gets a function that it understands, without our importing it.
    """

    key: str

    @property
    def func(self) -> Callable[..., Any]:
        return _compiled_call() or super().func

    @property
    def args(self) -> tuple[Any, ...]:
        traceables[self.key] = self
        return (self.key,) if _compiled_call() else ()

    # Makes help() show it as a function, and keeps it from binding like a method. It is wrapped,
    # since torch 2.11 cannot compile a module whose attribute has a __get__ written in Python.
    __get__ = (lambda self, instance, owner=None: self).__call__  # type: ignore[operator]

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _compiled_call() -> Callable[..., Any] | None:
    return next(filter(None, (adapter.compiled_call() for adapter in adapters())), None)


class Op(Traceable):
    """An op."""

    __name__: str
    dispatcher: Dispatcher
    overloads: Sequence[Overload]

    def submit(self, *arguments: Any, **keywords: Any) -> "Future[Any]":
        """Makes the call in another thread. Its arrays must not change until it is done."""
        from extdeps.runtime.futures import submit

        return submit(self, arguments, keywords)

    @property
    def __signature__(self) -> "Signature":
        from extdeps.runtime.signatures import signature_of

        return signature_of(self.overloads)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.dispatcher.provider.reduce(self.__name__)

    def __repr__(self) -> str:
        return f"<op {' | '.join(overload.signature for overload in self.overloads)}>"


def load_ops(code: "CodeFile", bridge: Bridge, provider: Provider) -> dict[str, Op]:
    library = open_code(code)
    make_fork_safe(library)
    api = ctypes.c_void_p()
    is_understood = library.extdeps_get_api(ABI_VERSION, ctypes.byref(api)) == 0
    if not (listed := is_understood and bridge.list_ops(api.value)):
        raise LoadError(
            f"another release of extdeps built {code[0]}",
            "Compile it again with this one, as `extdeps install NAME --force` does.",
        )
    overloads = [Overload(*fields) for fields in listed]
    ops = OpLibrary(bridge, api.value or 0, provider, overloads, {})
    for name in dict.fromkeys(overload.name for overload in overloads):
        ops.dispatchers[name] = publish(Dispatcher(ops, name))
    return {name: _wrap(dispatcher) for name, dispatcher in ops.dispatchers.items()}


def publish(dispatcher: Dispatcher) -> Dispatcher:
    """Lets a graph that another process saved find the op."""
    remember(dispatcher)
    for adapter in adapters():
        adapter.declare(dispatcher.name)
    return dispatcher


def remember(dispatcher: Dispatcher) -> None:
    """Makes it the one that graphs get. Another load of the same build may have other options."""
    builds = _dispatchers.get(dispatcher.key, {})
    others = {key: other for key, other in builds.items() if key != dispatcher.build_key}
    _dispatchers[dispatcher.key] = {**others, dispatcher.build_key: dispatcher}


def find_dispatcher(key: str, headers_key: str | None, build_key: str) -> Dispatcher:
    """The op that a graph was made with; or for a saved graph, the latest of the same sources."""
    builds = _dispatchers.get(key, {})
    if found := builds.get(build_key):
        return found
    for dispatcher in reversed(builds.values()):
        if headers_key in (None, dispatcher.provider.headers_key):
            return dispatcher
    raise LoadError(
        f"the graph calls {key}, which this process has "
        + ("built from other headers than the graph's" if builds else "not loaded"),
        "Before you run the graph, load that library or compile those sources as the program "
        "that made it did. Call inline code once.",
    )


def _wrap(dispatcher: Dispatcher) -> Op:
    op, overloads = Op(dispatcher.function), dispatcher.overloads
    op.key = f"{dispatcher.key}/{dispatcher.build_key}"
    op.dispatcher, op.overloads = dispatcher, overloads
    op.__name__ = overloads[0].name
    parts = (
        [overload.signature, overload.doc] if len(overloads) > 1 else [overload.doc]
        for overload in overloads
    )
    op.__doc__ = (
        "\n\n".join("\n".join(filter(None, part)) for part in parts) or overloads[0].signature
    )
    return op


def load_libraries(libraries: "Sequence[Library]") -> None:
    for library in libraries:
        for handle in library.load().values():
            make_fork_safe(handle)  # it may have another OpenMP runtime than its ops


_paused_at_fork: set[int | None] = set()


def make_fork_safe(library: ctypes.CDLL) -> None:
    """A forked child would wait for ever on OpenMP threads that it does not have."""
    pause = getattr(library, "omp_pause_resource_all", None)
    if pause and (address := ctypes.cast(pause, ctypes.c_void_p).value) not in _paused_at_fork:
        _paused_at_fork.add(address)
        os.register_at_fork(before=partial(pause, _OMP_PAUSE_SOFT))

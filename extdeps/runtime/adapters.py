"""What a call asks of an array library other than NumPy. frameworks/ has an adapter for each."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from extdeps.runtime.arrays import ArrayBackend
from extdeps.runtime.calls import OpCall


class Adapter:
    """Each answer here is that of a library that has no such thing."""

    def backend_of(self, array: Any) -> ArrayBackend | None:
        """None for another library's array. The answer must depend only on its type."""
        return None

    def dtype_name(self, value: object) -> str | None:
        return None

    def is_differentiated(self, value: object) -> bool:
        """Whether taking it for plain numbers would lose a derivative."""
        return False

    def is_symbolic(self, value: object) -> bool:
        """Whether it stands for an integer that may differ between the runs of a graph."""
        return False

    def plain_number(self, value: object) -> object:
        """A symbolic number's present value, to which the graph is then specialised."""
        return value

    def claim(
        self, call: OpCall, arrays: Sequence[Any], outs: Sequence[Any] | None, like: Any
    ) -> Sequence[Any] | None:
        """Makes a call that it has to trace, record or cast, and returns the outputs."""
        return None

    def is_busy(self) -> bool:
        """Whether this thread is tracing, checkpointing or has calls under way. Asked often."""
        return False

    def claim_stateful(
        self, call: OpCall, arrays: Sequence[Any], outs: Sequence[Any] | None, like: Any
    ) -> Sequence[Any] | None:
        """As `claim`, while it is busy, for a call that may keep state and that nobody claimed."""
        return None

    def declare(self, name: str) -> None:
        """Is told of an op that was loaded, which a saved graph may name."""

    def compiled_call(self) -> Callable[..., Any] | None:
        """What its compiler should read in place of an op: see functions.Traceable."""
        return None

    def thread_state(self) -> Iterator[Callable[[], AbstractContextManager[Any]]]:
        """What the library keeps for each thread, as contexts for another thread to enter."""
        return iter(())


_makers: dict[str, Callable[[], Adapter]] = {}
_made: dict[str, Adapter] = {}


def register(module: str, make: Callable[[], Adapter]) -> None:
    """`make` is called only once the caller has imported that module."""
    _makers[module] = make


def adapters() -> Iterator[Adapter]:
    for module, make in _makers.items():
        if sys.modules.get(module):
            yield _made.get(module) or _made.setdefault(module, make())

"""What `load` and `compile_custom_ops` return. A library without ops needs no NumPy for it."""

from __future__ import annotations

from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from extdeps.loading.library import Library
    from extdeps.runtime.functions import Op


class Ops(ModuleType):
    """A library's ops, as attributes. Being a module, it works with help() and dir()."""

    library: Library
    """Only on what `load` returns."""

    def __init__(
        self,
        name: str,
        doc: str,
        ops: dict[str, Op],
        reduce: Callable[[], tuple[Any, ...]],
        prefix: str = "",
    ) -> None:
        self._reduce = reduce
        self._names = sorted(ops)
        forms = (form for op in self._names for form in ops[op].overloads)
        entries = ("\n    ".join([form.signature, *form.doc.splitlines()]) for form in forms)
        super().__init__(name, "\n\n".join([doc, *entries]))
        # From Python 3.13 on, help() would list the ops as data, and cut their signatures.
        self.__all__: list[str] = []
        short = {name.removeprefix(prefix): op for name, op in ops.items()}
        vars(self).update(short | ops)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"{self.__name__} has no op '{name}'; it has {', '.join(self._names) or 'none'}"
        )

    def __repr__(self) -> str:
        return f"<ops of {self.__name__}: {', '.join(self._names)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce()

    def __copy__(self) -> Ops:
        return self

    def __deepcopy__(self, memo: object) -> Ops:
        return self

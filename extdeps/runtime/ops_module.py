"""What `load` and `compile_custom_ops` return. A library without ops needs no NumPy for it."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from extdeps.loading.library import Library
from extdeps.loading.options import Options
from extdeps.ops.targets import OpProject

if TYPE_CHECKING:
    from extdeps.runtime.functions import Op

Unpickle = Callable[[object], Any]


def reduce_ops(
    unpickle: Unpickle,
    project: OpProject,
    options: Options,
    op: str = "",
    headers: Mapping[str, str] = {},
) -> tuple[Any, ...]:
    """The __reduce__ of the op with that name, or else of all the project's."""
    from extdeps.ops.pickles import pickled

    return unpickle, (pickled(project, options, op, headers),)


class Ops(ModuleType):
    """A library's ops, as attributes. Being a module, it works with help() and dir()."""

    library: Library
    """Only on what `load` returns."""

    def __init__(
        self,
        name: str,
        doc: str,
        ops: "dict[str, Op]",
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

    def __copy__(self) -> "Ops":
        return self

    def __deepcopy__(self, memo: object) -> "Ops":
        return self

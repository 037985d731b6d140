"""A recipe's ops, from a load record."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from extdeps.forks import cached_property
from extdeps.loading.library import Library
from extdeps.runtime.bridge import load_bridge
from extdeps.runtime.calls import Provider
from extdeps.runtime.functions import Op, load_libraries, load_ops, loaded_ops

if TYPE_CHECKING:
    from extdeps.runtime.provider import OpProvider


class DeferredProvider:
    """Stands for an OpProvider. That takes the slow imports, and most calls never need it."""

    observes_calls = is_checked = False

    def __init__(self, keys: tuple[str, str, str], make: "Callable[[], OpProvider]") -> None:
        self.key, self.build_key, self.headers_key = keys
        self._make = make

    @cached_property
    def whole(self) -> "OpProvider":
        return self._make()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.whole, name)


def load_recorded_ops(
    saved: Any, library: Library, options: tuple[bool, bool], make: "Callable[[], OpProvider]"
) -> dict[str, Op]:
    """`options` are `install` and `offline`, which a record leaves open."""
    code, bridge, keys, variant = saved
    known, variant = loaded_ops.setdefault(code[0], {}), (*options, variant)
    if variant not in known:
        load_libraries([library])
        provider = cast(Provider, DeferredProvider(keys, make))
        known.setdefault(variant, load_ops(code, load_bridge(bridge), provider))
    return known[variant]

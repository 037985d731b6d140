"""The walk of recipes' `needs`."""

from collections.abc import Callable, Hashable, Iterable
from typing import Protocol, TypeVar

from extdeps.errors import RecipeError

MAX_NEEDS_DEPTH = 100


class Named(Protocol):
    @property
    def name(self) -> str: ...


Item = TypeVar("Item", bound=Named)


def needs_first(
    roots: Iterable[Item],
    needs_of: Callable[[Item], Iterable[Item]],
    key: Callable[[Item], Hashable],
) -> list[Item]:
    """The roots and all that they need, each once, and each after what it needs."""
    ordered: list[Item] = []
    depths: dict[Hashable, int] = {}
    chain: dict[Hashable, str] = {}

    def visit(item: Item) -> int:
        if key(item) in chain:
            names = " -> ".join([*chain.values(), item.name])
            raise RecipeError(f"needs: goes in a circle: {names}", "Break the circle.")
        if len(chain) + depths.get(key(item), 1) > MAX_NEEDS_DEPTH:
            raise RecipeError(
                f"needs: the chain from {next(iter(chain.values()))} through {item.name} is past "
                f"the limit of {MAX_NEEDS_DEPTH} recipes",
                "Shorten it, by putting several libraries in one recipe.",
            )
        if key(item) not in depths:
            chain[key(item)] = item.name
            depths[key(item)] = 1 + max(map(visit, needs_of(item)), default=0)
            del chain[key(item)]
            ordered.append(item)
        return depths[key(item)]

    for root in roots:
        visit(root)
    return ordered

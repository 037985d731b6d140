"""Keeping each inline or template variable of C++ one within a prefix, and apart from others'.

A program has one of each, since its libraries share a scope. Python gives each library its own
scope, and GCC's remedy, a unique symbol, is one for the whole process, even across versions. So
one library of the prefix keeps its definition, as a weak one, and the others take it from there.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from extdeps.platform import elf
from extdeps.platform.elf import Static

_LARGEST_HELD = 1 << 20


class Sharing(NamedTuple):
    imported: dict[str, dict[int, str]]
    """By a library, the numbers and names of the variables that it takes from another."""
    weakened: dict[str, list[int]]
    held: dict[tuple[str, ...], dict[str, bytes]]
    """By libraries that do not need one another, the variables for a library that all will need."""


def share_statics(
    statics: Mapping[str, Mapping[str, Static]], needs: Callable[[str], Collection[str]]
) -> Sharing:
    """`statics` are those of each library, and `needs` gives all that one is loaded with."""
    sharing = Sharing({path: {} for path in statics}, {path: [] for path in statics}, {})
    by_name: dict[str, dict[str, Static]] = {}
    for path in sorted(statics):
        for name, static in statics[path].items():
            by_name.setdefault(name, {})[path] = static
    for name, copies in by_name.items():
        owners = {
            path: static
            for path, static in copies.items()
            if static.is_versioned
            or not any(
                other in needs(path) and path not in needs(other) and theirs.size == static.size
                for other, theirs in copies.items()
            )
        }
        first = next(iter(owners.values()))
        is_split = len(owners) > 1 and not elf.is_of_standard_library(name)
        if is_split and first.value is not None and _are_alike(owners.values()):
            value = first.value.ljust(first.size, b"\0")
            sharing.held.setdefault(tuple(owners), {})[name] = value
            owners = {}
        for path, static in copies.items():
            if path not in owners:
                sharing.imported[path][static.number] = name
            elif static.kind & 0xF0 == elf.UNIQUE and not (is_split and static.is_writable):
                sharing.weakened[path].append(static.number)
    return sharing


def _are_alike(copies: Collection[Static]) -> bool:
    """Builds of one library in two flavours may give one name to two different things."""
    is_plain = all(not static.is_versioned and static.size <= _LARGEST_HELD for static in copies)
    return is_plain and len({(static.size, static.value) for static in copies}) == 1

"""Keeping each inline or template variable of C++ one within a prefix, and apart from others'.

A program has one of each, since its libraries share a scope. Python gives each library its own
scope, and GCC's remedy, a unique symbol, is one for the whole process, even across versions. So
one library of the prefix keeps its definition, as a weak one, and the others take it from there.
"""

import re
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
        # A guard says whether its variable has been set up, and so goes where that one does.
        variable = by_name.get(_guarded_by(name), copies)
        owners = {
            path: static
            for path, static in variable.items()
            if static.is_versioned
            or not any(
                other in needs(path) and path not in needs(other) and theirs.size == static.size
                for other, theirs in variable.items()
            )
        }
        is_split = len(owners) > 1 and not elf.is_of_standard_library(name)
        is_held = is_split and _are_alike(owners.values())
        if copies.keys() != variable.keys():
            owners, is_held = copies, False
        if is_held:
            first = copies[next(iter(owners))]
            value = (first.value or b"").ljust(first.size, b"\0")
            sharing.held.setdefault(tuple(owners), {})[name] = value
        for path, static in copies.items():
            if is_held or path not in owners:
                sharing.imported[path][static.number] = name
            elif static.kind & 0xF0 == elf.UNIQUE and not (is_split and static.is_writable):
                sharing.weakened[path].append(static.number)
    return sharing


def _guarded_by(name: str) -> str:
    if not name.startswith("_ZGV"):
        return name
    # The name of a variable outside any namespace is not mangled.
    plain = re.fullmatch(r"_ZGV(\d+)(.*)", name)
    return plain[2] if plain and len(plain[2]) == int(plain[1]) else f"_Z{name[4:]}"


def _are_alike(copies: Collection[Static]) -> bool:
    """Builds of one library in two flavours may give one name to two different things."""
    is_plain = all(
        static.value is not None and static.size <= _LARGEST_HELD and not static.is_versioned
        for static in copies
    )
    return is_plain and len({(static.size, static.value) for static in copies}) == 1

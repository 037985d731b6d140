"""The versions of the C and C++ runtimes that compiled code asks for, and whether we have them."""

import os
import re
from collections.abc import Iterable

from extdeps.facts import stamp_of
from extdeps.platform.elf import read_object
from extdeps.platform.loader import OPENMP, system_copy

LIBSTDCXX = "libstdc++.so.6"
# Each with its library, and the newest version that every machine with glibc 2.28 has.
FAMILIES = {
    "GLIBC": ("libc.so.6", (2, 28)),
    "GLIBCXX": (LIBSTDCXX, (3, 4, 24)),
    "CXXABI": (LIBSTDCXX, (1, 3, 11)),
    "GOMP": (OPENMP, (4, 5)),
}


def is_recent(version: str) -> bool:
    """Whether a machine with glibc 2.28 may lack it."""
    family, _, number = version.partition("_")
    is_plain = family in FAMILIES and number.replace(".", "").isdecimal()
    return is_plain and tuple(map(int, number.split("."))) > FAMILIES[family][1]


def needed_by(path: str) -> tuple[str, ...]:
    """The recent ones, of those runtimes that it takes from the machine."""
    if not (shared := read_object(path)):
        return ()
    families = "|".join(name for name, (file, _) in FAMILIES.items() if file in shared.needed)
    with shared.mapped() as data:
        found = (
            re.findall(
                rf"(?<=\0)((?:{families})_[\d.]+)\0".encode(),
                data,
            )
            if families
            else []
        )
    return tuple(sorted(filter(is_recent, {*map(os.fsdecode, found)})))


def why_too_new(versions: Iterable[str]) -> str:
    for version in versions:
        runtime = read_object(system_copy(FAMILIES[version.partition("_")[0]][0]))
        if runtime:
            stamp_of(runtime.path)  # for a load record
            if not runtime.holds_any([version]):
                return f"it needs {version}, which {runtime.path} lacks"
    return ""

"""What /proc tells of processes: the files that they have mapped or open."""

import os
from contextlib import suppress

from extdeps.facts import fact
from extdeps.hook.isolation import PRIVATE_MARK


def mapped_files(process: int | str = "self") -> list[str]:
    try:
        with open(f"/proc/{process}/maps", "rb") as maps:
            lines = maps.read().split(b"\n")
    except OSError:
        return []
    paths = dict.fromkeys(line[line.find(b"/") :] for line in lines if b"/" in line)
    return [os.fsdecode(path).removesuffix(" (deleted)") for path in paths]


@fact
def _loaded_files() -> list[str]:
    """The one snapshot of what this process has loaded."""
    return mapped_files()


@fact
def loaded_libraries(name: str) -> list[str]:
    """The copies of libNAME in this process. One with a private SONAME clashes with no other."""
    paths = (path for path in _loaded_files() if name in path and is_library_named(path, name))
    return [path for path in paths if not _has_private_name(path)]


def _has_private_name(path: str) -> bool:
    from extdeps.platform.elf import read_object

    shared = read_object(path)
    return shared is not None and PRIVATE_MARK in shared.soname


def is_library_named(path: str, name: str) -> bool:
    """Whether `path` is libNAME.so, with or without a version after it."""
    file = os.path.basename(path)
    stem, found, version = file.partition(".so")
    return bool(found) and stem == f"lib{name}" and not version.strip(".0123456789")


def process_ids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def process_name(process: int) -> str:
    with suppress(OSError), open(f"/proc/{process}/comm", errors="replace") as name:
        return name.read().strip()
    return "ended"


def open_files(process: int) -> list[str]:
    paths = []
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{process}/fd"):
            with suppress(OSError):
                paths.append(os.readlink(f"/proc/{process}/fd/{descriptor}"))
    return paths

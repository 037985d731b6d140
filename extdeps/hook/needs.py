"""What a native file needs, and where the machine's loader would find that."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from functools import cache

PT_LOAD, PT_DYNAMIC = 1, 2
NEEDED, STRTAB, SONAME, RPATH, RUNPATH = 1, 5, 14, 15, 29
PROGRAM = "/proc/self/exe"
_LONGEST_TEXT = 16384


class NativeFile:
    """The little of platform/elf.py that serving takes, without the time that its imports take."""

    def __init__(self, path: str) -> None:
        with open(path, "rb", buffering=0) as file:

            def read(size: int, start: int) -> bytes:
                return os.pread(file.fileno(), size, start)

            self.kind = read(6, 0) + read(2, 18)  # its word size, byte order and processor
            table_at, count = struct.unpack("<Q16xH", read(26, 32))
            segments = list(struct.iter_unpack("<I4xQQ8xQ16x", read(56 * count, table_at)))
            [dynamic] = (read(size, at) for kind, at, _, size in segments if kind == PT_DYNAMIC)
            tags = list(struct.iter_unpack("<QQ", dynamic))
            strings = dict(tags)[STRTAB]
            [strings_at] = (
                at + strings - address
                for kind, at, address, size in segments
                if kind == PT_LOAD and address <= strings < address + size
            )

            def texts(wanted: int) -> list[str]:
                found = (read(_LONGEST_TEXT, strings_at + at) for tag, at in tags if tag == wanted)
                return [os.fsdecode(text.partition(b"\0")[0]) for text in found]

            self.path, self.soname, self.needed = path, "".join(texts(SONAME)), texts(NEEDED)
            self.has_runpath = bool(runpath := texts(RUNPATH))
            folders = ":".join(runpath or texts(RPATH)).replace("${ORIGIN}", "$ORIGIN").split(":")
            home = os.path.dirname(path)
            self.run_paths = [folder.replace("$ORIGIN", home) for folder in folders if folder]


@cache
def read_native(path: str) -> NativeFile | None:
    """None for anything that this process could not load."""
    try:
        file = NativeFile(path)
        return file if file.kind == program_header()[:6] + program_header()[18:] else None
    except (OSError, ValueError, KeyError, OverflowError, struct.error):
        return None


@cache
def program_header() -> bytes:
    with open(PROGRAM, "rb") as file:
        return file.read(20)


def system_folders() -> list[str]:
    """Where the loader finds a distribution's libraries."""
    triplet = f"{os.uname().machine}-linux-gnu"
    return [f"/usr/lib/{triplet}", f"/lib/{triplet}", "/usr/lib64", "/lib64", "/usr/lib", "/lib"]


def is_system_folder(folder: str) -> bool:
    return folder in (*system_folders(), "/usr/local/lib", "/usr/local/lib64")


class Machine:
    """The libraries that one Python finds without us."""

    def __init__(self, python: str = PROGRAM) -> None:
        program = read_native(os.path.realpath(python))
        self.folders = [
            *(program.run_paths if program else ()),
            *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")),
            *system_folders(),
        ]
        self.find = cache(self._find)

    def _find(self, name: str) -> str:
        """Its path, or nothing."""
        return _first(name, self.folders) or _first(name, cached_folders().get(name, ()))

    def closure(self, names: Iterable[str]) -> dict[str, str]:
        """The names, and all that the machine's copies of them need: each with its path, if any."""
        found = {name: self.find(name) for name in names}
        for path in (paths := list(found.values())):
            for name, beside in all_needs(path).items():
                if name not in found:
                    found[name] = beside or self.find(name)
                    paths.append(found[name])
        return found


@cache
def cached_folders() -> dict[str, list[str]]:
    """By a library's name, the folders in which ldconfig has seen one."""
    folders: dict[str, list[str]] = {}
    try:
        with open("/etc/ld.so.cache", "rb") as file:
            texts = file.read().split(b"\0")
    except OSError:
        return folders
    for path in (os.fsdecode(text[text.find(b"/") :]) for text in texts if b"/lib" in text):
        folder, _, name = path.rpartition("/")
        folders.setdefault(name, []).append(folder)
    return folders


def _first(name: str, folders: Iterable[str]) -> str:
    return next(filter(read_native, (os.path.join(folder, name) for folder in folders)), "")


def outside_needs(path: str) -> list[str]:
    """The names that a file needs, or those that it came with do, and that no run path has."""
    return [name for name, found in all_needs(path).items() if not found]


@cache
def all_needs(path: str) -> dict[str, str]:
    """By name, all that a file needs through its run paths: each with its path, or nothing."""
    found: dict[str, str] = {}
    files: list[tuple[NativeFile | None, list[str]]] = [(read_native(path), [])]
    for file, inherited in files:
        if file:
            own = [folder for folder in file.run_paths if not is_system_folder(folder)]
            passed_on = inherited if file.has_runpath else own + inherited
            for name in (name for name in file.needed if name not in found):
                found[name] = _first(name, own if file.has_runpath else passed_on)
                files.append((read_native(found[name]), passed_on))
    return found

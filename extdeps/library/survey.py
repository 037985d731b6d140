"""Guessing what an unpacked archive provides, for a starting recipe."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from extdeps.library.copies import find_library
from extdeps.recipe.fields import MACHINES
from extdeps.recipe.schema import Provides
from extdeps.toolchain import elf

_HEADER_SUFFIXES = (".h", ".hpp", ".hh", ".hxx", ".cuh")
_SHARED_LIBRARY = re.compile(r"lib(.+?)\.so(\.\d+)*")
_ASIDE = {
    *("doc", "docs", "example", "examples", "samples", "test", "tests"),
    *("debug", "stubs", "__macosx"),
}


class Guess(NamedTuple):
    provides: Provides
    """Its headers are all that it has, the likeliest to be the main one first."""
    machine: str
    """What its libraries are built for, if it has any."""
    has_unbuilt_code: bool


def guess(root: str, name: str) -> Guess:
    files = sorted(_files(root))
    include_dir, headers = _headers([file for file in files if file.endswith(_HEADER_SUFFIXES)])
    lib_dir, libraries, machine = _libraries(root, files)
    provides = Provides(
        headers=tuple(sorted(headers, key=lambda header: _rank(header, name))),
        libraries=tuple(sorted(libraries, key=lambda library: _rank(library, name))),
        include_dirs=(include_dir,),
        lib_dirs=(lib_dir,),
    )
    is_unbuilt = any(file.endswith((".a", ".c", ".cc", ".cpp", ".cu")) for file in files)
    return Guess(provides, machine, is_unbuilt and not libraries)


def _files(root: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name.lower() not in _ASIDE]
        for path in (os.path.join(folder, name) for name in names if not name.startswith(".")):
            relative = os.path.relpath(path, root)
            if os.path.isfile(path) and relative.isprintable():
                yield relative


def _headers(paths: Sequence[str]) -> tuple[str, list[str]]:
    """The include folder, and the headers as a source names them."""
    if not paths:
        return "include", []
    marked = (re.match(r"(.*?/)??(include|inc)(?=/)", path) for path in paths)
    folders = Counter(match[0] for match in marked if match)
    if folders:
        folder = min(folders, key=lambda one: (one.count("/"), -folders[one]))
    else:
        folder = os.path.commonpath([os.path.dirname(path) for path in paths])
    prefix = f"{folder}/" if folder else ""
    return folder or ".", [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]


def _libraries(root: str, files: Sequence[str]) -> tuple[str, list[str], str]:
    """The folder that holds the main libraries, their names, and their machine."""
    named = {
        (os.path.dirname(file) or ".", match[1])
        for file in files
        if (match := _SHARED_LIBRARY.fullmatch(os.path.basename(file)))
        and not match[1].endswith("_debug")
    }
    groups: dict[tuple[str, str], list[str]] = {}
    for folder, name in sorted(named):
        if machine := _machine_of(find_library(name, [os.path.join(root, folder)])):
            groups.setdefault((folder, machine), []).append(name)
    if not groups:
        return "lib", [], ""
    host = os.uname().machine
    folder, machine = min(
        groups, key=lambda key: (key[1] != host, key[0].count("/"), -len(groups[key]))
    )
    return folder, groups[folder, machine], machine


def _machine_of(path: str) -> str:
    for machine in MACHINES:
        with suppress(ValueError):
            elf.inspect(path, machine)
            return machine
    return ""


def _rank(path: str, name: str) -> tuple[bool, int, bool, int, str]:
    stem, wanted = (
        re.sub(r"^lib|[^a-z0-9]", "", word.lower())
        for word in (os.path.splitext(os.path.basename(path))[0], name)
    )
    return stem != wanted, path.count("/"), wanted not in stem, len(path), path

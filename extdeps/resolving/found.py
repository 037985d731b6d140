"""Telling whether a folder holds a copy of a library, and which version."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from extdeps import facts, records
from extdeps.build.flags import unique
from extdeps.platform.elf import is_native
from extdeps.platform.machine import python_prefix
from extdeps.platform.proc import is_library_named
from extdeps.recipe.schema import Provides, Recipe, VersionMacros
from extdeps.recipe.spec import UNKNOWN_VERSION, version_order
from extdeps.store.digests import digest_key
from extdeps.store.receipt import Origin


class SearchPath(NamedTuple):
    """Somewhere to look."""

    origin: Origin
    root: str
    include_dirs: Sequence[str]
    lib_dirs: Sequence[str]
    why: str = ""
    """What led here, such as a variable's name."""
    package_version: str = ""
    """Stands in for a version that no header gives."""

    def __str__(self) -> str:
        return f"{self.root} ({self.why or self.origin})"


class Rejection(NamedTuple):
    place: str
    reason: str
    is_empty: bool = False
    """Whether the place holds no part of the library at all."""

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


class FoundLibrary(NamedTuple):
    place: SearchPath
    version: str
    include_dirs: tuple[str, ...]
    headers: tuple[str, ...]
    libraries: dict[str, str]
    """By name; companions too."""
    programs: tuple[str, ...]
    static_libraries: tuple[str, ...]

    @property
    def files(self) -> list[str]:
        return [*self.libraries.values(), *self.headers, *self.programs, *self.static_libraries]

    @property
    def serves_this_python(self) -> bool:
        """Such a copy keeps its SONAMEs, since this Python's packages may share it."""
        return self.place.origin == "python" or self.place.root == python_prefix()

    def entry_name(self, recipe: Recipe, cuda: str, store: str) -> str:
        sizes = {path.removeprefix(store): facts.size(path) for path in self.files}
        key = digest_key(
            [self.place.origin, sizes, cuda, records.key_of(recipe.provides, released=8)]
        )
        return f"{recipe.name}-{self.version}-{key[:16]}"


def prefix_place(
    origin: Origin, prefix: str, provides: Provides, machine: str, why: str = ""
) -> SearchPath:
    """The folders where the recipe, distributions, toolkits and conda put things in a prefix."""
    triplet = f"{machine}-linux-gnu"
    target = "targets/x86_64-linux" if machine == "x86_64" else "targets/sbsa-linux"
    includes = [*provides.include_dirs, "include", f"include/{triplet}"]
    includes += [f"{target}/{folder}" for folder in provides.include_dirs]
    libs = [*provides.lib_dirs, "lib64", "lib", f"lib/{triplet}", f"{target}/lib"]
    return SearchPath(origin, prefix, _under(prefix, includes), _under(prefix, libs), why)


def _under(prefix: str, folders: Iterable[str]) -> list[str]:
    return unique(os.path.normpath(os.path.join(prefix, folder)) for folder in folders)


def examine(place: SearchPath, recipe: Recipe) -> FoundLibrary | Rejection:
    provides = recipe.provides
    libraries = {name: find_library(name, place.lib_dirs) for name in provides.libraries}
    headers = {name: _find_file(name, place.include_dirs) for name in provides.headers}
    bin_dirs = [os.path.join(place.root, "bin")]
    programs = {name: _find_file(name, bin_dirs) for name in provides.programs}
    lacking = [f"lib{name}.so" for name, path in libraries.items() if not path]
    archives = (f"lib{name}.a" for name in provides.static_libraries)
    static = {name: _find_file(name, place.lib_dirs) for name in archives}
    stubs = find_stubs(provides.stubs, place)
    lacking += [name for name, path in (headers | programs | static | stubs).items() if not path]
    if lacking:
        present = [path for path in (libraries | headers | programs).values() if path]
        return Rejection(str(place), _describe_lack(place, present, lacking), is_empty=not present)

    beside = unique(os.path.dirname(path) for path in libraries.values())
    libraries |= {
        name: path for name in provides.companions if (path := find_library(name, beside))
    }
    own_dirs = _under(place.root, provides.include_dirs)
    include_dirs = [
        folder
        for folder in place.include_dirs
        if any(path == os.path.join(folder, name) for name, path in headers.items())
        or (folder in own_dirs and facts.is_folder(folder))
    ]
    macros = recipe.detect.version
    version = read_version(macros, include_dirs) if macros else UNKNOWN_VERSION
    return FoundLibrary(
        place,
        place.package_version if version == UNKNOWN_VERSION and place.package_version else version,
        tuple(include_dirs),
        tuple(headers.values()),
        libraries,
        tuple(programs.values()),
        tuple(static.values()),
    )


def _describe_lack(place: SearchPath, present: Sequence[str], lacking: Sequence[str]) -> str:
    if present:
        return f"has {present[0]}, but not {', '.join(lacking)}"
    return f"no {lacking[0]} there" if facts.is_folder(place.root) else "no such folder"


def _find_file(name: str, folders: Iterable[str]) -> str:
    paths = (os.path.join(folder, name) for folder in folders)
    return next((path for path in paths if facts.is_file(path)), "")


def find_stubs(names: Iterable[str], place: SearchPath) -> dict[str, str]:
    """By a stub's name within a folder of libraries, its path or nothing."""
    files = (f"stubs/lib{name}.so" for name in names)
    return {file: _find_file(file, place.lib_dirs) for file in files}


def find_library(name: str, folders: Iterable[str]) -> str:
    """The real file of libNAME.so, or else of the newest libNAME.so.N."""
    paths = unique(_library_files(name, folders))
    # Where lib64 holds ours, lib may hold a 32-bit one. A lone misfit is kept, to be reported.
    native = filter(is_native, paths if len(paths) > 1 else ())
    return next(native, paths[0] if paths else "")


def _library_files(name: str, folders: Iterable[str]) -> Iterator[str]:
    stem = f"lib{name}.so"
    for folder in folders:
        files = list(facts.names_in(folder, stem))
        files.sort(key=lambda file: (file == stem, version_order(file[len(stem) + 1 :])))
        for file in reversed(files):
            if is_library_named(file, name) and facts.is_file(os.path.join(folder, file)):
                yield facts.real_path(os.path.join(folder, file))


def read_version(macros: VersionMacros, include_dirs: Sequence[str]) -> str:
    facts.note_content(path := _find_file(macros.header, include_dirs))
    try:
        with open(path, "rb") as header:
            text = header.read()
    except OSError:
        return UNKNOWN_VERSION
    parts = []
    for macro in macros.macros:
        match = re.search(rf'#\s*define\s+{re.escape(macro)}[\s("]+(\d[\d.]*)'.encode(), text)
        if not match:
            return UNKNOWN_VERSION
        parts.append(match[1].decode())
    if macros.divisors and parts[0].isdecimal():
        number, parts = int(parts[0]), []
        for divisor in macros.divisors:
            part, number = divmod(number, divisor)
            parts.append(str(part))
    return ".".join(parts)

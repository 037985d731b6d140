"""What packages or archives provide, told from their flags and the names of their files."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from extdeps.build.flags import as_needed
from extdeps.errors import NotFoundError
from extdeps.fetch.unpack.selection import LICENSES
from extdeps.installing.flavours import has_layers, linked_flavours
from extdeps.installing.vendor_flags import Vendor
from extdeps.platform.elf import read_object
from extdeps.recipe.schema import Archive, Provides
from extdeps.resolving.found import find_library

HEADERS_TRIED = 8
_HEADER_SUFFIXES = (".h", ".hpp", ".hh", ".hxx", ".cuh", ".h++")
_LIBRARY = re.compile(r"lib(.+?)\.(?:so(?:\.\d+)*|a)")
_CONDA_INCLUDES = re.compile(r"(targets/[^/]+/)?include(?=/)")
_CONDA_LIBS = re.compile(r"(targets/[^/]+/)?lib(64)?")
_RUNTIMES = ("libgcc", "libstdcxx", "libgfortran", "libgomp", "_openmp_mutex", "python")
_ASIDE = {
    *("doc", "docs", "example", "examples", "samples", "test", "tests"),
    *("debug", "stubs", "__macosx", LICENSES),
}


class Guess(NamedTuple):
    provides: Provides
    lib_dirs: Sequence[str] = ()
    """Of the other packages' libraries that its flags name."""
    main_library: str = ""
    """It may be one that is not linked."""


def provides_of_packages(
    root: str, archives: Sequence[Archive], files: Mapping[Archive, Sequence[str]]
) -> Guess:
    """The first package's native files, and those of the packages that it is a shell around.

    Its headers and libraries come with the likeliest to be the main ones first.
    """
    first = archives[0]
    name, is_conda = first.package_name, bool(first.subdir)
    own_packages = parts_of(archives, files)
    # A wheel seldom has a run path to those that it needs, so they are loaded with it.
    own_packages += (
        [] if is_conda else [archive for archive in archives if archive not in own_packages]
    )
    parts = [files[package] for package in own_packages]
    vendor = Vendor(root, dict.fromkeys(chain(*parts)), chain(*files.values()))
    if is_conda:
        include_dirs = ["include"]
        include_dirs += (
            m[0] for paths in files.values() for m in map(_CONDA_INCLUDES.match, paths) if m
        )
        parts = [[path for path in paths if _is_conventional(path)] for paths in parts]
    else:
        parts = [usable_files(paths) for paths in parts]
        include_dirs = [folder for paths in parts if (folder := include_dir_of(paths))]
    shared, static = (libraries_among(root, parts, name, suffix) for suffix in (".so", ".a"))
    found = {lib: find_library(lib, [f"{root}/{folder}"]) for lib, folder in shared.items()}
    objects = {lib: item for lib, path in found.items() if (item := read_object(path))}
    # Such as a sanitizer's runtime, which ends any process that it is not the first to be in.
    for library in [lib for lib in objects if _rank(lib, name)[2] and objects[lib].replaces_malloc]:
        del objects[library], shared[library]
    if has_layers(list(objects.values())):
        shared = dict([next(iter(shared.items()))])
    linked = linked_flavours({lib: objects[lib] for lib in shared if lib in objects})
    linked += [library for library in shared if library not in objects]  # to be refused later
    spare = [library for library in shared if library not in linked]
    archived = [os.path.realpath(f"{root}/{folder}/lib{lib}.a") for lib, folder in static.items()]
    flags = vendor.flags(
        [found[lib] for lib in linked] or archived, [*found.values()], partial(_rank, name=name)
    )
    include_dirs = list(dict.fromkeys([*flags.include_dirs, *include_dirs]))
    names = (
        path[4:]
        for package in own_packages
        for path in files[package]
        if os.path.dirname(path) == "bin"
    )
    programs = [name for name in names if name[0] != "." and os.path.isfile(f"{root}/bin/{name}")]
    provides = Provides(
        headers=tuple(
            chain(*(headers_among(paths, include_dirs, name)[:HEADERS_TRIED] for paths in parts))
        )[:HEADERS_TRIED],
        libraries=tuple(linked),
        companions=tuple(spare),
        static_libraries=() if shared else tuple(static),
        programs=tuple(programs),
        include_dirs=tuple(include_dirs),
        lib_dirs=tuple(dict.fromkeys([*(shared or static).values(), "lib"])),
        cflags=tuple(flags.cflags),
        ldflags=as_needed(flags.libs),
    )
    has_binary = any(read_object(f"{root}/bin/{program}") for program in programs)
    is_data = is_conda and not any("site-packages/" in path for path in files[first])
    if not (provides.headers or shared or static or has_binary or is_data):
        tops = sorted({path.partition("/")[0] for path in files[first]} - {LICENSES})
        raise NotFoundError(
            f"{name} {first.package_version} has nothing native: no header, no library and no "
            f"compiled program. It holds {', '.join(tops[:10]) or 'no file'}",
            "Name the package that has the library. A Python package is for pip to install.",
        )
    return Guess(provides, flags.lib_dirs, next(iter(shared), ""))


def parts_of(archives: Sequence[Archive], files: Mapping[Archive, Sequence[str]]) -> list[Archive]:
    """A library is often split into packages of one version, or with like names."""
    by_name, first = {archive.package_name: archive for archive in archives}, archives[0]
    stem, parts = _plain(first.package_name), [first]
    for part in parts:
        is_empty = all(path.startswith((LICENSES, "etc/conda/")) for path in files[part])
        needs = [by_name[n] for n in part.needs if n in by_name and not n.startswith(_RUNTIMES)]
        kin = [
            package
            for package in needs
            if package.package_version == first.package_version
            or stem in _plain(package.package_name)
        ]
        if is_empty:  # a shell also stands for those that are built on its kin, as in SuiteSparse
            names = {package.package_name for package in kin}
            kin += [package for package in needs if not kin or names.intersection(package.needs)]
        parts += [package for package in dict.fromkeys(kin) if package not in parts]
    return parts


def _is_conventional(path: str) -> bool:
    return bool(_CONDA_INCLUDES.match(path) or _CONDA_LIBS.fullmatch(os.path.dirname(path)))


def usable_files(paths: Iterable[str]) -> list[str]:
    """Without examples, tests, and the libraries that a wheel carries only for itself."""
    return [
        path
        for path in paths
        if path.isprintable()
        and not any(
            part.lower() in _ASIDE or part.endswith(".libs") for part in path.split("/")[:-1]
        )
        and not os.path.basename(path).startswith(".")
    ]


def include_dir_of(paths: Sequence[str]) -> str:
    headers = [path for path in paths if path.endswith(_HEADER_SUFFIXES)]
    marked = (re.match(r"(.*?/)??(include|inc)(?=/)", path) for path in headers)
    if folders := Counter(match[0] for match in marked if match):
        return min(folders, key=lambda folder: (folder.count("/"), -folders[folder]))
    return (os.path.commonpath(list(map(os.path.dirname, headers))) or ".") if headers else ""


def headers_among(paths: Sequence[str], include_dirs: Sequence[str], name: str) -> list[str]:
    """As a source names them. Some, such as Eigen's, have no suffix."""
    prefixes = sorted(("" if folder == "." else f"{folder}/" for folder in include_dirs), key=len)[
        ::-1
    ]
    headers = [
        path[len(prefix) :]
        for path in paths
        if (prefix := next((start for start in prefixes if path.startswith(start)), None))
        is not None
        if path.endswith(_HEADER_SUFFIXES)
        or ("include" in prefix and "." not in path[len(prefix) :])
    ]
    return sorted(headers, key=lambda header: _rank(header, name))


def libraries_among(
    root: str, parts: Sequence[Sequence[str]], name: str, suffix: str
) -> dict[str, str]:
    """By name, the folder of each. A file with several names is taken under the likeliest."""
    named = [
        (_rank(match[1], name), at, match[1], os.path.dirname(path) or ".")
        for at, paths in enumerate(parts)
        for path in paths
        if (match := _LIBRARY.fullmatch(os.path.basename(path)))
        and match[0].endswith(".a") == (suffix == ".a")
        and not match[1].endswith(("_debug", ".abi3"))
        and ".cpython-" not in match[1]
    ]
    files: dict[str, tuple[str, str]] = {}
    for _, _, library, folder in sorted(named, key=lambda row: (row[0][0], row[1], row[0])):
        home = os.path.join(root, folder)
        path = find_library(library, [home]) if suffix == ".so" else f"{home}/lib{library}.a"
        if path and not _is_linker_script(path):
            files.setdefault(path, (library, folder))
    chosen: dict[str, str] = {}
    for library, folder in files.values():
        chosen.setdefault(library, folder)
    return chosen


def _is_linker_script(path: str) -> bool:
    with open(path, "rb") as file:
        return bool(re.search(rb"^\s*(INPUT|GROUP) *\(", file.read(1024), re.MULTILINE))


def _plain(word: str) -> str:
    return re.sub(r"^lib|[-_]devel$|[-_]dev$|[^a-z0-9]", "", word.lower())


def _rank(path: str, name: str) -> tuple[bool, int, bool, bool, int, str]:
    """The lower, the likelier that a header or a library is the main one of `name`."""
    stem, wanted = _plain(re.sub(r"\.h\w*$", "", os.path.basename(path))), _plain(name)
    is_named = stem.rstrip("0123456789") == wanted.rstrip("0123456789")
    is_like = wanted in stem or stem in wanted
    return not is_named, path.count("/"), not is_like, stem != wanted, len(path), path

"""One conventional prefix for several libraries, and the variables that lead a build to it."""

import filecmp
import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from extdeps.build.flags import LEAVE_NEEDS_TO_LOADER, run_path_flags, unique
from extdeps.build.formats import SEARCH_PATH, Format, Responses
from extdeps.loading.library import Library, with_needs
from extdeps.prefix import pkgconfig, toolkit
from extdeps.prefix.cmake_files import cmake_packages
from extdeps.prefix.links import merge
from extdeps.prefix.packages import hidden_paths, missing_programs, program_command
from extdeps.recipe.names import index_of
from extdeps.recipe.spec import GXX
from extdeps.settings import separator_of
from extdeps.store.files import files_under, is_inside
from extdeps.store.receipt import clash_warnings

_DRIVERS = ("cc", "gcc", "c++", "g++")
# ld ignores LD_RUN_PATH once it has a -rpath, and conda-forge's compiler always gives it one.
_SPECS = "*link:\n+ %{!static:%{!static-pie:-rpath %:getenv(LD_RUN_PATH /)}}\n\n"
_SPECS_FILE = "lib/flags/run-path.specs"
PLAIN = Format("LDFLAGS", r"[^\w@%+=:,./~-]")
"""What make, configure and a shell all read alike."""


class LinkTo(NamedTuple):
    target: str


Files = Mapping[str, str | LinkTo]
"""Texts and symbolic links, by relative path. The texts in bin/ are executable."""


class Environment(NamedTuple):
    values: dict[str, str]
    prepended: dict[str, list[str]]
    """Items for the front of lists such as PATH."""

    @property
    def has_plain_flags(self) -> bool:
        flags = self.prepended.get("LDFLAGS", [])
        return PLAIN.holds(flags) and "-Xlinker" not in flags

    def applied_to(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The variables that change."""
        lists = {}
        for name, new in self.prepended.items():
            old, joint = environ.get(name, ""), separator_of(name)
            is_there = f"{old}{joint}".startswith(joint.join(new) + joint)
            lists[name] = old if is_there else joint.join([*new, old] if old else new)
        return self.values | lists


class Prefix:
    """Where two libraries have a file of one name, the first has its way."""

    def __init__(self, libraries: Sequence[Library], path: str = "") -> None:
        """`path` is the PATH of the builds that will use it."""
        self._asked = libraries
        self._all = with_needs(libraries)
        self._hidden = hidden_paths(self._all)
        self._more_programs = list(missing_programs(self._all, self._hidden, path) if path else ())
        # What has only programs stays out, since its own needs would hide the system's.
        linkable = (
            library for library in self._all if library.receipt.headers or library.receipt.libraries
        )
        self._merged = sorted(linkable, key=lambda library: library.origin != "download")
        self._nvcc = next((library for library in self._all if library.as_nvcc()), None)

    def files(self, responses: Responses) -> Files:
        SEARCH_PATH.check([responses.folder])
        whole = [library for library in self._merged if not library.has_shared_prefix]
        # A toolkit's headers belong to its nvcc, but its libraries may have been chosen elsewhere.
        includes = sorted(whole, key=lambda library: library is not self._nvcc)
        links = dict(merge("include", [d for library in includes for d in _include_roots(library)]))
        links |= merge("lib", [d for library in whole for d in _lib_roots(library)], depth=1)
        links |= merge("share", [f"{library.root}/share" for library in whole], depth=1)
        links = toolkit.with_links(links | {"lib64": "lib"}, self._all)
        for library in reversed(self._merged):
            links |= _provided(library, links)
        files: dict[str, str | LinkTo] = {
            name: LinkTo(path) for name, path in links.items() if path not in self._hidden
        }
        # A script, since a program may look for its parts beside the name that started it.
        programs = [(library, path) for library in self._all for path in library.programs]
        for library, path in programs:
            name, command = os.path.basename(path), program_command(path)
            if library.name == GXX.name and name in _DRIVERS:
                files[_SPECS_FILE] = _SPECS
                option = shlex.quote(f"-specs={responses.folder}/{_SPECS_FILE}")
                own_runtime = shlex.quote(f"-L{library.root}/lib")
                files[f"bin/{name}"] = _script(f"{command} ${{LD_RUN_PATH:+{option}}}", own_runtime)
            files.setdefault(f"bin/{name}", _script(command))
        for name, path in self._more_programs:
            files.setdefault(f"bin/{name}", _script(program_command(path)))
        texts = pkgconfig.pc_files(self._asked, responses, self._hidden)
        texts |= toolkit.NVCC_OPTIONS if self._nvcc else {}
        return files | texts | cmake_packages(self._merged, self._hidden)

    def clash_warnings(self) -> list[str]:
        """For the files of which a build sees only one, in a shared prefix or in this one."""
        clashes = {path: pair for lib in self._all for path, pair in lib.receipt.clashes.items()}
        # A CUDA toolkit's parts are known to overlap.
        downloads = [lib for lib in self._all if lib.origin == "download" and not lib.receipt.cuda]
        owners: dict[str, tuple[Library, str]] = {}
        for library in {library.root: library for library in downloads}.values():
            headers = files_under(f"{library.root}/include") if library in self._merged else ()
            for path in (*headers, *library.programs) if len(downloads) > 1 else ():
                name = os.path.relpath(path, library.root)
                first, other = owners.setdefault(name, (library, path))
                with suppress(OSError):
                    if not (
                        os.path.samefile(path, other) or filecmp.cmp(path, other, shallow=False)
                    ):
                        clashes[name] = library.name, first.name
        return clash_warnings(clashes)

    def environment(self, folder: str) -> Environment:
        lib, include = os.path.join(folder, "lib"), pkgconfig.include_dir(folder)
        homes = [d for library in self._merged for d in library.own_flags.lib_dirs]
        # NVIDIA's libraries look for each other beside the name that they were loaded by.
        has_cuda = any(library.receipt.cuda for library in self._merged)
        run_path = unique([lib, *homes] if has_cuda else [*homes, lib])
        prepended = {
            "PKG_CONFIG_PATH": [os.path.join(folder, pkgconfig.FOLDER)],
            "CMAKE_PREFIX_PATH": [folder],
            "PATH": self._program_dirs(folder),
        }
        if self._merged:
            # Our own builds ignore a word that names the folder, as a response file's does too.
            for_needs = LEAVE_NEEDS_TO_LOADER + ("" if "," in lib else f",-rpath-link,{lib}")
            prepended |= {
                "CPATH": [
                    include,
                    *(path for library in self._merged for path in self._nested(library, include)),
                ],
                "LIBRARY_PATH": [lib],
                "LD_RUN_PATH": run_path,
                "LDFLAGS": [f"-L{lib}", *run_path_flags(":".join(run_path)), for_needs],
            }
        if has_cuda:
            for name, items in toolkit.variables(folder, self._all).items():
                if PLAIN.holds([folder]) or not name.endswith("FLAGS"):
                    prepended.setdefault(name, []).extend(items)
        SEARCH_PATH.check(
            item for name in ("PATH", "LD_RUN_PATH") for item in prepended.get(name, ())
        )
        values = dict.fromkeys(("CUDA_HOME", "CUDA_PATH") if self._nvcc else (), folder)
        for library in reversed(self._all):
            values |= library.variables
        for library in self._merged:
            root = folder if library.origin in ("download", "python") else library.root
            values |= dict.fromkeys(library.recipe.root_variables, root)
        return Environment(values, {name: items for name, items in prepended.items() if items})

    def _nested(self, library: Library, include: str) -> list[str]:
        """Its include folders below the top one, such as include/eigen3, as the prefix has them."""
        top = f"{library.root}/include"
        folders = (
            folder for folder in library.own_flags.include_dirs if folder.startswith(f"{top}/")
        )
        is_meant = not (library.has_shared_prefix or index_of(library.name))
        return [include + folder[len(top) :] for folder in folders if is_meant]

    def _program_dirs(self, folder: str) -> list[str]:
        """A folder that holds other packages' programs too, such as /usr/bin, stays where it is."""
        with_programs = [library for library in self._all if library.programs]
        alone = [
            library
            for library in with_programs
            if library.origin == "download"
            and not library.receipt.is_isolated
            and library is not self._nvcc
        ]
        own = unique(os.path.dirname(path) for library in alone for path in library.programs)
        has_scripts = alone != with_programs or self._more_programs
        return [*own, os.path.join(folder, "bin")] if has_scripts else own


def _script(command: str, last: str = "") -> str:
    return f'#!/bin/sh\nexec {command} "$@" {last}'.rstrip() + "\n"


def _include_roots(library: Library) -> list[str]:
    top = f"{library.root}/include"
    return [
        top,
        *(folder for folder in library.own_flags.include_dirs if not is_inside(folder, top)),
    ]


def _lib_roots(library: Library) -> list[str]:
    beside = (f"{os.path.dirname(folder)}/lib" for folder in library.own_flags.include_dirs)
    own = (folder for folder in beside if is_inside(folder, library.root))
    return [*library.own_flags.link_dirs, *own, f"{library.root}/lib64", f"{library.root}/lib"]


def _provided(library: Library, links: Mapping[str, str]) -> dict[str, str]:
    """The library's own names, which nothing that another one came with may take."""
    own: dict[str, str] = {}
    for file, path in zip(library.receipt.libraries, library.load_order, strict=True):
        stem = f"lib/lib{file.name}.so"
        names = [
            stem,
            f"lib/{file.soname}",
            *(link for link in links if link.startswith(f"{stem}.")),
        ]
        homes = (os.path.join(home, stem[4:]) for home in library.own_flags.link_dirs)
        own |= {name: path for name in names if file.name and "/" not in name[4:]}
        own |= [(stem, home) for home in homes if file.name and os.path.exists(home)]
    if library.has_shared_prefix:
        for top in {header.partition("/")[0] for header in library.headers}:
            paths = (os.path.join(folder, top) for folder in library.own_flags.include_dirs)
            if not any(is_inside(name, f"include/{top}") for name in links):
                own[f"include/{top}"] = next(filter(os.path.exists, paths))
    return own


def write_files(folder: str, files: Files) -> None:
    for name, content in files.items():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if isinstance(content, LinkTo):
            os.symlink(content.target, path)
            continue
        mode = 0o777 if name.startswith("bin/") else 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(os.fsencode(content))

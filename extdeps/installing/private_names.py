"""Private SONAMEs, so that a library gets the copies that it came with in any process.

A process holds one library of each SONAME, and Python has often loaded the system's libstdc++,
libssl or libz already. A private name starts with the real one, for which a library may look among
those that are loaded. It ends with a digest of the file and all that the file needs, so equal
libraries of two entries are one, unless they look for files in their own prefix.

Programs stay as they are, since each has a process to itself.
"""

import filecmp
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial

from extdeps.build.flags import unique
from extdeps.installing.activation import with_variables
from extdeps.installing.bundle import Bundle
from extdeps.installing.statics import share_statics
from extdeps.platform.elf import PRIVATE_MARK
from extdeps.platform.elf_editing import Changes, OriginalObject, read_original
from extdeps.platform.elf_writing import (
    dlopen_library,
    environ_library,
    getenv_library,
    variables_library,
)
from extdeps.platform.hard_links import open_to_change
from extdeps.platform.isolation import DLOPEN_FLAGS, DLOPEN_FLAGS_SIZE, ENVIRON_NAMES, LIVE_ENVIRON
from extdeps.platform.loader import is_process_wide
from extdeps.platform.machine import host_machine
from extdeps.recipe.schema import Archive
from extdeps.resolving.solutions import closure
from extdeps.store.digests import digest_file, digest_key
from extdeps.store.files import files_under, list_folder
from extdeps.store.receipt import Receipt

Originals = Bundle[OriginalObject]

_SEARCH = ("dlopen", "dlmopen", "dladdr", "dladdr1", "dl_iterate_phdr")
"""With these, a library finds files beside itself though it holds no path."""


def originals(root: str, lib_dirs: Sequence[str], foreign: Collection[str] = ()) -> Originals:
    """Files that came from another entry count as they were in their package."""
    lib_dirs = unique(os.path.realpath(folder) for folder in lib_dirs if os.path.isdir(folder))
    read = partial(read_original, machine=host_machine())
    return Bundle(os.path.realpath(root), lib_dirs, foreign, read)


def give_private_names(
    bundle: Originals,
    own: Sequence[str],
    renames_all: bool,
    archives: Sequence[Archive],
    receipt: Receipt,
    entry_name: str,
) -> Receipt:
    """Renames every library of a download, or else only those that its `own` ones need."""
    root, libraries = bundle.root, {*bundle.closure(own)} - {*own}
    if not (libraries or renames_all or receipt.packages):
        return receipt
    texts = f"{root}/include/", f"{root}/share/"  # thousands of files, not worth opening
    paths = (path for path in files_under(root) if ".so" in path or not path.startswith(texts))
    paths = (path for path in paths if not os.path.islink(path))
    users = [shared for shared in map(bundle.read, paths) if shared and not shared.is_program]
    if renames_all:
        searched = (_searched_by(shared, bundle) for shared in users if shared.uses(["dlopen"]))
        folders = {*bundle.lib_dirs}.union(*searched)
        named = (f"{a}/{b}" for a in sorted(folders) for b in list_folder(a) if ".so" in b)
        libraries = {*bundle.closure([*own, *filter(bundle.holds, named)])}
    packaged = {
        f"{root}/{name}": archive
        for archive in archives
        for name in receipt.packages.get(archive.digest, ())
    }
    # One that looks for plugins or data in its prefix must not stand in for another prefix's.
    prefixed = {f"{root}/{name}" for name in (receipt.prefixed.files if receipt.prefixed else ())}
    is_conda = any(archive.subdir for archive in archives)
    searching = (shared.path for shared in users if shared.path in libraries and is_conda)
    tied = {path for path in searching if path in prefixed or _searches(bundle, path)}
    receipt, variables = with_variables(receipt, root, entry_name) if is_conda else (receipt, {})
    readers = _readers_of(variables, users, bundle)
    tied |= readers
    for path in tied:  # the loader also takes two hard links for one library
        open_to_change(path).close()

    def identity(path: str) -> str:
        package = packaged.get(path)
        content = package.digest + path[len(root) :] if package else digest_file(path)
        return content + (entry_name if path in tied else "")

    def can_open(caller: str, path: str) -> bool:
        """A wheel knows only those that it needs, and so is the same beside any others."""
        if is_conda or not (package := packaged.get(caller)):
            return True
        return packaged.get(path) in closure([package.package_name], archives)

    renaming = Renaming(bundle, libraries, identity, can_open)
    renaming.apply(users, dict.fromkeys(readers, variables))
    return receipt._replace(is_isolated=bool(renaming.names))


def _searches(bundle: Originals, path: str) -> bool:
    return bool((shared := bundle.read(path)) and shared.uses(_SEARCH))


def _readers_of(
    variables: Collection[str], users: Sequence[OriginalObject], bundle: Originals
) -> set[str]:
    """The libraries that name one of them, and any such as GLib through which they may ask."""
    naming = [shared.path for shared in users if shared.holds_any(variables)]
    return {
        shared.path
        for shared in map(bundle.read, bundle.closure(naming))
        if shared and shared.uses(["getenv"]) and not is_process_wide(shared.soname)
        if shared.path in naming or any("getenv" in name.lower() for name in shared.functions())
    }


def _searched_by(shared: OriginalObject, bundle: Originals) -> list[str]:
    """The folders of the bundle in which its dlopen is to look."""
    own = map(bundle.real_path, filter(bundle.holds, shared.run_paths))
    return unique([*own, *bundle.lib_dirs])


class Renaming:
    """Gives `libraries` private names. `identity` names a file's bytes."""

    def __init__(
        self,
        bundle: Originals,
        libraries: Iterable[str],
        identity: Callable[[str], str] = digest_file,
        can_open: Callable[[str, str], bool] = lambda caller, path: True,
    ) -> None:
        self._bundle, self._identity, self._can_open = bundle, cache(identity), can_open
        self._libraries = {
            shared.path: shared
            for shared in map(bundle.read, sorted(libraries))
            if shared and not (shared.is_program or is_process_wide(shared.soname))
        }
        self._closure = cache(lambda path: {*bundle.closure([path])})
        self.names: dict[str, str] = {}

    def apply(
        self, files: Iterable[OriginalObject], variables: Mapping[str, Mapping[str, str]] = {}
    ) -> None:
        """Changes the libraries, and those of `files` that use them.

        `variables` has, by a file's path, the private names of those that it may read.
        """
        bundle, machine = self._bundle, host_machine()
        users = []
        for shared in files:
            looks_here = self._libraries and any(map(bundle.holds, shared.run_paths))
            if shared.path in self._libraries or bundle.needs(shared.path) or looks_here:
                users.append(shared)
            else:
                shared.apply(Changes())  # it may have another entry's
        plain = [shared for shared in users if not is_process_wide(shared.soname)]
        sharing = share_statics({item.path: item.statics() for item in plain}, self._closure)
        opened = {shared.path: self._opened_by(shared) for shared in plain}
        helpers: dict[str, list[str]] = {shared.path: [] for shared in users}
        for paths, values in sharing.held.items():
            name = _private("statics", [sorted(map(self._identity, paths)), sorted(values)])
            self._write(name, variables_library(machine, name, values))
            for path in paths:
                helpers[path].append(name)

        @cache
        def state(path: str) -> str:
            """All that decides the file's new bytes, but for the names of what it needs."""
            siblings = {name: self._identity(file) for name, file in opened.get(path, {}).items()}
            shares = helpers.get(path), sharing.imported.get(path), sharing.weakened.get(path)
            return digest_key([self._identity(path), siblings, shares])

        for path, shared in self._libraries.items():
            # A wheel cannot hold links, so it has a copy of a library under each of its names.
            named = bundle.real_path(os.path.join(os.path.dirname(path), shared.soname))
            is_copy = named != path and named in self._libraries and filecmp.cmp(path, named, False)
            main = named if is_copy else path
            stamp = [state(main), sorted(map(state, self._closure(main)))]
            self.names[path] = _private(os.path.basename(shared.soname or path), stamp)
            self._link(os.path.dirname(path), main, self.names[path])
        for shared in users:
            path, needs = shared.path, bundle.needs(shared.path)
            names = {old: self._name_via(file) for old, file in needs.items()}
            names |= {shared.soname: self.names.get(path, "")} if shared.soname else {}
            imported = dict(sharing.imported.get(path, {}))
            folders: list[str] = []
            if siblings := opened.get(path):
                table = {name: self._name_via(file) for name, file in siblings.items()}
                name = _private("dlopen", table)
                self._write(name, dlopen_library(machine, name, table))
                flags = {DLOPEN_FLAGS: bytes(DLOPEN_FLAGS_SIZE)}
                self._write(DLOPEN_FLAGS, variables_library(machine, DLOPEN_FLAGS, flags))
                helpers[path].append(name)
                imported |= dict.fromkeys(shared.uses(["dlopen"]), name)
                folders += map(os.path.dirname, siblings.values())
            if path in variables:
                name = _private("getenv", variables[path])
                self._write(name, getenv_library(machine, name, variables[path]))
                helpers[path].append(name)
                imported |= dict.fromkeys(shared.uses(["getenv"]), name)
            if path in opened and (numbers := shared.uses(ENVIRON_NAMES)):
                self._write(LIVE_ENVIRON, environ_library(machine))
                helpers[path].append(LIVE_ENVIRON)
                imported |= dict.fromkeys(numbers, LIVE_ENVIRON)
            folders += [self._home] if helpers[path] else []
            changes = Changes(
                {old: new for old, new in names.items() if new},
                tuple(helpers[path]),
                _run_paths_to(folders, shared),
                imported,
                tuple(sharing.weakened.get(path, ())),
            )
            shared.apply(changes)

    def _opened_by(self, shared: OriginalObject) -> dict[str, str]:
        """The path of each library that it could ask dlopen for, by the name to ask."""
        found: dict[str, str] = {}
        for folder in _searched_by(shared, self._bundle) if shared.uses(["dlopen"]) else ():
            for name in (name for name in list_folder(folder) if PRIVATE_MARK not in name):
                real = self._bundle.real_path(path := f"{folder}/{name}")
                is_ours = real in self._libraries and name not in self._bundle.foreign
                if is_ours and self._can_open(shared.path, real):
                    found.setdefault(name, path)
        return found

    def _name_via(self, path: str) -> str:
        """The private name of the library that `path` leads to, if any. It then lies there too."""
        if (real := self._bundle.real_path(path)) in self.names:
            self._link(os.path.dirname(path), real, self.names[real])
        return self.names.get(real, "")

    def _link(self, folder: str, path: str, name: str) -> None:
        if not os.path.lexists(link := os.path.join(folder, name)):
            os.symlink(os.path.relpath(path, self._bundle.real_path(folder)), link)

    @property
    def _home(self) -> str:
        return next(iter(self._bundle.lib_dirs), self._bundle.root)

    def _write(self, name: str, content: bytes) -> None:
        """In every folder of libraries, since $ORIGIN is that of the link that led to a file."""
        for folder in unique([self._home, *self._bundle.lib_dirs]):
            with open(os.path.join(folder, name), "wb") as file:
                file.write(content)


def _run_paths_to(folders: Iterable[str], shared: OriginalObject) -> tuple[str, ...]:
    lacking = (folder for folder in unique(folders) if folder not in shared.run_paths)
    return tuple(f"$ORIGIN/{os.path.relpath(f, os.path.dirname(shared.path))}" for f in lacking)


def _private(name: str, stamp: Mapping[str, str] | Sequence[object]) -> str:
    """The loader names it when the file is gone, so it says who made it."""
    return f"{name}{PRIVATE_MARK}extdeps-{digest_key(stamp)[:12]}"

"""Working out the changes that give some libraries private names, and making them."""

import filecmp
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache

from extdeps.build.flags import unique
from extdeps.hook.isolation import DLOPEN_FLAGS, DLOPEN_FLAGS_SIZE, LIVE_ENVIRON, PRIVATE_MARK
from extdeps.installing.bundle import Bundle
from extdeps.installing.statics import share_statics
from extdeps.platform.elf_editing import Changes, OriginalObject
from extdeps.platform.elf_writing import (
    dlopen_library,
    environ_library,
    getenv_library,
    variables_library,
)
from extdeps.platform.environ import ENVIRON_NAMES
from extdeps.platform.loader import is_process_wide
from extdeps.platform.machine import host_machine
from extdeps.store.digests import digest_file, digest_key
from extdeps.store.files import list_folder

Originals = Bundle[OriginalObject]


def searched_by(shared: OriginalObject, bundle: Originals) -> list[str]:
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
        bundle, users = self._bundle, []
        for shared in files:
            looks_here = self._libraries and any(map(bundle.holds, shared.run_paths))
            if shared.path in self._libraries or bundle.needs(shared.path) or looks_here:
                users.append(shared)
            else:
                shared.apply(Changes())  # it may have another entry's
        plain = [shared for shared in users if not is_process_wide(shared.soname)]
        changes = dict.fromkeys((shared.path for shared in users), Changes())
        changes |= self._sharing_statics(plain)
        opened = {shared.path: self._opened_by(shared) for shared in plain}
        self._choose_names(changes, opened)
        for shared in plain:
            path = shared.path
            for symbols, helper in self._helpers(shared, opened[path], variables.get(path, {})):
                changes[path] = changes[path]._replace(
                    more_needed=(*changes[path].more_needed, helper),
                    imported={**changes[path].imported, **dict.fromkeys(symbols, helper)},
                )
        for shared in users:
            shared.apply(
                self._with_names(shared, changes[shared.path], opened.get(shared.path, {}))
            )

    def _sharing_statics(self, users: Sequence[OriginalObject]) -> dict[str, Changes]:
        sharing = share_statics({shared.path: shared.statics() for shared in users}, self._closure)
        holders: dict[str, list[str]] = {shared.path: [] for shared in users}
        for paths, values in sharing.held.items():
            name = _private("statics", [sorted(map(self._identity, paths)), sorted(values)])
            self._write(name, variables_library(host_machine(), name, values))
            for path in paths:
                holders[path].append(name)
        return {
            path: Changes({}, tuple(names), (), sharing.imported[path], (*sharing.weakened[path],))
            for path, names in holders.items()
        }

    def _choose_names(
        self, changes: Mapping[str, Changes], opened: Mapping[str, Mapping[str, str]]
    ) -> None:
        @cache
        def state(path: str) -> str:
            """All that decides the file's new bytes, but for the names of what it needs."""
            siblings = {name: self._identity(file) for name, file in opened.get(path, {}).items()}
            return digest_key([self._identity(path), siblings, changes.get(path)])

        for path, shared in self._libraries.items():
            # A wheel cannot hold links, so it has a copy of a library under each of its names.
            named = self._bundle.real_path(os.path.join(os.path.dirname(path), shared.soname))
            is_copy = named != path and named in self._libraries and filecmp.cmp(path, named, False)
            main = named if is_copy else path
            stamp = [state(main), sorted(map(state, self._closure(main)))]
            self.names[path] = _private(os.path.basename(shared.soname or path), stamp)
            self._link(os.path.dirname(path), main, self.names[path])

    def _helpers(
        self, shared: OriginalObject, siblings: Mapping[str, str], variables: Mapping[str, str]
    ) -> Iterator[tuple[list[int], str]]:
        """Writes the libraries that stand in for some of its symbols, and gives each with those."""
        machine = host_machine()
        if siblings:
            table = {name: self._name_via(file) for name, file in siblings.items()}
            self._write(name := _private("dlopen", table), dlopen_library(machine, name, table))
            flags = {DLOPEN_FLAGS: bytes(DLOPEN_FLAGS_SIZE)}
            self._write(DLOPEN_FLAGS, variables_library(machine, DLOPEN_FLAGS, flags))
            yield shared.uses(["dlopen"]), name
        if variables:
            name = _private("getenv", variables)
            self._write(name, getenv_library(machine, name, variables))
            yield shared.uses(["getenv"]), name
        if symbols := shared.uses(ENVIRON_NAMES):
            self._write(LIVE_ENVIRON, environ_library(machine))
            yield symbols, LIVE_ENVIRON

    def _with_names(
        self, shared: OriginalObject, changes: Changes, siblings: Mapping[str, str]
    ) -> Changes:
        """With the private names, and the run paths that lead to them."""
        names = {old: self._name_via(path) for old, path in self._bundle.needs(shared.path).items()}
        names |= {shared.soname: self.names.get(shared.path, "")} if shared.soname else {}
        needs = (path for old, path in self._bundle.needs(shared.path).items() if names[old])
        folders = [os.path.dirname(path) for path in (*needs, *siblings.values())]
        folders += [self._home] if changes.more_needed else []
        return changes._replace(
            names={old: new for old, new in names.items() if new},
            more_run_paths=_run_paths_to(folders, shared),
        )

    def _opened_by(self, shared: OriginalObject) -> dict[str, str]:
        """The path of each library that it could ask dlopen for, by the name to ask."""
        found: dict[str, str] = {}
        for folder in searched_by(shared, self._bundle) if shared.uses(["dlopen"]) else ():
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

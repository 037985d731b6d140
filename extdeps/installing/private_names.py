"""Private SONAMEs, so that a library gets the copies that it came with in any process.

A process holds one library of each SONAME, and Python has often loaded the system's libstdc++,
libssl or libz already. A private name is as long as the real one, so a file is changed in place.
It is made from the file and all that the file needs, so equal libraries of two entries are one,
unless they look for files in their own prefix.
"""

import base64
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache

from extdeps.errors import LoadError
from extdeps.forks import cached_property
from extdeps.platform.elf import PRIVATE_MARK, SharedObject, read_object
from extdeps.platform.loader import is_process_wide, system_copy
from extdeps.recipe.schema import Archive
from extdeps.store.digests import digest_file, digest_text
from extdeps.store.files import (
    files_under,
    is_inside,
    list_folder,
    open_to_change,
)
from extdeps.store.receipt import Receipt

_SEARCH = ("dlopen", "dlmopen", "dladdr", "dladdr1")
"""With these, a library finds files beside itself though it holds no path."""


class Bundle:
    """The shared libraries in a folder, and which of them each one needs."""

    def __init__(
        self,
        root: str,
        lib_dirs: Sequence[str],
        foreign: Collection[str],
        real_names: Mapping[str, str] = {},
    ) -> None:
        """`foreign` are the SONAMEs that other entries provide."""
        self.root, self.lib_dirs = root, lib_dirs
        self._foreign, self._real_names = foreign, real_names
        self._objects: dict[str, SharedObject | None] = {}
        self._needs: dict[str, dict[str, str]] = {}

    @cached_property
    def _real_root(self) -> str:
        return os.path.realpath(self.root)

    def read(self, path: str) -> SharedObject | None:
        if path not in self._objects:
            self._objects[path] = read_object(path)
        return self._objects[path]

    def real_name(self, name: str) -> str:
        return self._real_names.get(name, name)

    def needs(self, path: str) -> dict[str, str]:
        """By the name that the file has for it, each bundled library that it needs."""
        if path not in self._needs and (shared := self.read(path)):
            folders = [*shared.run_paths, *self.lib_dirs]
            found = {name: self._find(self.real_name(name), folders) for name in shared.needed}
            self._needs[path] = {name: file for name, file in found.items() if file}
        return self._needs.get(path, {})

    def _find(self, name: str, folders: Sequence[str]) -> str:
        if name in self._foreign or is_process_wide(name) or "/" in name:
            return ""
        paths = (os.path.join(folder, name) for folder in folders if os.path.isabs(folder))
        path = next(filter(os.path.isfile, paths), "")
        is_ours = path and is_inside(real := os.path.realpath(path), self._real_root)
        return path if is_ours and real != system_copy(name) else ""

    def closure(self, paths: Iterable[str]) -> list[str]:
        """The real files, and those of all that they need."""
        files = list(dict.fromkeys(map(os.path.realpath, paths)))
        for file in files:
            files += sorted({*map(os.path.realpath, self.needs(file).values())} - {*files})
        return files

    def out_of_reach(self, paths: Iterable[str]) -> list[str]:
        """What these need, and no run path leads the loader to."""
        return [
            os.path.realpath(path)
            for file in self.closure(paths)
            if (shared := self.read(file))
            for path in self.needs(file).values()
            if os.path.dirname(path) not in shared.run_paths
        ]


def give_private_names(
    bundle: Bundle,
    own: Sequence[str],
    renames_all: bool,
    archives: Sequence[Archive],
    receipt: Receipt,
    entry_name: str,
) -> Receipt:
    """Renames every library of a download, or else only those that its `own` ones need."""
    root = bundle.root
    if renames_all:
        names = ((folder, name) for folder in bundle.lib_dirs for name in list_folder(folder))
        libraries = {*bundle.closure([*own, *(f"{a}/{b}" for a, b in names if ".so" in b)])}
    else:
        libraries = {*bundle.closure(own)} - {*own}
    if not libraries:
        return receipt._replace(real_names={})
    packaged = {
        f"{root}/{name}": f"{digest}/{name}"
        for digest, names in receipt.packages.items()
        for name in names
    }
    # One that looks for plugins or data in its prefix must not stand in for another prefix's.
    prefixed = {f"{root}/{name}" for name in (receipt.prefixed.files if receipt.prefixed else ())}
    is_conda = any(archive.subdir for archive in archives)
    objects = filter(None, map(bundle.read, libraries if is_conda else ()))
    tied = {
        shared.path for shared in objects if shared.path in prefixed or shared.calls_any(_SEARCH)
    }
    for path in tied:  # the loader also takes two hard links for one library
        open_to_change(path).close()

    @cache
    def identity(path: str) -> str:
        return (packaged.get(path) or digest_file(path)) + (entry_name if path in tied else "")

    users = (path for path in files_under(root) if not os.path.islink(path))
    real_names = make_private(bundle, users, libraries, identity)
    return receipt._replace(real_names=real_names, is_isolated=bool(real_names))


def make_private(
    bundle: Bundle, users: Iterable[str], libraries: Collection[str], identity: Callable[[str], str]
) -> dict[str, str]:
    """Renames `libraries`, in themselves and in all `users`. `identity` names a file's bytes.

    Returns the real name for each private one.
    """
    stamps = {
        path: " ".join([identity(path), *sorted(map(identity, bundle.closure([path])))])
        for path in libraries
        if (shared := bundle.read(path)) and not is_process_wide(shared.soname)
    }
    real_names, links, edits = {}, {}, {}
    for shared in filter(None, map(bundle.read, users)):
        path = shared.path
        homes = dict(bundle.needs(path))
        homes |= {shared.soname: path} if shared.soname else {}
        names = {old: bundle.real_name(old) for old in (*shared.needed, shared.soname)}
        for old, home in homes.items():
            if stamp := stamps.get(target := os.path.realpath(home)):
                new = _private_name(names[old], stamp)
                real_names[new], names[old] = names[old], new
                links[os.path.join(os.path.dirname(home), new)] = target
                # A link in another folder may be how the loader knows it.
                links[os.path.join(os.path.dirname(target), new)] = target
        try:
            edits[path] = shared.renaming({old: new for old, new in names.items() if old != new})
        except ValueError as error:
            raise LoadError(str(error), "Use another build of that library.") from None
        edits[path] += shared.weakening() if path in stamps else []
    for path, changes in edits.items():
        if changes:
            with open_to_change(path) as file:
                for offset, data in changes:
                    os.pwrite(file.fileno(), data, offset)
    for link, target in links.items():
        if not os.path.lexists(link):
            os.symlink(os.path.relpath(target, os.path.dirname(link)), link)
    return real_names


def _private_name(name: str, stamp: str) -> str:
    length = len(os.fsencode(name))
    code = base64.b64encode(bytes.fromhex(digest_text(f"{name} {stamp}")), b"xy").decode()
    stem = name.removeprefix("lib").partition(".so")[0].encode("ascii", "ignore").decode()
    return f"{stem[: max(length - 8, 1)]}{PRIVATE_MARK}{code * 5}".replace("=", "z")[:length]

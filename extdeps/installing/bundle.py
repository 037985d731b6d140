"""The shared libraries in a folder, and which of them each one needs."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import Generic, TypeVar

from extdeps.platform.elf import SharedObject
from extdeps.platform.loader import is_process_wide, system_copy
from extdeps.store.files import is_inside

Shared = TypeVar("Shared", bound=SharedObject)


class Bundle(Generic[Shared]):
    def __init__(
        self,
        root: str,
        lib_dirs: Sequence[str],
        foreign: Collection[str],
        read: Callable[[str], Shared | None],
    ) -> None:
        """`foreign` are the SONAMEs that other entries provide."""
        self.root, self.lib_dirs, self.foreign = root, lib_dirs, foreign
        self.read: Callable[[str], Shared | None] = cache(read)
        self.real_path: Callable[[str], str] = cache(os.path.realpath)
        self._needs: dict[str, dict[str, str]] = {}

    def holds(self, path: str) -> bool:
        return os.path.isabs(path) and is_inside(self.real_path(path), self.real_path(self.root))

    def needs(self, path: str) -> dict[str, str]:
        """By the name that the file has for it, each bundled library that it needs."""
        if path not in self._needs and (shared := self.read(path)):
            folders = [*shared.run_paths, *self.lib_dirs]
            found = {name: self.find(name, folders) for name in shared.needed}
            self._needs[path] = {name: file for name, file in found.items() if file}
        return self._needs.get(path, {})

    def find(self, name: str, folders: Sequence[str]) -> str:
        if name in self.foreign or is_process_wide(name) or "/" in name:
            return ""
        paths = (os.path.join(folder, name) for folder in folders if os.path.isabs(folder))
        path = next(filter(os.path.isfile, paths), "")
        return path if self.holds(path) and self.real_path(path) != system_copy(name) else ""

    def closure(self, paths: Iterable[str]) -> list[str]:
        """The real files, and those of all that they need."""
        files = list(dict.fromkeys(map(self.real_path, paths)))
        for file in files:
            files += sorted({*map(self.real_path, self.needs(file).values())} - {*files})
        return files

    def out_of_reach(self, paths: Iterable[str]) -> list[str]:
        """What these need, and no run path leads the loader to."""
        return [
            self.real_path(path)
            for file in self.closure(paths)
            if (shared := self.read(file))
            for path in self.needs(file).values()
            if os.path.dirname(path) not in shared.run_paths
        ]

"""A library's receipt, and the links under which the linker and the loader look for its files."""

import os
import shutil
from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter

from extdeps.build.flags import unique
from extdeps.errors import LoadError
from extdeps.facts import stamp_of
from extdeps.installing.bundle import Bundle
from extdeps.installing.guessing import Guess
from extdeps.installing.own_headers import write_own_headers
from extdeps.installing.private_names import originals
from extdeps.installing.renaming import Originals, Renaming
from extdeps.loading.library import Library, with_needs
from extdeps.platform.elf import SharedObject, read_object
from extdeps.platform.loader import OPENMP, is_process_wide, system_copy
from extdeps.recipe.schema import Recipe
from extdeps.recipe.variants import Platform
from extdeps.resolving.found import FoundLibrary
from extdeps.store.files import is_inside
from extdeps.store.layout import Store
from extdeps.store.receipt import EMPTY_RECEIPT, LINKS, OWN_HEADERS, Receipt, SharedFile


class EntryLayout:
    """Works in a staging `folder`. A found copy's own files are never touched."""

    def __init__(
        self,
        store: Store,
        folder: str,
        recipe: Recipe,
        platform: Platform,
        needs: Sequence[Library],
    ) -> None:
        self._folder, self._recipe, self._platform = folder, recipe, platform
        self._store, self._prefixes = store.root, store.prefixes
        self._foreign = {
            file.soname for need in with_needs(needs) for file in need.receipt.libraries
        }

    def checked(self, found: FoundLibrary) -> list[str]:
        """Its shared libraries. Raises if one is not for this machine."""
        return [_inspect(path, self._platform.arch).path for path in found.libraries.values()]

    def originals(self, found: FoundLibrary) -> Originals:
        return originals(found.place.root, found.place.lib_dirs, self._foreign)

    def _bundle(self, root: str, lib_dirs: Sequence[str]) -> Bundle[SharedObject]:
        return Bundle(root, lib_dirs, self._foreign, read_object)

    def of_download(self, found: FoundLibrary, tree: Receipt, guess: Guess) -> Receipt:
        """`tree` tells of the files that were unpacked."""
        root = found.place.root
        receipt = self._receipt(found, found, self._bundle(root, found.place.lib_dirs), tree)
        more = [self._portable(os.path.join(root, folder)) for folder in guess.lib_dirs]
        return receipt._replace(
            link_dirs=tuple(unique([*receipt.link_dirs, *more])),
            lib_dirs=tuple(unique([*receipt.lib_dirs, *more])),
            main_library=guess.main_library or receipt.main_library,
        )

    def of_found(self, found: FoundLibrary) -> Receipt:
        homes = unique(os.path.dirname(path) for path in found.libraries.values())
        bundle = self._bundle(os.path.commonpath(homes) if homes else "/", homes)
        files = bundle.closure(found.libraries.values())
        if not any(system_copy(name) for file in files for name in bundle.needs(file)):
            return self._receipt(found, found, bundle, EMPTY_RECEIPT)
        if found.serves_this_python:
            receipt = self._receipt(found, found, bundle, EMPTY_RECEIPT)
            # The linker would take the system's copies of what they came with.
            return receipt._replace(link_dirs=(*receipt.link_dirs, *map(self._portable, homes)))
        links = os.path.join(self._folder, LINKS)
        copies = self._copy_into(links, files, bundle)
        private = found._replace(libraries={k: copies[v] for k, v in found.libraries.items()})
        bundled = {*copies.values()} - {*private.libraries.values()}
        copied = originals(links, [links], self._foreign)
        renaming = Renaming(copied, map(os.path.realpath, bundled))
        renaming.apply(filter(None, map(copied.read, map(os.path.realpath, copies.values()))))
        tree = EMPTY_RECEIPT._replace(is_isolated=bool(renaming.names))
        return self._receipt(private, found, self._bundle(links, [links]), tree)

    def _copy_into(
        self, links: str, files: Collection[str], bundle: Bundle[SharedObject]
    ) -> dict[str, str]:
        os.makedirs(links)
        copies = {
            file: shutil.copyfile(file, f"{links}/{os.path.basename(file)}") for file in files
        }
        for shared in filter(None, map(bundle.read, files)):
            file = shared.path
            for name, path in bundle.needs(file).items():
                _add_link(f"{links}/{name}", copies[os.path.realpath(path)], is_relative=True)
            for name in filter(is_process_wide, shared.needed):
                beside = os.path.join(os.path.dirname(file), name)
                if os.path.exists(beside):
                    _add_link(f"{links}/{name}", beside, is_relative=False)
        return copies

    def _portable(self, path: str) -> str:
        # Staging is as deep as an entry, so this also holds for a copy inside another entry.
        return os.path.relpath(path, self._folder) if is_inside(path, self._store) else path

    def _receipt(
        self,
        found: FoundLibrary,
        original: FoundLibrary,
        bundle: Bundle[SharedObject],
        tree: Receipt,
    ) -> Receipt:
        provides, portable = self._recipe.provides, self._portable
        paths = unique([*found.libraries.values(), *bundle.out_of_reach(found.libraries.values())])
        beside = (os.path.join(os.path.dirname(path), OPENMP) for path in paths)
        if not system_copy(OPENMP):
            paths = unique([*map(os.path.realpath, filter(os.path.exists, beside)), *paths])
        objects = {path: _inspect(path, self._platform.arch) for path in paths}
        files, link_dirs, lib_dirs = [], [], []
        for path in _load_order(objects, bundle):
            own = [name for name, file in found.libraries.items() if file == path]
            home, is_ours = os.path.dirname(path), is_inside(path, self._folder)
            soname = objects[path].soname or (f"lib{own[0]}.so" if own else os.path.basename(path))
            aliases = [*(f"lib{name}.so" for name in own), os.path.basename(soname)]
            is_in_prefix = is_inside(path, self._prefixes)
            has_aliases = is_in_prefix and all(os.path.exists(f"{home}/{name}") for name in aliases)
            links = home if is_ours or has_aliases else os.path.join(self._folder, LINKS)
            for alias in aliases:
                _add_link(os.path.join(links, alias), path, is_relative=is_ours or is_in_prefix)
            link_dirs += [links, home] if is_in_prefix else [links]
            # A run path cannot name a folder that holds these, and the links are named by $ORIGIN.
            is_nameable = not {":", "$"}.intersection(portable(home))
            is_complete = os.path.exists(os.path.join(home, soname))
            lib_dirs.append(home if is_nameable and is_complete else links)
            size = os.path.getsize(path)
            files += [
                SharedFile(name, portable(path), soname, size, name in provides.libraries)
                for name in own or [""]
            ]
        link_dirs += map(os.path.dirname, found.static_libraries)
        static = tuple(f"-l:lib{name}.a" for name in provides.static_libraries)
        headers = os.path.join(self._folder, OWN_HEADERS)
        write_own_headers(headers, self._store, self._recipe, found.include_dirs)
        return tree._replace(
            name=self._recipe.name,
            version=found.version,
            origin=found.place.origin,
            root=portable(found.place.root),
            include_dirs=tuple(map(portable, found.include_dirs)),
            link_dirs=tuple(map(portable, unique(link_dirs))),
            lib_dirs=tuple(map(portable, unique(lib_dirs))),
            headers=tuple(map(portable, (*found.headers, *found.static_libraries))),
            libraries=tuple(files),
            main_library=next(iter(provides.libraries), ""),
            programs=tuple(map(portable, found.programs)),
            cflags=provides.cflags,
            ldflags=(*static, *provides.ldflags),
            cuda=self._platform.cuda,
            stamps={path: stamp_of(path) for path in original.files if portable(path) == path},
        )


def _inspect(path: str, machine: str) -> SharedObject:
    try:
        return SharedObject(path, machine)
    except ValueError as error:
        raise LoadError(str(error), "Replace that copy, or use another.") from None


def _load_order(objects: dict[str, SharedObject], bundle: Bundle[SharedObject]) -> list[str]:
    by_soname = {shared.soname: path for path, shared in objects.items()}
    needs = {
        path: [by_soname[soname] for soname in shared.needed if soname in by_soname]
        + [other for other in bundle.closure([path])[1:] if other in objects]
        for path, shared in objects.items()
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError:
        return list(objects)


def _add_link(path: str, target: str, is_relative: bool) -> None:
    if not os.path.lexists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(os.path.relpath(target, os.path.dirname(path)) if is_relative else target, path)

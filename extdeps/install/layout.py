"""From a library's files to its receipt, with the names that the linker and the loader look for."""

import os
import shutil
import sys
from collections.abc import Collection, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter

from extdeps.build.flags import unique
from extdeps.errors import LoadError
from extdeps.install.own_headers import write_own_headers
from extdeps.install.private_names import Bundle, make_private
from extdeps.install.unpacking import UnpackedVariant
from extdeps.load.library import Library, with_needs
from extdeps.platform.elf import SharedObject
from extdeps.platform.loader import OPENMP, is_process_wide, system_copy
from extdeps.platform.proc import mapped_files
from extdeps.recipe.schema import Recipe
from extdeps.recipe.variants import Platform
from extdeps.resolve.found import FoundLibrary
from extdeps.store.digests import digest_file, stamp_of
from extdeps.store.files import files_under, is_inside, list_folder
from extdeps.store.receipt import LINKS, OWN_HEADERS, TREE, Receipt, SharedFile


class Layout:
    """Works in a staging `folder`. A found copy's own files are never touched."""

    def __init__(
        self, folder: str, recipe: Recipe, platform: Platform, needs: Sequence[Library]
    ) -> None:
        self._folder, self._recipe, self._platform = folder, recipe, platform
        self._store = os.path.dirname(os.path.dirname(folder))
        self._foreign = {file.soname for one in with_needs(needs) for file in one.receipt.libraries}

    def of_download(self, copy: FoundLibrary, unpacked: UnpackedVariant) -> Receipt:
        """Of packages, every library gets a private name; otherwise, only those that it needs."""
        root, lib_dirs = os.path.join(self._folder, TREE), copy.place.lib_dirs
        for path in copy.libraries.values():
            _inspect(path, self._platform.arch)
        bundle = Bundle(root, lib_dirs, self._foreign, unpacked.real_names)
        own = list(copy.libraries.values())
        if self._recipe.is_generated or any(archive.subdir for archive in unpacked.files):
            names = ((folder, name) for folder in lib_dirs for name in list_folder(folder))
            libraries = {*bundle.closure([*own, *(f"{a}/{b}" for a, b in names if ".so" in b)])}
        else:
            libraries = {*bundle.closure(own)} - {*own}
        if libraries:
            packages = {
                f"{root}/{name}": f"{archive.digest}/{name}"
                for archive, names in unpacked.files.items()
                for name in names
            }
            users = (path for path in files_under(root) if not os.path.islink(path))
            identity = cache(lambda path: packages.get(path) or digest_file(path))
            make_private(bundle, users, libraries, identity, self._folder)
        return self._receipt(copy, copy, Bundle(root, lib_dirs, self._foreign))

    def of_found(self, found: FoundLibrary) -> Receipt:
        homes = unique(os.path.dirname(path) for path in found.libraries.values())
        bundle = Bundle(os.path.commonpath(homes) if homes else "/", homes, self._foreign)
        files = bundle.closure(found.libraries.values())
        if not any(system_copy(name) for file in files for name in bundle.needs(file)):
            return self._receipt(found, found, bundle)
        # These serve this Python as they are, and a framework may share them.
        place = found.place
        is_in_use = place.origin == "python" or place.root == os.path.realpath(sys.prefix)
        if is_in_use or {*files} & {*mapped_files()}:
            receipt = self._receipt(found, found, bundle)
            # The linker would take the system's copies of what they came with.
            return receipt._replace(link_dirs=(*receipt.link_dirs, *map(self._portable, homes)))
        links = os.path.join(self._folder, LINKS)
        copies = self._copy_into(links, files, bundle)
        private = found._replace(libraries={k: copies[v] for k, v in found.libraries.items()})
        bundled = {*copies.values()} - {*private.libraries.values()}
        copied = Bundle(links, [links], self._foreign)
        make_private(copied, copies.values(), bundled, cache(digest_file), self._folder)
        return self._receipt(private, found, Bundle(links, [links], self._foreign))

    def _copy_into(self, links: str, files: Collection[str], bundle: Bundle) -> dict[str, str]:
        os.makedirs(links)
        copies = {
            file: shutil.copyfile(file, f"{links}/{os.path.basename(file)}") for file in files
        }
        for file, shared in ((file, one) for file in files if (one := bundle.read(file))):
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

    def _receipt(self, copy: FoundLibrary, original: FoundLibrary, bundle: Bundle) -> Receipt:
        provides, portable = self._recipe.provides, self._portable
        paths = unique([*copy.libraries.values(), *bundle.out_of_reach(copy.libraries.values())])
        beside = (os.path.join(os.path.dirname(path), OPENMP) for path in paths)
        if not system_copy(OPENMP):
            paths = unique([*map(os.path.realpath, filter(os.path.exists, beside)), *paths])
        objects = {path: _inspect(path, self._platform.arch) for path in paths}
        files, link_dirs, lib_dirs = [], [], []
        for path in _load_order(objects, bundle):
            own = [name for name, file in copy.libraries.items() if file == path]
            home, is_ours = os.path.dirname(path), is_inside(path, self._folder)
            soname = objects[path].soname or (f"lib{own[0]}.so" if own else os.path.basename(path))
            links = home if is_ours else os.path.join(self._folder, LINKS)
            for alias in (*(f"lib{name}.so" for name in own), os.path.basename(soname)):
                _add_link(os.path.join(links, alias), path, is_relative=is_ours)
            link_dirs.append(links)
            # A run path cannot name a folder that holds these, and the links are named by $ORIGIN.
            is_nameable = not {":", "$"}.intersection(portable(home))
            is_complete = os.path.exists(os.path.join(home, soname))
            lib_dirs.append(home if is_nameable and is_complete else links)
            size = os.path.getsize(path)
            files += [
                SharedFile(name, portable(path), soname, size, name in provides.libraries)
                for name in own or [""]
            ]
        link_dirs += map(os.path.dirname, copy.static_libraries)
        static = tuple(f"-l:lib{name}.a" for name in provides.static_libraries)
        headers = os.path.join(self._folder, OWN_HEADERS)
        write_own_headers(headers, self._store, self._recipe, copy.include_dirs)
        return Receipt(
            name=self._recipe.name,
            version=copy.version,
            origin=copy.place.origin,
            root=portable(copy.place.root),
            include_dirs=tuple(map(portable, copy.include_dirs)),
            link_dirs=tuple(map(portable, unique(link_dirs))),
            lib_dirs=tuple(map(portable, unique(lib_dirs))),
            headers=tuple(map(portable, (*copy.headers, *copy.static_libraries))),
            libraries=tuple(files),
            main_library=next(iter(provides.libraries), ""),
            programs=tuple(map(portable, copy.programs)),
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


def _load_order(objects: dict[str, SharedObject], bundle: Bundle) -> list[str]:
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
        os.symlink(os.path.basename(target) if is_relative else target, path)

"""Making a copy ready to link against, and describing it for its receipt."""

import os
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from extdeps.errors import LoadError
from extdeps.library.copies import Copy
from extdeps.library.receipt import Receipt, SharedFile
from extdeps.recipe.schema import Recipe
from extdeps.recipe.variants import Platform
from extdeps.store.digests import stamp_of
from extdeps.store.files import is_inside
from extdeps.toolchain.flags import unique

if TYPE_CHECKING:
    from extdeps.toolchain.elf import SharedObject

_LINKS = "links"


def lay_out(folder: str, copy: Copy, recipe: Recipe, platform: Platform) -> Receipt:
    """Adds to the staging `folder` the names that the linker and the loader look for."""
    is_ours = is_inside(copy.place.root, folder)

    def portable(path: str) -> str:
        # Staging is as deep as an entry, so this also holds for a copy inside another entry.
        in_store = is_inside(path, os.path.dirname(os.path.dirname(folder)))
        return os.path.relpath(path, folder) if in_store else path

    objects = {name: _inspect(path, platform.arch) for name, path in copy.libraries.items()}
    files, link_dirs, lib_dirs = [], [], []
    for name in _load_order(objects):
        path, soname = copy.libraries[name], objects[name].soname or f"lib{name}.so"
        home = os.path.dirname(path)
        links = home if is_ours else os.path.join(folder, _LINKS)
        for alias in (f"lib{name}.so", os.path.basename(soname)):
            _add_link(os.path.join(links, alias), path, is_relative=is_ours)
        link_dirs.append(links)
        # A run path cannot name a folder that holds these, and the links are named by $ORIGIN.
        is_nameable = not {":", "$"}.intersection(portable(home))
        is_complete = os.path.exists(os.path.join(home, soname))
        lib_dirs.append(home if is_nameable and is_complete else links)
        is_linked = name in recipe.provides.libraries
        files.append(SharedFile(name, portable(path), soname, os.path.getsize(path), is_linked))

    return Receipt(
        name=recipe.name,
        version=copy.version,
        origin=copy.place.origin,
        root=portable(copy.place.root),
        include_dirs=tuple(map(portable, copy.include_dirs)),
        link_dirs=tuple(map(portable, unique(link_dirs))),
        lib_dirs=tuple(map(portable, unique(lib_dirs))),
        headers=tuple(map(portable, copy.headers)),
        libraries=tuple(files),
        main_library=next(iter(recipe.provides.libraries), ""),
        programs=tuple(map(portable, copy.programs)),
        cflags=recipe.provides.cflags,
        ldflags=recipe.provides.ldflags,
        cuda=platform.cuda,
        stamps={path: stamp_of(path) for path in copy.files if portable(path) == path},
    )


def _inspect(path: str, machine: str) -> "SharedObject":
    from extdeps.toolchain import elf

    try:
        return elf.inspect(path, machine)
    except ValueError as error:
        raise LoadError(str(error), "Replace that copy, or use another.") from None


def _load_order(objects: dict[str, "SharedObject"]) -> list[str]:
    by_soname = {shared.soname: name for name, shared in objects.items()}
    needs = {
        name: [by_soname[soname] for soname in shared.needed if soname in by_soname]
        for name, shared in objects.items()
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError:
        return list(objects)


def _add_link(path: str, target: str, is_relative: bool) -> None:
    if not os.path.lexists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(os.path.basename(target) if is_relative else target, path)

"""Private SONAMEs, so that a library gets the copies that it came with in any process.

A process holds one library of each SONAME, and Python has often loaded the system's libstdc++,
libssl or libz already. A private name starts with the real one, for which a library may look among
those that are loaded. It ends with a digest of the file and all that the file needs, so equal
libraries of two entries are one, unless they look for files in their own prefix.

Programs stay as they are, since each has a process to itself.
"""

import os
from collections.abc import Collection, Sequence
from functools import partial

from extdeps.build.flags import unique
from extdeps.installing.activation import with_variables
from extdeps.installing.bundle import Bundle
from extdeps.installing.renaming import Originals, Renaming, searched_by
from extdeps.platform.elf_editing import OriginalObject, read_original
from extdeps.platform.hard_links import open_to_change
from extdeps.platform.loader import is_process_wide
from extdeps.platform.machine import host_machine
from extdeps.recipe.schema import Archive
from extdeps.resolving.solutions import closure
from extdeps.store.digests import digest_file
from extdeps.store.files import files_under, list_folder
from extdeps.store.receipt import Receipt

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
        searched = (searched_by(shared, bundle) for shared in users if shared.uses(["dlopen"]))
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

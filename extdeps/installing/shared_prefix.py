"""The prefix that conda packages make when they are solved together, as they would in conda."""

import os
from collections.abc import Sequence
from contextlib import suppress

from extdeps import tasks
from extdeps.errors import StoreError
from extdeps.fetch.fetcher import Fetcher
from extdeps.installing.file_digests import changed_files, write_digests
from extdeps.installing.private_names import give_private_names, originals
from extdeps.installing.unpacking import unpack_archives
from extdeps.loading.library import Library
from extdeps.recipe.schema import Archive, Provides
from extdeps.resolving.found import prefix_place
from extdeps.resolving.solutions import Solution, closure
from extdeps.resolving.status import moved_entry
from extdeps.store.files import inodes
from extdeps.store.receipt import TREE, lease, read_receipt, write_receipt


def ensure_prefix(solution: Solution, fetcher: Fetcher, whole: set[str], force: bool) -> Library:
    """Makes it, unless the store has it undamaged. It is then added to those that are `whole`."""
    store, name = fetcher.store, solution.prefix
    for base in () if force else store.library_layers[1:]:
        lease(entry := os.path.join(base.prefixes, name))
        with suppress(StoreError, OSError):
            receipt = read_receipt(entry)
            if receipt and not (moved_entry(entry, receipt) or changed_files(entry)):
                return Library(entry, receipt)
    entry = os.path.join(store.prefixes, name)
    with tasks.thread_limit(name), store.lock(name, f"installing {solution.archive[0].package}"):
        lease(entry)
        present, receipt = inodes([entry]), read_receipt(entry)
        is_sound = receipt and (
            entry in whole or not (force or moved_entry(entry, receipt) or changed_files(entry))
        )
        if not (receipt and is_sound):
            packages = _needs_first(solution.all_packages)
            with store.staging() as folder:
                root = os.path.join(folder, TREE)
                receipt = unpack_archives(packages, folder, f"{entry}/{TREE}", fetcher, not force)
                lib_dirs = prefix_place("download", root, Provides(), fetcher.machine).lib_dirs
                bundle = originals(root, lib_dirs)
                receipt = give_private_names(bundle, [], True, packages, receipt, name)
                write_digests(folder)
                write_receipt(folder, receipt)
                lease(folder)
                store.publish(folder, entry, present, keep_old=True)
            lease(entry)
        whole.add(entry)
    return Library(entry, receipt)


def _needs_first(packages: Sequence[Archive]) -> list[Archive]:
    """Where two have the same file, a package wins over those that it needs."""
    closures = {item.package_name: closure([item.package_name], packages) for item in packages}

    def place(package: Archive) -> tuple[int, bool, str]:
        name = package.package_name
        # libsqlite was split from sqlite, so an sqlite that does not need it is from before that.
        whole = closures.get(name.removeprefix("lib"), (package,))
        is_later = package not in whole
        return max(len(closures[name]), len(whole) if is_later else 0), is_later, name

    return sorted(packages, key=place)

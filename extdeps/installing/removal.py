"""Listing and removing the libraries in the store."""

import os
from collections import defaultdict

from extdeps import events
from extdeps.build.cache import read_manifest
from extdeps.errors import StoreError
from extdeps.platform import leases, locks
from extdeps.recipe.names import file_name_of
from extdeps.recipe.spec import Spec
from extdeps.store.environments import synced_environments
from extdeps.store.files import list_folder
from extdeps.store.layout import Store
from extdeps.store.receipt import (
    RECEIPT_FILE,
    Receipt,
    files_entry,
    installed_entries,
    read_receipt,
)
from extdeps.store.users import exports_in, other_users, used_by_export


def entries_of(
    store: Store, name: str, spec: Spec, with_bases: bool = False
) -> dict[str, Receipt | None]:
    """Every installed copy of a library that the SPEC admits, damaged ones too."""
    return {
        entry: receipt
        for entry, receipt in installed_entries(store, with_bases).items()
        for found_name, version in [name_and_version(entry, receipt)]
        if found_name == (name if receipt else file_name_of(name))
        and spec.admits(version, (receipt and receipt.build) or None)
    }


def name_and_version(entry: str, receipt: Receipt | None) -> tuple[str, str]:
    if receipt:
        return receipt.name, receipt.version
    parts = os.path.basename(entry).split("-")
    at = next((at for at, part in enumerate(parts) if at and part[:1].isdecimal()), len(parts) - 1)
    return "-".join(parts[:at]), parts[at]


def remove_entry(entry: str, store: Store) -> None:
    """Removes an entry, its builds and its exports. A found copy's own files stay."""
    record = os.path.join(entry, RECEIPT_FILE)
    # Whoever starts now waits for this lock, and then finds the entry gone.
    with locks.attempt(record) as is_free:
        users = other_users(entry, store)
        if users or not (is_free or leases.is_leased_here(record)):
            name, version = name_and_version(entry, read_receipt(entry))
            who = ", ".join(users) or "a process of another user or machine"
            raise StoreError(
                f"cannot remove {name} {version}: it is in use by {who}",
                "Run this again once that has ended.",
            )
        _discard(entry, store)


def _discard(entry: str, store: Store) -> None:
    for _, synced in synced_environments(store):
        if synced and os.path.relpath(entry, store.root) in synced.uses:
            events.warn(f"{synced.environment} is synced with it. Run `extdeps sync` there again.")
    for folder in exports_in(store):
        if os.path.relpath(entry, store.root) in used_by_export(folder):
            store.discard(folder)
    for folder in builds_by_use(Store(store.root))[entry]:
        store.discard(os.path.join(store.kernels, os.path.basename(folder)))
        store.discard(folder)
    receipt = read_receipt(entry)
    store.discard(entry)
    if receipt and os.path.dirname(prefix := files_entry(entry, receipt)) == store.prefixes:
        discard_unused_prefix(prefix, store)


def discard_unused_prefix(prefix: str, store: Store) -> None:
    """If no library is a view of it. One that another process is busy with is left to gc."""
    entries = installed_entries(store).items()
    views = (files_entry(entry, receipt) for entry, receipt in entries if receipt)
    record = os.path.join(prefix, RECEIPT_FILE)
    with locks.attempt(record) as is_free:
        is_ours_alone = is_free or leases.is_leased_here(record)
        if is_ours_alone and prefix not in views and not other_users(prefix, store):
            store.discard(prefix)


def builds_by_use(store: Store) -> defaultdict[str, list[str]]:
    """For each entry, the builds that need it."""
    builds = defaultdict(list)
    buckets = (layer.builds for layer in store.layers)
    for key in (os.path.join(bucket, name) for bucket in buckets for name in list_folder(bucket)):
        for folder in (os.path.join(key, name) for name in list_folder(key)):
            manifest = read_manifest(folder, unnoticed=True)
            for name in manifest.uses if manifest else ():
                builds[store.locate(name)].append(folder)
    return builds

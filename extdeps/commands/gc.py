"""Freeing space in the store.

An entry leaves by one rename, made while we hold the lock that its users share. So a process that
is just starting has either leased it first, or finds it gone; and a kill leaves only staging.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

from extdeps import events
from extdeps.commands.gc_entries import (
    UNREADABLE,
    Entry,
    ItemKind,
    folders_in,
    identity_of,
    list_entries,
)
from extdeps.errors import StoreError
from extdeps.loading.record import read_records
from extdeps.platform import locks
from extdeps.resolving.solutions import Solution
from extdeps.store.environments import synced_environments
from extdeps.store.files import list_folder, read_record, remove_tree, tree_size
from extdeps.store.layout import Store
from extdeps.store.users import entry_of, exports_in, used_by_export, used_by_processes


class Item(NamedTuple):
    entry: str
    """Relative to the store."""
    kind: ItemKind
    bytes: int
    reason: str


class Collection(NamedTuple):
    removed: list[Item]
    spared: list[Item]
    """What would have gone, and why it has not."""
    freed_bytes: int
    remaining_bytes: int


class Collector:
    def __init__(self, store: Store, dry_run: bool = False) -> None:
        self._store, self._dry_run = store, dry_run
        self._removed: list[Item] = []
        self._spared: list[Item] = []
        self._entries: dict[str, Entry] = {}
        self._kernels: dict[str, dict[str, str]] = {}
        """By an op library's identity: its links, with the build that each leads to."""
        self._exports: dict[str, tuple[str, ...]] = {}
        """By folder: the entries that each points at."""
        self._exports_seen: tuple[int, int] | None = None
        self._synced_seen: tuple[int, int] | None = None
        self._protected: dict[str, str] = {}
        self._pretended: set[str] = set()
        """What a dry run counts as removed."""
        self._size = 0

    def collect(self, max_size: int | None = None, older_than: float | None = None) -> Collection:
        """Removes what is dead, then the least recently used until the limits are met."""
        store = self._store
        if not (self._dry_run or store.is_writable()):
            raise StoreError(
                f"cannot free space in the store {store.root}: it is read-only",
                "Run it as a user who can write there, or use --dry-run.",
            )
        self._look_around()
        self._clear_leftovers()
        order, dead = self._least_recent_first(), self._dead()
        for entry, _ in order:
            if entry.name in dead:
                self._evict(entry, dead[entry.name])
        self._clear_references()
        if (max_size, older_than) != (None, None) and order:
            self._enforce(
                [item for item in order if item[0].name not in dead], max_size, older_than
            )
            self._clear_references()
        freed = sum(item.bytes for item in self._removed)
        return Collection(self._removed, self._spared, freed, max(self._size, 0))

    def _look_around(self) -> None:
        store = self._store
        # Links first: each is made after its entry, so one that we see has had it.
        for folder in folders_in(store.kernels):
            links = (os.path.join(folder, name) for name in list_folder(folder))
            self._kernels[os.path.basename(folder)] = {
                link: entry_of(os.path.realpath(link), store) for link in links
            }
        self._entries = list_entries(store)
        references = store.kernels, store.exports, store.environments, store.solutions, store.loads
        leftovers = store.downloads, store.logs, store.locks, store.staging_area
        self._size = sum(entry.size for entry in self._entries.values())
        self._size += sum(map(tree_size, (*references, *leftovers)))
        for name, processes in used_by_processes(store).items():
            self._protect(name, f"process {processes[0]} uses it")
        self._notice_exports()
        for entry in self._entries.values():
            if entry.damage == UNREADABLE:
                self._protect(entry.name, UNREADABLE)
            elif entry.name not in self._protected and locks.is_held(entry.record):
                self._protect(entry.name, "a process uses it")

    def _notice_exports(self) -> None:
        state, self._exports_seen = self._exports_seen, identity_of(self._store.exports)
        for folder in exports_in(self._store) if state != self._exports_seen else ():
            if folder not in self._exports:
                self._exports[folder] = used_by_export(folder)
                for name in self._exports[folder]:
                    self._protect(name, "exported flags point at it")
        state, self._synced_seen = self._synced_seen, identity_of(self._store.environments)
        for _, synced in synced_environments(self._store) if state != self._synced_seen else ():
            if synced:
                for name in synced.uses:
                    self._protect(name, f"{synced.environment} is synced with it")

    def _protect(self, name: str, reason: str) -> None:
        entry = self._entries.get(name)
        if entry is None or name in self._protected:
            return
        self._protected[name] = reason
        # An op library opens its kernels late, perhaps where they cannot be compiled again.
        kernels = self._kernels.get(os.path.basename(name), {}).values()
        for other in (*entry.needs, *entry.wants, *kernels):
            self._protect(other, f"{name} needs it")

    def _least_recent_first(self) -> list[tuple[Entry, float]]:
        """Each comes before what it needs, and counts as used whenever any of its users was."""
        ordered: list[tuple[Entry, float]] = []
        unvisited = dict(self._entries)

        def visit(name: str, used: float) -> None:
            if entry := unvisited.pop(name, None):
                for other in (*entry.needs, *entry.wants):
                    visit(other, used)
                ordered.append((entry, used))

        for entry in sorted(self._entries.values(), key=lambda entry: -entry.last_use):
            visit(entry.name, entry.last_use)
        return ordered[::-1]

    def _dead(self) -> dict[str, str]:
        """By name, why each can never be used again."""
        reasons: dict[str, str] = {}

        def why_dead(name: str) -> str:
            if name not in self._entries:
                # It may be newer than our stock.
                return "" if os.path.lexists(self._store.locate(name)) else "gone"
            if name not in reasons:
                entry = self._entries[name]
                reasons[name] = "" if entry.damage == UNREADABLE else entry.damage
                if lost := next(filter(why_dead, entry.needs), ""):
                    reasons[name] = f"it needs {lost}, which is gone or damaged"
            return reasons[name]

        return {name: reason for name in self._entries if (reason := why_dead(name))}

    def _clear_prefixes(self) -> None:
        alive = (entry for entry in self._entries.values() if self._exists(entry.name))
        viewed = {need for entry in alive for need in entry.needs}
        kept = viewed | {item.entry for item in self._spared}
        for entry in self._entries.values():
            if entry.kind == "prefix" and entry.name not in kept and self._exists(entry.name):
                self._evict(entry, "no library uses it")

    def _enforce(
        self, order: list[tuple[Entry, float]], max_size: int | None, older_than: float | None
    ) -> None:
        if os.statvfs(self._store.root).f_flag & os.ST_NOATIME:
            events.warn("The store's file system keeps no access times: ages count from installing")
        now = time.time()
        for entry, used in order:
            since = f"last used {time.strftime('%Y-%m-%d', time.localtime(used))}"
            if older_than is not None and now - used >= older_than:
                self._evict(entry, since)
            elif max_size is not None and self._size > max_size:
                self._evict(entry, f"over the size limit, and {since}")

    def _evict(self, entry: Entry, reason: str) -> None:
        path, aside = os.path.join(self._store.root, entry.name), ""
        if entry.name not in self._protected:
            with ExitStack() as held:
                if not all(
                    held.enter_context(locks.attempt(p)) for p in (entry.lock, entry.record)
                ):
                    self._protect(entry.name, "a process uses it")
                elif identity_of(path) != entry.identity:
                    self._protect(entry.name, "another process has just changed it")
                self._notice_exports()  # an exporter holds its leases until its export is there
                if entry.name not in self._protected and not self._dry_run:
                    try:
                        aside = self._store.set_aside(path)
                    except OSError as error:
                        events.warn(f"Cannot remove {path}: {error.strerror}")
                        self._protect(entry.name, f"it cannot be removed: {error.strerror}")
        if why := self._protected.get(entry.name):
            self._spared.append(Item(entry.name, entry.kind, entry.size, why))
            return
        if aside:
            remove_tree(aside)
        self._note(path, entry.kind, entry.size, reason)

    def _clear_leftovers(self) -> None:
        store = self._store
        for folder in store.abandoned_staging():
            self._delete(folder, "staging", "its process is gone")
        for folder in folders_in(store.downloads):
            lock = os.path.join(store.locks, f"download-{os.path.basename(folder)}")
            with locks.attempt(lock) as is_free:
                # Once that lock is released, its holder reads from files that it has open.
                if is_free:
                    self._delete(folder, "download", "left over")
        for path, synced in synced_environments(store):
            if not synced:
                self._delete(path, "record", "its environment is gone")
        for folder in _paths_in(store.logs):
            self._delete(folder, "log", "left over")
        for lock in _paths_in(store.locks):
            with locks.attempt(lock) as is_free:
                if is_free:
                    self._delete(lock, "lock", "nobody holds it")

    def _clear_references(self) -> None:
        """Removes what leads nowhere, or serves nothing any more."""
        self._clear_prefixes()
        for path, entries in _records_in(self._store):
            is_new = os.path.relpath(path, self._store.root) not in self._pretended
            if is_new and not (entries and all(map(self._exists, entries))):
                self._delete(path, "record", "its library is gone")
        present = {os.path.basename(name) for name in self._entries if self._exists(name)}
        for identity, links in self._kernels.items():
            for link, build in list(links.items()):
                if not (identity in present and self._exists(build) and os.path.exists(link)):
                    self._delete(link, "kernel link", "its build is gone")
                    del links[link]
        for folder, uses in list(self._exports.items()):
            if uses and not any(map(self._exists, uses)):
                self._delete(folder, "export", "its libraries are gone")
                self._exports[folder] = ()
        for bucket in () if self._dry_run else (self._store.kernels, self._store.builds):
            for folder in folders_in(bucket):
                with suppress(OSError):
                    os.rmdir(folder)

    def _exists(self, name: str) -> bool:
        path = os.path.join(self._store.root, name)
        return name not in self._pretended and os.path.lexists(path)

    def _delete(self, path: str, kind: ItemKind, reason: str) -> None:
        size = tree_size(path)
        if not self._dry_run:
            with suppress(OSError):
                # Half an export would never be collected, if its record went first.
                remove_tree(self._store.set_aside(path) if kind == "export" else path)
            if os.path.lexists(path) and kind != "lock":
                name = os.path.relpath(path, self._store.root)
                self._spared.append(Item(name, kind, size, "it cannot be removed"))
                return
        self._note(path, kind, size, reason)

    def _note(self, path: str, kind: ItemKind, size: int, reason: str) -> None:
        if self._dry_run:
            self._pretended.add(os.path.relpath(path, self._store.root))
        self._size -= size
        self._removed.append(Item(os.path.relpath(path, self._store.root), kind, size, reason))


def _records_in(store: Store) -> Iterator[tuple[str, list[str]]]:
    """Each solution and load record, with the libraries that it names."""
    for path in _paths_in(store.solutions):
        solution = read_record(Solution, path)
        yield path, [entry_of(store.library(solution.entry), store)] if solution else []
    for path in _paths_in(store.loads):
        leased = [file for record in read_records(path)[:1] for file in record["leases"]]
        is_ours = all(map(store.layer_of, leased))  # and not left from before the store moved
        yield path, [entry_of(os.path.dirname(file), store) for file in leased if is_ours]


def _paths_in(bucket: str) -> Iterator[str]:
    return (os.path.join(bucket, name) for name in list_folder(bucket))

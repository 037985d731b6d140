"""Who relies on the store's entries: live processes, and exported flags."""

import os
import re
from collections.abc import Iterator

from extdeps.platform.proc import mapped_files, open_files, process_ids, process_name
from extdeps.store.files import list_folder, read_record
from extdeps.store.layout import Store

USES_FILE = "uses.json"


def used_by_processes(store: Store) -> dict[str, list[int]]:
    """By entry, the processes that have a file of it mapped or open: a C program takes no lease."""
    users: dict[str, list[int]] = {}
    escaped_root = store.root.replace("\n", "\\012")  # as the kernel writes it in maps
    replaced = re.compile(re.escape(store.staging_area) + "/[^/]+")
    for process in process_ids():
        mapped = (path.replace(escaped_root, store.root, 1) for path in mapped_files(process))
        paths = (
            replaced.sub(lambda _: store.root, path) for path in (*mapped, *open_files(process))
        )
        for name in {entry_of(path, store) for path in paths} - {""}:
            users.setdefault(name, []).append(process)
    return users


def other_users(entry: str, store: Store) -> list[str]:
    """The processes but ours that use an entry, each in words."""
    processes = used_by_processes(store).get(os.path.relpath(entry, store.root), [])
    return [f"process {pid} ({process_name(pid)})" for pid in processes if pid != os.getpid()]


def entry_of(path: str, store: Store) -> str:
    """The name of the library, prefix or build that `path` lies in, or nothing."""
    for bucket in (*store.library_buckets, store.prefixes, store.builds):
        if path.startswith(bucket + os.sep):
            depth = 2 if bucket == store.builds else 1
            parts = path[len(store.root) + 1 :].split(os.sep, depth + 1)
            return os.sep.join(parts[: depth + 1])
    return ""


def library_holding(path: str) -> str:
    """The folder of the library or prefix that `path` lies in, in any store; or nothing."""
    found = re.match(r"(?s).*/(libraries|prefixes)-v\d+/[^/]+", path)
    return found[0] if found else ""


def exports_in(store: Store) -> Iterator[str]:
    return (os.path.join(store.exports, name) for name in list_folder(store.exports))


def used_by_export(folder: str) -> tuple[str, ...]:
    """The entries that an export folder points at, relative to the store."""
    return read_record(tuple[str, ...], os.path.join(folder, USES_FILE)) or ()

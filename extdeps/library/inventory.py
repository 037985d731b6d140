"""The digest of every file of a download, kept so that it can be verified later."""

import json
import os
from collections.abc import Iterator
from functools import partial

from extdeps import parallel
from extdeps.library.receipt import TREE
from extdeps.store.digests import digest_file
from extdeps.store.files import write_atomically

FILE_NAME = "files.json"

_HASHING_THREADS = 4


def write_inventory(entry: str) -> None:
    write_atomically(os.path.join(entry, FILE_NAME), json.dumps(_take(entry), indent=0))


def changed_files(entry: str) -> list[str]:
    """One line for each file that is not as it was installed."""
    try:
        with open(os.path.join(entry, FILE_NAME), "rb") as file:
            recorded = dict(json.load(file))
        present = _take(entry)
    except (OSError, ValueError, TypeError) as error:
        return [f"the files of {entry} cannot be checked: {error}"]
    lines = []
    for name in sorted({*recorded, *present}):
        if recorded.get(name) != present.get(name):
            change = "changed" if name in recorded else "was added"
            lines.append(f"{entry}/{TREE}/{name} {change if name in present else 'is missing'}")
    return lines


def _take(entry: str) -> dict[str, str]:
    root = os.path.join(entry, TREE)
    paths = sorted(_files(root))
    # Threads pay only for large files, so each takes a share rather than one file.
    by_size = sorted(paths, key=lambda path: os.lstat(path).st_size)
    shares = [partial(_describe, by_size[at::_HASHING_THREADS]) for at in range(_HASHING_THREADS)]
    found = {path: text for share in parallel.run_all(shares) for path, text in share.items()}
    return {path[len(root) + 1 :]: found[path] for path in paths}


def _describe(paths: list[str]) -> dict[str, str]:
    return {
        path: f"-> {os.readlink(path)}" if os.path.islink(path) else digest_file(path)
        for path in paths
    }


def _files(root: str) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        yield from (os.path.join(folder, name) for name in files)
        yield from filter(os.path.islink, (os.path.join(folder, name) for name in folders))

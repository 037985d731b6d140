"""SHA-256 of keys and files, and stamps that save reading a file again."""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, NamedTuple

from extdeps.facts import SECOND, note_content, settled_after, stamp_of


def digest_text(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def digest_key(inputs: object) -> str:
    """A name for JSON-like data, short enough for a folder."""
    return digest_text(json.dumps(inputs, sort_keys=True))[:24]


def digest_file(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:  # file_digest would clear a buffer for each file
        while chunk := file.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()


def settled_at(stamp: str) -> int:
    return settled_after(int(stamp.split()[2]))


def coarse_tick_end(paths: Iterable[str], started: int) -> int:
    """The last `settled_at` among files with whole-second times that are not after `started`."""
    ends = [0]
    for path in paths:
        with suppress(OSError):
            changed = os.stat(path).st_ctime_ns
            if changed % SECOND == 0 and changed <= min(started, time.time_ns()):
                ends.append(changed + SECOND)
    return max(ends)


def is_same_or_copied(stamp: str, recorded: str) -> bool:
    """Whether a file is the recorded one, perhaps as an image's layer holds it.

    A layer gives it another inode, and may round its time to a whole second.
    """
    try:
        size, new_time, _, inode, old_size, old_time, _, old_inode = map(
            int, f"{stamp} {recorded}".split()
        )
    except ValueError:
        return False
    is_rounded = new_time % SECOND == 0 and 0 < abs(new_time - old_time) < SECOND
    is_copied = is_rounded or (new_time == old_time and inode != old_inode)
    return stamp == recorded or (size == old_size and is_copied)


def _with_size(stamp: str) -> str:
    if not stamp.partition(" ")[0].isdecimal():
        raise ValueError("does not start with a size")
    return stamp


class Fingerprint(NamedTuple):
    """What a file held. An empty digest means that only the stamp was taken."""

    stamp: Annotated[str, _with_size]
    sha256: str = ""

    @property
    def size(self) -> int:
        return int(self.stamp.partition(" ")[0])


_digests_by_stamp: dict[tuple[str, str], str] = {}


def fingerprint(path: str) -> Fingerprint:
    stamp = stamp_of(path)
    if time.time_ns() < settled_at(stamp):
        note_content(path)
        return Fingerprint(stamp, digest_file(path))
    if (path, stamp) not in _digests_by_stamp:
        _digests_by_stamp[path, stamp] = digest_file(path)
    return Fingerprint(stamp, _digests_by_stamp[path, stamp])


def is_unchanged(path: str, recorded: Fingerprint) -> bool:
    """Whether `path` still holds what was recorded. Reads it only if its stamp differs."""
    try:
        return stamp_of(path) == recorded.stamp or (
            bool(recorded.sha256) and fingerprint(path).sha256 == recorded.sha256
        )
    except OSError:
        return False

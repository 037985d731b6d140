"""Notes of found copies that failed, so that not every load tests them again.

A note is written only once another copy has been taken instead, and counts only while that one is
installed. So it can cost a better copy, but never the library.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from extdeps.library.discovery import Candidate
from extdeps.recipe.catalogue import RecipeFile
from extdeps.store.digests import digest_file, digest_key, stamp_of
from extdeps.store.files import read_record, write_record
from extdeps.toolchain.tools import Toolchain

_STEERING = ("CXXFLAGS", "LDFLAGS", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")


class _Note(NamedTuple):
    conditions: str
    reason: str
    instead: str


def recall(candidate: Candidate, file: RecipeFile, toolchain: Toolchain) -> str:
    """Why the candidate failed, if nothing that bears on its test has changed since."""
    note = read_record(_Note, _path(candidate, toolchain))
    if (
        note is None
        or not os.path.isdir(os.path.join(toolchain.store.libraries, note.instead))
        or note.conditions != _conditions(candidate, file, toolchain)
    ):
        return ""
    return f"{note.reason} (earlier; `extdeps install {file.name}` tests it again)"


def remember(
    candidate: Candidate, file: RecipeFile, toolchain: Toolchain, reason: str, instead: str
) -> None:
    with suppress(OSError):
        note = _Note(_conditions(candidate, file, toolchain), reason, instead)
        os.makedirs(toolchain.store.logs, exist_ok=True)
        write_record(_path(candidate, toolchain), note)


def forget(candidate: Candidate, toolchain: Toolchain) -> None:
    with suppress(OSError):
        os.unlink(_path(candidate, toolchain))


def _path(candidate: Candidate, toolchain: Toolchain) -> str:
    return os.path.join(toolchain.store.logs, f"{os.path.basename(candidate.entry)}.json")


def _conditions(candidate: Candidate, file: RecipeFile, toolchain: Toolchain) -> str:
    assert candidate.copy
    return digest_key(
        [
            [stamp_of(path) for path in candidate.copy.files],
            digest_file(file.smoke_source),
            toolchain.environment(with_nvcc=False),
            [toolchain.settings.text(name) for name in _STEERING],
        ]
    )

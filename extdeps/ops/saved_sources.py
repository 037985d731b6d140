"""Op sources that a pickle or a descriptor carries, as files again."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from extdeps.cxx.sources import OpSources, SourceFile, paired
from extdeps.errors import RecipeError
from extdeps.store.files import is_inside


class SavedFile(NamedTuple):
    path: str
    """From the folder that holds them all."""
    text: str
    is_bare: bool = False
    is_included: bool = False
    """Whether it was not given, but another includes it."""


def restore_sources(files: Iterable[SavedFile], flags: Sequence[str]) -> OpSources:
    saved = tuple(files)
    root = "" if all(file.is_bare for file in saved) else write_files(saved)
    given = (
        SourceFile(file.path if file.is_bare else os.path.join(root, file.path), file.text)
        for file in saved
        if not file.is_included
    )
    return paired(OpSources(tuple(sorted(given, key=lambda file: file.name)), tuple(flags)))


@cache
def write_files(files: tuple[SavedFile, ...]) -> str:
    """Their folder lasts until the process ends, since later kernels are compiled from them."""
    try:
        root = os.path.realpath(tempfile.mkdtemp(prefix="extdeps-sources-"))
        atexit.register(_remove, root, os.getpid())
        for file in files:
            path = os.path.normpath(os.path.join(root, file.path))
            if not is_inside(path, root):
                raise RecipeError(f"a saved op is damaged: it has a source at {file.path}")
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as written:
                written.write(file.text.encode("utf-8", "surrogateescape"))
    except (OSError, UnicodeError) as error:
        raise RecipeError(
            f"cannot write the sources of a saved op: {error}",
            "Set TMPDIR to a folder that can be written.",
        ) from None
    return root


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)

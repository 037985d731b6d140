"""When a library is tested again, and when a found copy that failed is not.

A failure is noted only once another copy has been taken instead, and counts only while that one is
installed. So a note can cost a better copy, but never the library.
"""

import os
import re
from contextlib import suppress
from typing import Literal, NamedTuple

from extdeps.build.toolchain import Toolchain
from extdeps.load.library import Library
from extdeps.load.options import Options
from extdeps.recipe.catalogue import RecipeFile
from extdeps.resolve.search import Candidate
from extdeps.settings import Settings
from extdeps.store.digests import digest_file, digest_key, is_same_or_copied, stamp_of
from extdeps.store.files import read_record, write_record
from extdeps.store.receipt import SMOKE_PROGRAM

_SMOKE_TEST_VARIABLES = ("CXXFLAGS", "LDFLAGS", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")

_UNBOUND = r"^.*(not found|undefined symbol|error while loading).*"


class _Note(NamedTuple):
    conditions: str
    reason: str
    instead: str


def retest_due(
    library: Library, file: RecipeFile, toolchain: Toolchain, options: Options
) -> Literal["rerun", "rebuild"] | None:
    if not options.install:
        return None
    record, stamps = library.receipt.smoke, library.receipt.stamps
    is_changed = not all(is_same_or_copied(stamp_of(path), old) for path, old in stamps.items())
    if toolchain.can_build:
        if is_changed or not record or record.source_sha256 != source_digest(file):
            return "rebuild"
        linked = (os.path.join(toolchain.store.libraries, name) for name in record.needs)
        if not all(map(os.path.isdir, linked)):
            return "rebuild"
    if library.smoke == "loaded" and options.require_gpu:
        return "rerun"
    if library.smoke == "built" and (options.require_gpu or options.recheck):
        from extdeps.cuda.driver import gpus

        is_changed |= options.require_gpu or bool(gpus())
    return "rerun" if is_changed else None


def source_digest(file: RecipeFile) -> str:
    return "" if file.recipe.is_generated else digest_file(file.smoke_source)


def recall_failure(candidate: Candidate, file: RecipeFile, toolchain: Toolchain) -> str:
    """Why the candidate failed, if nothing that bears on its test has changed since."""
    note = read_record(_Note, _path(candidate, toolchain))
    if (
        note is None
        or not os.path.isdir(os.path.join(toolchain.store.libraries, note.instead))
        or note.conditions != _conditions(candidate, file, toolchain)
    ):
        return ""
    return f"{note.reason} (earlier; `extdeps install {file.name}` tests it again)"


def remember_failure(
    candidate: Candidate, file: RecipeFile, toolchain: Toolchain, reason: str, instead: str
) -> None:
    with suppress(OSError):
        note = _Note(_conditions(candidate, file, toolchain), reason, instead)
        os.makedirs(toolchain.store.logs, exist_ok=True)
        write_record(_path(candidate, toolchain), note)


def forget_failure(candidate: Candidate, toolchain: Toolchain) -> None:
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
            [toolchain.settings.text(name) for name in _SMOKE_TEST_VARIABLES],
        ]
    )


def require_loadable(library: Library, settings: Settings) -> None:
    """Has the loader bind the library as a load would, in another process that runs nothing.

    What it needs from the system may have gone since its smoke test passed.
    """
    from extdeps import tasks
    from extdeps.platform.loader import load_error

    files = library.receipt.libraries
    if not (files and library.receipt.smoke):
        return
    preloaded = (settings.text("LD_PRELOAD"), *(file.soname for file in files))
    tracing = ["LD_TRACE_LOADED_OBJECTS=1", "LD_BIND_NOW=1", "LD_WARN=1"]
    command = ["/usr/bin/env", *tracing, f"LD_PRELOAD={' '.join(preloaded)}", f"./{SMOKE_PROGRAM}"]
    output = tasks.run(command, environ=settings.environ, cwd=library.entry).output
    # A program that cannot start says none of this, and is for `verify` to report.
    if unbound := re.search(_UNBOUND, output, re.MULTILINE):
        problem = unbound[0].strip().replace(" => not found", ": cannot open shared object file")
        raise load_error(library.libraries[0], problem)

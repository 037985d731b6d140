"""Checking that an installed library can still be loaded, without loading it."""

import re
from contextlib import suppress

from extdeps import facts, tasks
from extdeps.loading.library import Library
from extdeps.platform.loader import load_error
from extdeps.settings import Settings
from extdeps.store.receipt import SMOKE_PROGRAM

_UNBOUND = r"^.*(not found|undefined symbol|error while loading).*"


def require_loadable(library: Library, settings: Settings) -> None:
    """Has the loader bind the library as a load would, in another process that runs nothing.

    What it needs from the system may have gone since its smoke test passed.
    """

    files = library.receipt.libraries
    if not (files and library.receipt.smoke):
        return
    if problem := why_unbound(library.entry, settings, *(file.soname for file in files)):
        raise load_error(library.libraries[0], problem)


def why_unbound(folder: str, settings: Settings, *sonames: str) -> str:
    """The first thing that the smoke program in `folder` lacks, with those libraries added."""
    preloaded = (settings.text("LD_PRELOAD"), *sonames)
    tracing = ["LD_TRACE_LOADED_OBJECTS=1", "LD_BIND_NOW=1", "LD_WARN=1"]
    command = ["/usr/bin/env", *tracing, f"LD_PRELOAD={' '.join(preloaded)}", f"./{SMOKE_PROGRAM}"]
    output = tasks.run(command, environ=settings.environ, cwd=folder).output
    if facts.active_watch():  # the answer holds for as long as what the loader looked at does
        searched = settings.text("LD_LIBRARY_PATH").replace(";", ":").split(":")
        bound = re.findall(r"(/.*) \(0x[0-9a-f]+\)$", output, re.MULTILINE)
        for path in ("/etc/ld.so.cache", *filter(None, searched), *bound):
            with suppress(OSError):
                facts.stamp_of(path)
    # A program that cannot start says none of this, and is for `verify` to report.
    unbound = re.search(_UNBOUND, output, re.MULTILINE)
    problem = unbound[0].strip() if unbound else ""
    return problem.replace(" => not found", ": cannot open shared object file")

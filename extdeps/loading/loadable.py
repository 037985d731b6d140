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
    preloaded = (settings.text("LD_PRELOAD"), *(file.soname for file in files))
    tracing = ["LD_TRACE_LOADED_OBJECTS=1", "LD_BIND_NOW=1", "LD_WARN=1"]
    command = ["/usr/bin/env", *tracing, f"LD_PRELOAD={' '.join(preloaded)}", f"./{SMOKE_PROGRAM}"]
    output = tasks.run(command, environ=settings.environ, cwd=library.entry).output
    # A program that cannot start says none of this, and is for `verify` to report.
    if unbound := re.search(_UNBOUND, output, re.MULTILINE):
        problem = unbound[0].strip().replace(" => not found", ": cannot open shared object file")
        raise load_error(library.libraries[0], problem)
    if facts.active_watch():
        searched = settings.text("LD_LIBRARY_PATH").replace(";", ":").split(":")
        bound = re.findall(r"(/.*) \(0x[0-9a-f]+\)$", output, re.MULTILINE)
        for path in ("/etc/ld.so.cache", *filter(None, searched), *bound):
            with suppress(OSError):
                facts.stamp_of(path)

"""When a library that was built from source is built again, and from which files."""

import os
from collections.abc import Sequence
from contextlib import suppress

from extdeps.build.toolchain import Toolchain
from extdeps.load.library import Library, with_needs
from extdeps.store.files import files_under, link_or_copy, read_record
from extdeps.store.layout import Store

BUILT_FILE = "built.json"
SOURCES = "sources"
"""The folder of an entry that keeps its archives, laid out as the download cache is."""


def conditions(needs: Sequence[Library], toolchain: Toolchain) -> dict[str, str]:
    facts = toolchain.environment(with_nvcc=False)
    status = os.stat(toolchain.cxx[0])
    facts["the compiler's file"] = f"{status.st_size} {int(status.st_mtime)}"
    facts |= {
        name: toolchain.settings.text(name) for name in ("CC", "CFLAGS", "CXXFLAGS", "LDFLAGS")
    }
    facts |= {f"its {need.name}": need.identity for need in with_needs(needs)}
    return {name: value for name, value in facts.items() if value}


def why_outdated(library: Library, toolchain: Toolchain) -> str:
    """An entry of an earlier release has neither a record nor its sources, and so stays."""
    before = read_record(dict[str, str], os.path.join(library.entry, BUILT_FILE))
    if before is None or not toolchain.can_build:
        return ""
    now = conditions(library.needs, toolchain)
    changed = sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
    return f"{changed[0]} has changed since it was built" if changed else ""


def restore_sources(stem: str, store: Store) -> None:
    """Puts the archives of an earlier build back among the downloads, which are checked."""
    for folder in (os.path.join(entry, SOURCES) for entry in store.libraries_named(stem)):
        with suppress(OSError):
            for path in files_under(folder):
                if not os.path.exists(cached := store.downloads + path[len(folder) :]):
                    link_or_copy(path, cached)

"""The text of the user's headers at the time when an op is loaded.

An op keeps that code: its later kernels are held to it, and a pickle carries it.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from extdeps.build.cache import Build, Roots
from extdeps.build.flags import HEADER_OPTIONS, options, usual_spelling
from extdeps.cxx.sources import OpSources, read_text_file

# In any branch, since a kernel's half of a source is compiled only later.
_INCLUDE = re.compile(r'#[ \t]*include[ \t]*["<]([^">\n\0]+)[">]')
_BINARY = re.compile(r"\.(a|o|so(\.[0-9.]+)?)$")

Headers = dict[str, str]
"""Texts, by the names that a manifest gives their files."""


def header_paths(flags: Sequence[str]) -> list[str]:
    """The folders that the flags search, and the files that they include."""
    return [
        value[0] if value else flag[2:]
        for flag, *value in map(usual_spelling, options(flags))
        if (flag in HEADER_OPTIONS and value) or flag.startswith("-I")
    ]


def read_if_present(path: str) -> str | None:
    return read_text_file(path) if os.path.isfile(path) and os.access(path, os.R_OK) else None


def follow_includes(
    texts: Mapping[str, str], folders: Sequence[str], read: Callable[[str], str | None]
) -> dict[str, str]:
    """What `texts` include, by path. It takes every file that a name could stand for."""
    found: dict[str, str] = {}
    pending, seen = list(texts.items()), set(texts)
    while pending:
        including, text = pending.pop()
        beside = [os.path.dirname(including)] if os.path.isabs(including) else []
        for name in _INCLUDE.findall(text):
            paths = {os.path.normpath(f"{folder}/{name}") for folder in (*beside, *folders)} - seen
            seen |= paths
            for path in paths:
                if (included := read(path)) is not None:
                    found[path] = included
                    pending.append((path, included))
    return found


def read_headers(names: Iterable[str], roots: Roots) -> Headers:
    paths = (os.path.normpath(roots.actual(name)) for name in names if not _BINARY.search(name))
    texts = {roots.portable(path): read_if_present(path) for path in paths}
    return {name: text for name, text in texts.items() if text is not None}


def take_snapshot(sources: OpSources, op_library: Build, roots: Roots) -> Headers:
    headers = read_headers(op_library.manifest.users_files, roots)
    if any("jit_run" in file.text for file in sources.op_headers):
        folders = [*sources.folders, *header_paths(sources.flags)]
        texts = dict([*sources.op_headers, *sources.compiled])
        included = follow_includes(texts, folders, read_if_present)
        headers |= {roots.portable(path): text for path, text in included.items()}
    return headers

"""The links that show several folders as one."""

import os
from collections.abc import Iterator, Sequence

from extdeps.build.flags import unique
from extdeps.store.files import list_folder

_OURS = ("lib/pkgconfig", "lib/cmake", "share/pkgconfig", "share/cmake", "include/extdeps")


def merge(name: str, folders: Sequence[str], depth: int = 20) -> Iterator[tuple[str, str]]:
    """Links for what the folders hold. One that several have is merged too, down to `depth`."""
    children: dict[str, list[str]] = {}
    for folder in unique(map(os.path.realpath, folders)):
        for child in list_folder(folder):
            children.setdefault(f"{name}/{child}", []).append(os.path.join(folder, child))
    for path, sources in children.items():
        if path in _OURS:
            continue
        if depth > 1 and len(sources) > 1 and os.path.isdir(sources[0]):
            yield from merge(path, sources, depth - 1)
        else:
            yield path, sources[0]

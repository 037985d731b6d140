"""A folder in a library's entry that leads to its own headers, and to nothing else.

`-I` alone does not pick a copy. The compiler ignores it for a folder that it also has as a system
one, such as /usr/include, one on CPLUS_INCLUDE_PATH or nvcc's CCCL, and CPATH then comes first. And
another library's folder may hold a second copy. Neither can happen to this folder.
"""

import glob
import os
from collections.abc import Iterator, Sequence

from extdeps.recipe.schema import Recipe
from extdeps.store.files import files_under, is_inside


def write_own_headers(folder: str, store: str, recipe: Recipe, include_dirs: Sequence[str]) -> None:
    patterns = (*recipe.provides.headers, *recipe.other_headers)
    for include_dir in include_dirs:
        is_standard = is_inside(include_dir, "/usr/include") or include_dir == "/usr/local/include"
        for path in _own_paths(include_dir, patterns):
            # A link to a folder would bring out the warnings that a system header is spared.
            for target in files_under(path) if is_standard and os.path.isdir(path) else [path]:
                place = os.path.join(folder, os.path.relpath(target, include_dir))
                named = target
                if is_inside(target, store):  # which may move
                    named = os.path.relpath(target, os.path.dirname(place))
                # A folder that is linked already may hold it, and is not ours to write in.
                parent = os.path.realpath(os.path.dirname(place))
                if is_inside(parent, os.path.realpath(folder)) and not os.path.lexists(place):
                    _lead_to(place, named, os.path.isdir(target), is_standard)


def _own_paths(include_dir: str, patterns: Sequence[str]) -> Iterator[str]:
    """A header stands for its top folder, unless the patterns show that others share that."""
    shared = {name.partition("/")[0] for name in patterns if name.count("/") > 1 and "*" in name}
    for pattern in patterns:
        top = pattern.partition("/")[0]
        name = pattern.removesuffix("/*") if top in shared else top
        if top not in ("", ".", ".."):
            yield from glob.glob(os.path.join(glob.escape(include_dir), name))


def _lead_to(place: str, target: str, is_folder: bool, is_standard: bool) -> None:
    os.makedirs(os.path.dirname(place), exist_ok=True)
    if is_folder or not {'"', "\n", "\r"}.isdisjoint(target):
        os.symlink(target, place)
        return
    # Unlike a link, this lets the header find its neighbours when it names them in quotes.
    quiet = "#pragma GCC system_header\n" if is_standard else ""
    with open(place, "wb") as file:
        file.write(os.fsencode(f'{quiet}#include "{target}"\n'))

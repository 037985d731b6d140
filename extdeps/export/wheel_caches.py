"""Caches of their own for pip and uv, which would reuse a wheel whatever it was built against."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from extdeps.loading.library import Library, with_needs
from extdeps.settings import user_folder
from extdeps.store.digests import digest_key
from extdeps.store.files import list_folder

# By each tool's variable: its name, and the parts of its cache that hold only downloads.
_TOOLS = {
    "PIP_CACHE_DIR": ("pip", r"http(-v\d+)?"),
    "UV_CACHE_DIR": ("uv", r"(archive|wheels|simple)-v\d+"),
}
_OURS = "extdeps-builds"


def cache_variables(libraries: Sequence[Library], environ: Mapping[str, str]) -> dict[str, str]:
    """Each lies in the tool's usual cache, and so is emptied with it."""
    variables, key = {}, digest_key([library.entry for library in with_needs(libraries)])[:16]
    for variable, (tool, downloads) in _TOOLS.items():
        usual, _, outer = environ.get(variable, "").partition(f"/{_OURS}/")
        if usual := usual or user_folder("cache", tool):
            # Under two exports at once, a build sees the libraries of both.
            keys = dict.fromkeys([*filter(None, outer.split("-")), key])
            usual = os.path.abspath(usual)
            variables[variable] = folder = os.path.join(usual, _OURS, "-".join(keys))
            for name in (name for name in list_folder(usual) if re.fullmatch(downloads, name)):
                with suppress(OSError):
                    os.makedirs(folder, exist_ok=True)
                    os.symlink(f"../../{name}", f"{folder}/{name}")
    return variables

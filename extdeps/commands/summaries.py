"""What packages say of themselves, made safe to show."""

import json
from contextlib import suppress
from email.parser import HeaderParser

from extdeps.fetch.unpack.selection import CONDA_ABOUT, LICENSES, WHEEL_ABOUT
from extdeps.loading.library import Library
from extdeps.recipe.names import CONDA

_LONGEST, _MOST_BYTES = 300, 1 << 20


def one_line(text: object) -> str:
    """With no character that a terminal would obey."""
    signs = text if isinstance(text, str) else ""
    return " ".join("".join(sign if sign.isprintable() else " " for sign in signs).split())[
        :_LONGEST
    ]


def installed_summary(library: Library) -> str:
    """Empty for a recipe, and for a package that was unpacked without its description."""
    index, _, package = library.name.partition(":")
    path = f"{library.root}/{LICENSES}/{package}/{CONDA_ABOUT if index == CONDA else WHEEL_ABOUT}"
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        with open(path, encoding="utf-8", errors="replace") as file:
            text = file.read(_MOST_BYTES)
        about = json.loads(text) if index == CONDA else HeaderParser().parsestr(text)
        return one_line(about["summary"])
    return ""

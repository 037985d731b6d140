"""Files of flags, which a command line names as @FILE."""

import os
import re
from collections.abc import Sequence

from extdeps.errors import SettingsError
from extdeps.facts import is_file, note_content

# Not shlex: for the compiler a backslash escapes any character, also within quotes.
_QUOTING = r"""\\(.)|'((?:\\.|[^'\\])*)'?|"((?:\\.|[^"\\])*)"?"""
_WORD = rf"""(?as)(?:{_QUOTING}|[^\s\\'"])+"""


def read_response(path: str, within: Sequence[str] = ()) -> list[str] | None:
    """Its words, or None if it cannot be read. `within` are the response files that led to it."""
    if path in within:
        raise SettingsError(f"the response file {path} names itself", "Take that @ flag out.")
    note_content(path)
    if not (is_file(path) and os.access(path, os.R_OK)):
        return None
    with open(path, "rb") as file:
        words = re.finditer(_WORD, os.fsdecode(file.read()))
    return [re.sub(f"(?s){_QUOTING}", _unquoted, word[0]) for word in words]


def _unquoted(piece: re.Match[str]) -> str:
    return piece[1] or re.sub(r"(?s)\\(.)", r"\1", piece[2] or piece[3] or "")


def expanded(flags: Sequence[str], within: Sequence[str] = ()) -> list[str]:
    """With each response file's words in its place, so that our rules for flags hold for them."""
    result: list[str] = []
    for before, flag in zip(["", *flags], flags, strict=False):
        is_response = flag.startswith("@") and not before.startswith("-X")
        words = read_response(flag[1:], within) if is_response else None
        result += [flag] if words is None else expanded(words, [*within, flag[1:]])
    return result

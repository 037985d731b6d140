"""Changing the list of libraries in a pyproject.toml, and not a byte besides.

tomlkit loses or moves keys when it writes a document whose tables are out of order or dotted. So
it edits only the list's own text. Each edit is a guess, and the one is taken for which tomllib
reads the whole file as it was meant.
"""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from extdeps.errors import RecipeError

_KEYS = ("libraries", "extdeps.libraries", "tool.extdeps.libraries")


def listed_libraries(text: str, path: str) -> list[Any]:
    return list(_parse(text, path)["tool"]["extdeps"]["libraries"])


def with_library(text: str, path: str, index: int, spec: str) -> str:
    """Puts `spec` at `index` of the list, which may be one past its end."""
    meant = _parse(text, path)
    meant["tool"]["extdeps"]["libraries"][index : index + 1] = [spec]
    newline = "\r\n" if "\r\n" in text else "\n"
    for start, end, new in (*_changed_lists(text, index, spec), *_new_lists(text, spec)):
        edited = text[:start] + re.sub(r"\r?\n", newline, new) + text[end:]
        with suppress(tomllib.TOMLDecodeError, RecipeError):
            if _parse(edited, path) == meant:
                return edited
    raise RecipeError(
        f"cannot add {spec} to {path} without changing what the rest of it says",
        "Add it to 'libraries' in [tool.extdeps] yourself, and run `extdeps lock`.",
    )


def _parse(text: str, path: str) -> dict[str, Any]:
    """The document, with a list of libraries even if it has none."""
    document = tomllib.loads(text.removeprefix("\ufeff"), parse_float=repr)  # as nan != nan
    tools = document.setdefault("tool", {})
    table = tools.setdefault("extdeps", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise RecipeError(f"{path}: tool.extdeps is not a table", "Correct it there.")
    if not isinstance(table.setdefault("libraries", []), list):
        table["libraries"] = [table["libraries"]]
    return document


def _changed_lists(text: str, index: int, spec: str) -> Iterator[tuple[int, int, str]]:
    """For each value that may be our list: its start, its end, and a text to put in its place."""
    for key in re.finditer(r"""libraries["']?[ \t]*=[ \t]*""", text):
        if not (old := _value_at(text, key.end())):
            continue
        span = key.end(), key.end() + len(old)
        old = old if old.startswith("[") else f"[{old}]"
        with suppress(TOMLKitError, IndexError):
            array = tomlkit.array(old)
            if index == len(array):
                array.append(spec)
            else:
                array[index] = spec
            yield *span, array.as_string()
        # tomlkit writes a second comma if the last one stands after a comment.
        for comma in ("", ","):
            yield *span, f"{old[:-1]}{comma} {tomlkit.item(spec).as_string()},\n]"


def _value_at(text: str, start: int) -> str:
    """The text of the list or string that starts there."""
    for end in re.finditer(r"""\]|["']+""", text[start:]):
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(f"value = {text[start : start + end.end()]}")
            return text[start : start + end.end()]
    return ""


def _new_lists(text: str, spec: str) -> Iterator[tuple[int, int, str]]:
    """The places where a list may go: in a table of its own, a line, or an inline table."""
    pairs = [f"{key} = {tomlkit.item([spec]).as_string()}" for key in _KEYS]
    gap = "" if not text.strip("\ufeff") else "\n" if text.endswith("\n") else "\n\n"
    yield len(text), len(text), f"{gap}[tool.extdeps]\n{pairs[0]}\n"
    for pair in pairs:
        for line in re.finditer(r"^\ufeff?([^\r\n]*extdeps[^\r\n]*)", text, re.MULTILINE):
            yield line.end(), line.end(), f"\n{pair}"
            yield line.start(1), line.start(1), f"{pair}\n"
        for brace in re.finditer(r"""(?:tool|extdeps)["']?[ \t]*=[ \t]*\{""", text):
            yield brace.end(), brace.end(), f" {pair},"
            yield brace.end(), brace.end(), f" {pair} "

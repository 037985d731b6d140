"""Changing a list of [tool.extdeps] in a pyproject.toml, and not a byte besides.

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

_TABLES = ("", "extdeps.", "tool.extdeps.")
_TOKEN = re.compile(r"""#[^\n]*|,|("{3}|'{3}|"|')(?:\\.|.)*?\1""", re.DOTALL)


def listed(text: str, path: str, key: str) -> list[Any]:
    return list(_parse(text, path, key)["tool"]["extdeps"][key])


def with_item(text: str, path: str, key: str, index: int, item: str | None) -> str:
    """Puts `item` at `index` of the list, which may be one past its end. None takes one out."""
    meant = _parse(text, path, key)
    meant["tool"]["extdeps"][key][index : index + 1] = [item] if item else []
    newline = "\r\n" if "\r\n" in text else "\n"
    new_lists = _new_lists(text, key, item) if item else ()
    for start, end, new in (*_changed_lists(text, key, index, item), *new_lists):
        edited = text[:start] + (re.sub(r"\r?\n", newline, new) if item else new) + text[end:]
        with suppress(tomllib.TOMLDecodeError, RecipeError):
            if _parse(edited, path, key) == meant:
                return edited
    raise RecipeError(
        f"cannot edit '{key}' in {path} without changing what the rest of it says",
        "Change that list in [tool.extdeps] yourself, and run `extdeps lock`.",
    )


def _parse(text: str, path: str, key: str) -> dict[str, Any]:
    """The document, with that list even if it has none."""
    document = tomllib.loads(text.removeprefix("\ufeff"), parse_float=repr)  # as nan != nan
    tools = document.setdefault("tool", {})
    table = tools.setdefault("extdeps", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise RecipeError(f"{path}: tool.extdeps is not a table", "Correct it there.")
    if not isinstance(table.setdefault(key, []), list):
        table[key] = [table[key]]
    return document


def _changed_lists(
    text: str, key: str, index: int, item: str | None
) -> Iterator[tuple[int, int, str]]:
    """For each value that may be our list: its start, its end, and a text to put in its place."""
    for found in re.finditer(rf"""{key}["']?[ \t]*=[ \t]*""", text):
        if not (old := _value_at(text, found.end())):
            continue
        span = found.end(), found.end() + len(old)
        old = old if old.startswith("[") else f"[{old}]"
        with suppress(TOMLKitError, IndexError):
            if item is None:
                yield *span, _without(old, index)
                continue
            array = tomlkit.array(old)
            if index == len(array):
                array.append(item)
            else:
                array[index] = item
            yield *span, array.as_string()
        # tomlkit writes a second comma if the last one stands after a comment.
        for comma in ("", ",") if item else ():
            yield *span, f"{old[:-1]}{comma} {tomlkit.item(item).as_string()},\n]"


def _without(old: str, index: int) -> str:
    """A list of strings, less one and its comma. tomlkit would drop the comments beside it."""
    tokens = [token for token in _TOKEN.finditer(old) if not token[0].startswith("#")]
    item, commas = tokens[2 * index], tokens[1::2]
    head, tail = old[: item.start()], old[item.end() :]
    if index < len(commas):
        tail = (old[item.end() : commas[index].start()] + old[commas[index].end() :]).lstrip(" \t")
    elif index and head.rstrip() == old[: commas[-1].end()] and "#" not in tail:
        head = old[: commas[-1].start()]
    if head.rstrip(" \t").endswith("\n") and (line_end := re.match(r"[ \t]*\r?\n", tail)):
        return head.rstrip(" \t") + tail[line_end.end() :]
    return (head.rstrip(" \t") if tail[0] in "\r\n" else head) + tail


def _value_at(text: str, start: int) -> str:
    """The text of the list or string that starts there."""
    for end in re.finditer(r"""\]|["']+""", text[start:]):
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(f"value = {text[start : start + end.end()]}")
            return text[start : start + end.end()]
    return ""


def _new_lists(text: str, key: str, item: str) -> Iterator[tuple[int, int, str]]:
    """The places where a list may go: in a table of its own, a line, or an inline table."""
    pairs = [f"{table}{key} = {tomlkit.item([item]).as_string()}" for table in _TABLES]
    gap = "" if not text.strip("\ufeff") else "\n" if text.endswith("\n") else "\n\n"
    yield len(text), len(text), f"{gap}[tool.extdeps]\n{pairs[0]}\n"
    for pair in pairs:
        for line in re.finditer(r"^\ufeff?([^\r\n]*extdeps[^\r\n]*)", text, re.MULTILINE):
            yield line.end(), line.end(), f"\n{pair}"
            yield line.start(1), line.start(1), f"{pair}\n"
        for brace in re.finditer(r"""(?:tool|extdeps)["']?[ \t]*=[ \t]*\{""", text):
            yield brace.end(), brace.end(), f" {pair},"
            yield brace.end(), brace.end(), f" {pair} "

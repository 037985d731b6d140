"""Strict, typed reading of TOML and JSON into NamedTuples, and writing them back.

Recipes and receipts are read on every warm load, where importing a validation library would
cost more than all the rest.
"""

import json
import os
import re
from collections.abc import Callable, Hashable, Mapping
from functools import cache, partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from extdeps import facts
from extdeps.errors import RecipeError, suggest

MAX_FILE_BYTES = 1 << 20
MAX_KEY_PARTS = 16

# tomllib's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""

Record = TypeVar("Record")
Decoder = Callable[[Any, str], Any]
"""Takes a parsed value, and its dotted path."""

_KINDS = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
    NoneType: "null",
}


class FieldError(ValueError):
    """A value that its field cannot take. `key` is its dotted path."""

    def __init__(self, key: str, problem: str, hint: str = "") -> None:
        super().__init__(f"{key}: {problem}" if key else problem)
        self.hint = hint


def decode(kind: type[Record], value: object, key: str = "", tolerant: bool = False) -> Record:
    """Builds `kind` from parsed data, or raises FieldError.

    A field written `Annotated[T, check]` passes through `check`, which returns the value in its
    normal form or raises ValueError. A `tolerant` reading passes over unknown keys.
    """
    decoded: Record = _decoder(cast(Hashable, kind), tolerant)(value, key)
    return decoded


@cache  # a manifest has hundreds of values of one type, and taking a type apart is slow
def _decoder(kind: Any, tolerant: bool) -> Decoder:
    if (
        kind is str or kind is int or kind is bool or kind is float
    ):  # `in` would ask typing's slow __eq__
        return partial(_expect, kind)
    if kind is Any:
        return lambda value, key: value
    if isinstance(kind, type) and issubclass(kind, tuple):
        fields = {name: _decoder(field, tolerant) for name, field in kind.__annotations__.items()}
        return partial(_decode_fields, kind, fields, tolerant)
    origin: Any = get_origin(kind)
    arguments: tuple[Any, ...] = get_args(kind)
    if origin is Literal:
        return partial(_decode_word, arguments)
    if origin in (Mapping, dict):
        return partial(_decode_table, _decoder(arguments[1], tolerant))
    inner = _decoder(arguments[0], tolerant)
    if origin is tuple:
        return partial(_decode_list, inner)
    if origin in (Union, UnionType):
        return lambda value, key: None if value is None else inner(value, key)
    assert origin is Annotated, kind
    return partial(_decode_checked, inner, arguments[1])


def _decode_list(item: Decoder, value: Any, key: str) -> tuple[Any, ...]:
    return tuple(
        item(element, f"{key}[{at}]") for at, element in enumerate(_expect(list, value, key))
    )


def _decode_table(item: Decoder, value: Any, key: str) -> dict[str, Any]:
    return {
        name: item(element, f"{key}.{name}") for name, element in _expect(dict, value, key).items()
    }


def _decode_word(choices: tuple[str, ...], value: Any, key: str) -> Any:
    word = _expect(str, value, key).strip()
    if word not in choices:
        raise FieldError(key, f"'{word}' is not a valid value", suggest(word, choices))
    return word


def _decode_checked(inner: Decoder, check: Callable[[Any], Any], value: Any, key: str) -> Any:
    decoded = inner(value, key)
    try:
        return check(decoded)
    except ValueError as error:
        raise FieldError(key, str(error)) from None


def _expect(kind: type, value: Any, key: str) -> Any:
    if type(value) is not kind:
        found = _KINDS.get(type(value), "a date or time")
        is_bare_number = kind is str and type(value) in (int, float)
        raise FieldError(
            key,
            f"expected {_KINDS[kind]}, found {found}",
            "Put it in quotes: as numbers, 1.1 and 1.10 are the same." if is_bare_number else "",
        )
    if type(value) is str and "\0" in value:
        raise FieldError(key, "holds a NUL character")
    return value


def _decode_fields(
    kind: Any, fields: dict[str, Decoder], tolerant: bool, value: Any, key: str
) -> Any:
    table, prefix = _expect(dict, value, key), f"{key}." if key else ""
    if table.keys() != fields.keys():
        for name in () if tolerant else (name for name in table if name not in fields):
            raise FieldError(prefix + name, "unknown key", suggest(name, fields))
        table = {name: item for name, item in table.items() if name in fields}
        for name in fields:
            if name not in table and name not in kind._field_defaults:
                raise FieldError(prefix + name, "this key is required", "Add it.")
    return kind(**{name: fields[name](item, prefix + name) for name, item in table.items()})


def encode(value: Any) -> Any:
    """Plain data that `decode` reads back. Fields that hold their default are left out."""
    if hasattr(value, "_fields"):
        defaults = value._field_defaults
        return {
            name: encode(item)
            for name, item in zip(value._fields, value, strict=True)
            if name not in defaults or item != defaults[name]
        }
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {name: encode(item) for name, item in value.items()}
    return value


def key_of(record: Any, released: int) -> list[Any]:
    """A record as part of a stored name, which adding a field to it must not change.

    The first `released` fields count by position, and later ones only if they are set.
    """
    later = {
        name: value for name, value in encode(record).items() if name in record._fields[released:]
    }
    return [*record[:released], later] if later else list(record[:released])


def read_document(
    kind: type[Record], path: str, syntax: Literal["TOML", "JSON"], schema: int
) -> Record:
    """Reads a file that people edit, whose `schema` key must not be newer than ours."""
    return decode_document(kind, parse_file(path, syntax), path, schema)


def decode_document(kind: type[Record], table: object, where: str, schema: int) -> Record:
    found = table.get("schema") if isinstance(table, dict) else None
    if type(found) is int and not 1 <= found <= schema:
        raise RecipeError(
            f"{where}: schema: this extdeps reads schema {schema}, and the file has {found}",
            "Upgrade extdeps." if found > schema else f"Set schema to {schema}.",
        )
    try:
        return decode(kind, table)
    except FieldError as error:
        raise RecipeError(f"{where}: {error}", error.hint or "Correct that value.") from None


def parse_file(path: str, syntax: Literal["TOML", "JSON"], limit: int = MAX_FILE_BYTES) -> Any:
    return parse_text(read_text(path, limit), syntax, path)


def parse_text(text: str, syntax: Literal["TOML", "JSON"], path: str) -> Any:
    try:
        return _parse_toml(text, path) if syntax == "TOML" else json.loads(text)
    except (ValueError, RecursionError) as error:
        is_conflict = any(f"\n{sign * 7}" in f"\n{text}" for sign in "<=>")
        why = "it has the markers of a merge conflict" if is_conflict else error
        raise RecipeError(f"{path} is not valid {syntax}: {why}", "Correct it there.") from None


def _parse_toml(text: str, path: str) -> Any:
    import tomllib

    for number, line in enumerate(text.split("\n"), 1):
        if line.count(".") >= MAX_KEY_PARTS and re.search(
            f"(?:{_KEY_PART}){{{MAX_KEY_PARTS}}}", line
        ):
            raise RecipeError(
                f"{path}: line {number} has a dotted key past the limit of {MAX_KEY_PARTS} parts",
                "Correct it there.",
            )
    return tomllib.loads(text)


def read_text(path: str, limit: int = MAX_FILE_BYTES) -> str:
    facts.note_content(path)
    try:
        with open(path, "rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise RecipeError(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if len(content) > limit:
        raise RecipeError(
            f"{path} is larger than the limit of {limit >> 20} MiB",
            f"Check that {os.path.basename(path)} is the right file, or split it.",
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RecipeError(f"{path} is not UTF-8 text", "Save it as UTF-8.") from None

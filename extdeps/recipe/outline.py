"""The little of a recipe that it takes to find its download in the store.

Reading TOML into the schema, and importing both, is a third of a warm load. An outline follows
from the recipe's text and the architecture alone, and is named by them, so it is never stale.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from extdeps.errors import Error
from extdeps.records import MAX_FILE_BYTES
from extdeps.store.digests import digest_key
from extdeps.store.files import read_record, write_record
from extdeps.store.layout import Store

if TYPE_CHECKING:
    from extdeps.recipe.catalogue import RecipeFile


class Outline(NamedTuple):
    name: str
    summary: str
    smoke_source: str
    entries: Mapping[str, str]
    """The name of each download's entry, by version, in order of choice."""
    packages: tuple[str, ...]
    """With underscores."""


def read_outline(recipe_path: str, store: Store, machine: str) -> Outline | None:
    return read_record(Outline, _place(recipe_path, store, machine))


def keep_outline(file: "RecipeFile", store: Store, machine: str) -> None:
    """Does nothing for a recipe that cannot be outlined, or a store that cannot be written."""
    from extdeps.recipe.catalogue import read_recipe

    outline = _outline_of(file, machine)
    if outline is None:
        return
    with suppress(Error, OSError):
        place = _place(file.path, store, machine)
        # The text may have been edited since `file` was read, and `place` names the new text.
        if read_record(Outline, place) != outline and read_recipe(file.path) == file:
            os.makedirs(store.outlines, exist_ok=True)
            write_record(place, outline)


def _outline_of(file: "RecipeFile", machine: str) -> Outline | None:
    from extdeps.recipe import variants

    recipe, platform = file.recipe, variants.Platform(machine)
    if recipe.needs or recipe.kernel or recipe.detect.within or variants.depends_on_cuda(recipe):
        return None
    fitting = [one for one in variants.variants_for(recipe, platform) if one.archive]
    entries: dict[str, str] = {}
    for variant in fitting:
        entries.setdefault(variant.version, variants.entry_name(recipe, variant, platform))
    packages = tuple(package for one in fitting for package in variants.packages_of(one))
    return Outline(recipe.name, recipe.summary, recipe.smoke.source, entries, packages)


def _place(recipe_path: str, store: Store, machine: str) -> str:
    with open(recipe_path, "rb") as file:
        text = file.read(MAX_FILE_BYTES + 1).decode("latin-1")
    return os.path.join(store.outlines, f"{digest_key([text, machine])}.json")

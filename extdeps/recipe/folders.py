"""Where recipes and their parts lie."""

import os

from extdeps.settings import Settings
from extdeps.store.files import list_folder

FILE_NAME = "recipe.toml"

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Inside the package in a wheel, and beside it in a checkout.
SHIPPED = os.path.join(_PACKAGE, "recipes")
if not os.path.isdir(SHIPPED):
    SHIPPED = os.path.join(os.path.dirname(_PACKAGE), "recipes")


def searched_folders(settings: Settings) -> list[str]:
    return [*settings.paths("EXTDEPS_RECIPES"), SHIPPED]


def recipe_file(path: str) -> str:
    """`path` is a recipe's folder, or its file."""
    return os.path.join(path, FILE_NAME) if os.path.isdir(path) else path


def ops_folder(recipe_folder: str) -> str | None:
    folder = os.path.join(recipe_folder, "ops")
    return folder if list_folder(folder) else None

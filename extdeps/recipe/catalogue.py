"""Finding and reading recipes."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from extdeps import records
from extdeps.errors import RecipeError, suggest
from extdeps.recipe.folders import FILE_NAME, ops_folder, recipe_file, searched_folders
from extdeps.recipe.schema import SCHEMA, Recipe
from extdeps.recipe.spec import Spec, parse_spec
from extdeps.settings import Settings
from extdeps.store.files import list_folder


class RecipeFile(NamedTuple):
    path: str
    recipe: Recipe

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    @property
    def smoke_source(self) -> str:
        return os.path.join(self.folder, self.recipe.smoke.source)

    @property
    def ops_folder(self) -> str | None:
        return ops_folder(self.folder)

    @property
    def needs(self) -> list[Spec]:
        try:
            return [parse_spec(need, self.folder) for need in self.recipe.needs]
        except RecipeError as error:
            raise RecipeError(f"{self.path}: needs: {error.message}", error.hint) from None


def read_recipe(path: str) -> RecipeFile:
    """Reads a recipe folder, or a recipe file."""
    path = recipe_file(path)
    file = RecipeFile(path, records.read_document(Recipe, path, "TOML", SCHEMA))
    if not os.path.isfile(file.smoke_source):
        raise RecipeError(
            f"{path}: smoke.source: there is no file {file.smoke_source}",
            "Write a program there that uses the library and exits with 0 if it works.",
        )
    provides = file.recipe.provides
    if not (provides.headers or provides.libraries or provides.programs):
        raise RecipeError(
            f"{path}: provides: names nothing", "Give it 'headers', 'libraries' or 'programs'."
        )
    return file


class Catalogue:
    """The recipes in EXTDEPS_RECIPES, then ours. The first of a name wins."""

    def __init__(self, settings: Settings) -> None:
        self._folders = searched_folders(settings)
        self._read: dict[str, RecipeFile] = {}

    def find(self, spec: Spec) -> RecipeFile:
        if spec.path:
            return self._recipe_at(spec.path)
        for folder in self._folders:
            # Reading only the folder of that name keeps a load quick, and others' mistakes out.
            named = os.path.join(folder, spec.name, FILE_NAME)
            if os.path.isfile(named) and self._recipe_at(named).name == spec.name:
                return self._recipe_at(named)
            for file in self._readable(folder):
                if spec.name in (file.name, *file.recipe.aliases):
                    return file
        raise self._unknown(spec.name)

    def everything(self) -> tuple[list[RecipeFile], list[RecipeError]]:
        """Every recipe by name, and what is wrong with those that cannot be read."""
        by_name: dict[str, RecipeFile] = {}
        problems: list[RecipeError] = []
        for folder in self._folders:
            for file in self._readable(folder, problems):
                by_name.setdefault(file.name, file)
        return [by_name[name] for name in sorted(by_name)], problems

    def _recipe_at(self, path: str) -> RecipeFile:
        if path not in self._read:
            self._read[path] = read_recipe(path)
        return self._read[path]

    def _readable(
        self, folder: str, problems: list[RecipeError] | None = None
    ) -> Iterator[RecipeFile]:
        problems = [] if problems is None else problems
        if not os.path.isdir(folder):
            problems.append(RecipeError(f"EXTDEPS_RECIPES names {folder}, which is not a folder"))
        for name in ("", *list_folder(folder)):
            path = os.path.join(folder, name, FILE_NAME)
            try:
                if os.path.isfile(path):
                    yield self._recipe_at(path)
            except RecipeError as error:
                problems.append(error)

    def _unknown(self, name: str) -> RecipeError:
        files, problems = self.everything()
        lines = [f"there is no recipe named '{name}'", *(error.message for error in problems)]
        if os.path.isfile(os.path.join(name, FILE_NAME)):
            hint = f"For the recipe in the folder of that name, write ./{name}"
        else:
            hint = suggest(name, (word for file in files for word in _names_of(file)))
        return RecipeError("\n  ".join(lines), hint)


def _names_of(file: RecipeFile) -> tuple[str, ...]:
    return (file.name, *file.recipe.aliases)

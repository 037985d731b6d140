"""Finding and reading recipes."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from extdeps import facts, records
from extdeps.errors import RecipeError, suggest
from extdeps.recipe.names import index_of
from extdeps.recipe.needs import needs_first
from extdeps.recipe.schema import RECIPE_SCHEMA, Provides, Recipe, Smoke, Variant
from extdeps.recipe.spec import Spec, parse_spec
from extdeps.settings import Settings

RECIPE_FILE = "recipe.toml"
SAVED = "recipes-v1"
"""The folder in which `build --dest` saves the recipes that a lock file names."""

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Inside the package in a wheel, and beside it in a checkout.
SHIPPED = os.path.join(_PACKAGE, "recipes")
if not os.path.isdir(SHIPPED):
    SHIPPED = os.path.join(os.path.dirname(_PACKAGE), "recipes")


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
    def is_saved(self) -> bool:
        return os.path.dirname(self.folder).endswith(f"/{SAVED}")

    @property
    def smoke_source(self) -> str:
        return os.path.join(self.folder, self.recipe.smoke.source)

    @property
    def ops_folder(self) -> str | None:
        folder = os.path.join(self.folder, "ops")
        return folder if not self.recipe.is_generated and facts.names_in(folder, "") else None

    def has_ops_for(self, version: str) -> bool:
        return bool(self.ops_folder) and Spec(constraint=self.recipe.ops_versions).admits(version)

    @property
    def needs(self) -> list[Spec]:
        return self._specs("needs", self.recipe.needs)

    @property
    def tools(self) -> list[Spec]:
        return self._specs("tools", self.recipe.tools)

    def _specs(self, key: str, texts: Sequence[str]) -> list[Spec]:
        try:
            return [parse_spec(text, self.folder) for text in texts]
        except RecipeError as error:
            raise RecipeError(f"{self.path}: {key}: {error.message}", error.hint) from None

    @property
    def needs_and_host(self) -> list[Spec]:
        within = self.recipe.detect.within
        return [*self.needs, Spec(within)] if within else self.needs

    def needs_nvcc(self, variant: Variant | None) -> bool:
        """Whether installing it compiles device code with another recipe's compiler."""
        steps = variant.build if variant else ()
        compiles = self.smoke_source.endswith(".cu") or any(step.cuda_sources for step in steps)
        return compiles and "nvcc" not in self.recipe.provides.programs


def read_recipe(path: str) -> RecipeFile:
    """Reads a recipe folder, or a recipe file."""
    path = os.path.join(path, RECIPE_FILE) if facts.is_folder(path) else path
    recipe = records.read_document(Recipe, path, "TOML", RECIPE_SCHEMA)
    variants = (_anchored(variant, os.path.dirname(path)) for variant in recipe.variant)
    variants = (variant._replace(build=variant.build or recipe.build) for variant in variants)
    file = RecipeFile(path, recipe._replace(variant=tuple(variants)))
    if not facts.is_file(file.smoke_source):
        raise RecipeError(
            f"{path}: smoke.source: there is no file {file.smoke_source}",
            "Write a program there that uses the library and exits with 0 if it works.",
        )
    provides = file.recipe.provides
    if not (
        provides.headers or provides.libraries or provides.programs or provides.static_libraries
    ):
        raise RecipeError(
            f"{path}: provides: names nothing", "Give it 'headers', 'libraries' or 'programs'."
        )
    return file


def _anchored(variant: Variant, folder: str) -> Variant:
    """With each archive that is named relative to the recipe given its whole path."""

    def whole(url: str) -> str:
        return os.path.normpath(os.path.join(folder, url)) if url.startswith(".") else url

    archives = (
        archive._replace(urls=tuple(map(whole, archive.urls))) for archive in variant.archive
    )
    return variant._replace(archive=tuple(archives))


def _generated_recipe(name: str) -> RecipeFile:
    index, _, package = name.partition(":")
    recipe = Recipe(
        RECIPE_SCHEMA, name, f"The {index} package {package}", "", Provides(), Smoke("")
    )
    return RecipeFile(name, recipe._replace(variant=(Variant(packages=(name,)),)))


class Catalogue:
    """The recipes in EXTDEPS_RECIPES, then ours, then the project's. The first of a name wins."""

    def __init__(
        self,
        settings: Settings,
        project: Callable[[], Sequence[Spec]] = tuple,
        saved: str = "",
    ) -> None:
        """`saved` is a folder that comes before all."""
        self._project = project
        self._folders = [*filter(None, [saved]), *settings.paths("EXTDEPS_RECIPES"), SHIPPED]
        self._read: dict[str, RecipeFile] = {}
        self._needs: dict[str, list[RecipeFile]] = {}
        self.warnings: dict[str, str] = {}
        """By the problem that each tells of."""

    def find(self, spec: Spec) -> RecipeFile:
        if spec.path:
            return self._recipe_at(spec.path)
        if index_of(spec.name):
            spec.admits("0")  # which refuses a malformed one
            return _generated_recipe(spec.name)
        problems: list[RecipeError] = []
        for folder in self._folders:
            if file := self._find_in(folder, spec.name, problems):
                # Any of these may have been meant in its place.
                for message in sorted(error.message for error in problems):
                    warning = f"Using {file.path} for {spec.name}, but {message}"
                    self.warnings.setdefault(message, warning)
                return file
        for file in (self._recipe_at(listed.path) for listed in self._project() if listed.path):
            if spec.name in _names_of(file):
                return file
        raise self._unknown(spec.name)

    def _find_in(self, folder: str, name: str, problems: list[RecipeError]) -> RecipeFile | None:
        # Reading only the folder of that name keeps a load quick, and others' mistakes out.
        named = os.path.join(folder, name, RECIPE_FILE)
        if facts.is_file(named) and self._recipe_at(named).name == name:
            return self._recipe_at(named)
        found = next(
            (file for file in self._readable(folder, problems) if name in _names_of(file)), None
        )
        if found is None and facts.exists(os.path.dirname(named)):
            problems.append(RecipeError(f"{named} is missing, or names another library"))
        return found

    def with_needs(self, file: RecipeFile) -> list[RecipeFile]:
        """The recipe, after all that it needs or lies within. Raises for a circle."""
        try:
            return needs_first([file], self._needed_by, lambda file: file.path)
        except RecipeError as error:
            where = f"{file.path}: " if error.message.startswith("needs:") else ""
            raise RecipeError(where + error.message, error.hint) from None

    def _needed_by(self, file: RecipeFile) -> list[RecipeFile]:
        if file.path not in self._needs:
            specs = [*file.needs_and_host, *file.tools]
            try:
                self._needs[file.path] = list(map(self.find, specs))
            except RecipeError as error:
                raise RecipeError(f"{file.path}: needs: {error.message}", error.hint) from None
        return self._needs[file.path]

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
        if not facts.is_folder(folder):
            problems.append(RecipeError(f"EXTDEPS_RECIPES names {folder}, which is not a folder"))
        elif not os.access(folder, os.R_OK | os.X_OK):
            problems.append(RecipeError(f"EXTDEPS_RECIPES names {folder}, which cannot be read"))
        for name in ("", *facts.names_in(folder, "")):
            path = os.path.join(folder, name, RECIPE_FILE)
            try:
                if facts.exists(path):
                    yield self._recipe_at(path)
            except RecipeError as error:
                problems.append(error)

    def _unknown(self, name: str) -> RecipeError:
        files, problems = self.everything()
        lines = [f"there is no recipe named '{name}'", *(error.message for error in problems)]
        if facts.is_file(os.path.join(name, RECIPE_FILE)):
            hint = f"For the recipe in the folder of that name, write ./{name}"
        else:
            hint = suggest(name, (word for file in files for word in _names_of(file)))
            hint += f" For conda-forge's package of that name, write conda:{name}"
        return RecipeError("\n  ".join(lines), hint)


def _names_of(file: RecipeFile) -> tuple[str, ...]:
    return (file.name, *file.recipe.aliases)

"""A plan: for each library, the copies that could serve, in order of choice. It is plain data."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from extdeps.errors import Error
from extdeps.recipe.catalogue import Catalogue, RecipeFile
from extdeps.recipe.schema import Recipe, Variant
from extdeps.recipe.spec import Spec
from extdeps.recipe.variants import Platform, entry_name
from extdeps.resolving.found import FoundLibrary, Rejection
from extdeps.resolving.lockfile import LockedLibrary, with_digests
from extdeps.resolving.solutions import Solution, is_view

PinKey = tuple[str, Platform]


class Candidate(NamedTuple):
    """A found copy, or else the library's download."""

    entry: str
    """Where the store has it, or would have it. Empty for a download that is not solved."""
    found: FoundLibrary | None = None
    may_download: bool = False
    is_override: bool = False
    """If an override fails, no other copy may take its place."""

    def __str__(self) -> str:
        if self.found:
            return str(self.found.place)
        return "a download" if self.may_download else f"{self.entry} (the store)"


class PlannedLibrary(NamedTuple):
    """One library on one platform."""

    file: RecipeFile
    specs: tuple[Spec, ...]
    """Every SPEC that asks for it."""
    platform: Platform
    is_tool: bool = False
    """Whether it is needed only to build or test the others."""
    variant: Variant | None = None
    """Its download. Without one, it can only be found."""
    solution: Solution | None = None
    pin: LockedLibrary | None = None
    candidates: Sequence[Candidate | Rejection] = ()
    error: Error | None = None
    """Why it cannot be had at all. The other libraries may still be."""
    solve_error: Error | None = None
    """Why its download cannot be solved. A found copy may still serve."""

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def key(self) -> PinKey:
        return self.name, self.platform

    @property
    def constraint(self) -> str:
        return ",".join(sorted({spec.constraint for spec in self.specs} - {""}))

    def admits(self, version: str, build: str | None = None) -> bool:
        return all(spec.admits(version, build) for spec in self.specs)

    @property
    def download(self) -> Variant | None:
        """Its variant, with every digest that the lock file has for it."""
        return with_digests(self.variant, self.pin) if self.variant and self.pin else self.variant

    @property
    def is_unsolved(self) -> bool:
        return bool(self.variant and self.variant.is_unsolved)

    @property
    def prefix(self) -> str:
        """The name of the shared prefix that it is a view of, if it is one."""
        is_shared = self.variant and is_view(self.file.recipe, self.variant)
        return self.solution.prefix if self.solution and is_shared else ""

    @property
    def plain_entry_name(self) -> str:
        """That of its download, if no prefix and no lock file has a part in it."""
        assert self.variant
        return entry_name(self.file.recipe, self.variant, self.platform)

    @property
    def narrowed_recipe(self) -> Recipe:
        """The recipe with no download but this one."""
        recipe = self.file.recipe
        blank = (variant._replace(archive=(), packages=()) for variant in recipe.variant)
        return recipe._replace(variant=(self.variant,) if self.variant else tuple(blank))


class Plan(NamedTuple):
    roots: tuple[str, ...]
    """For each SPEC, its key in `libraries`."""
    libraries: Mapping[str, PlannedLibrary]
    """By their recipes' paths."""
    keys: Mapping[Spec, str]
    """For each SPEC that a recipe names."""
    warnings: tuple[str, ...] = ()
    is_exact: bool = True
    """False if a solution for another target stands in, since none can be made now."""

    def whole(self) -> list[PlannedLibrary]:
        """All its libraries. Raises if any cannot be had."""
        for planned in self.libraries.values():
            if error := planned.error or planned.solve_error:
                raise error
        return list(self.libraries.values())


class Lock(NamedTuple):
    """A lock file that agrees with its project and its recipes: a plan for each platform."""

    path: str
    specs: Sequence[Spec]
    cuda: tuple[str, ...]
    libraries: Mapping[PinKey, PlannedLibrary]
    catalogue: Catalogue
    allows_others: bool = False
    is_published: bool = False
    """Whether it came without its project, as in a package."""

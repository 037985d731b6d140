"""What a lock file admits: one build of each library on each platform."""

from collections.abc import Mapping
from typing import NamedTuple

from extdeps.errors import RecipeError
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.schema import Recipe, Variant
from extdeps.recipe.spec import GXX, LIBGOMP, Spec
from extdeps.recipe.variants import Platform
from extdeps.resolve.lockfile import LockedLibrary


class Choice(NamedTuple):
    """One library on one platform. Without a variant, it can only be found."""

    file: RecipeFile
    platform: Platform
    variant: Variant | None
    specs: tuple[Spec, ...]
    """How the project and the other recipes ask for it."""

    def admits(self, version: str) -> bool:
        return all(spec.admits(version) for spec in self.specs)

    @property
    def constraint(self) -> str:
        return ",".join(sorted({spec.constraint for spec in self.specs} - {""}))

    @property
    def key(self) -> tuple[str, Platform]:
        return self.file.name, self.platform

    @property
    def narrowed_recipe(self) -> Recipe:
        """The recipe with no download but this one."""
        recipe = self.file.recipe
        if self.variant:
            return recipe._replace(variant=(self.variant,))
        return recipe._replace(
            variant=tuple(one._replace(archive=(), packages=()) for one in recipe.variant)
        )


class Lock(NamedTuple):
    """A lock file that agrees with its project and its recipes."""

    path: str
    specs: list[Spec]
    cuda: tuple[str, ...]
    pins: Mapping[tuple[str, Platform], tuple[Choice, LockedLibrary]]
    allows_others: bool = False

    def governs(self, name: str) -> bool:
        """What extdeps itself needs on a bare machine is pinned by its recipe, if not here."""
        is_free = self.allows_others or name in (GXX.name, LIBGOMP.name)
        return not is_free or any(name == pinned for pinned, _ in self.pins)

    @property
    def pinned(self) -> dict[tuple[str, Platform], LockedLibrary]:
        return {key: pinned for key, (_, pinned) in self.pins.items()}

    def locate(self, spec: Spec) -> Spec:
        """Lets a name stand for a recipe that the project lists by its path."""
        files = (choice.file for choice, _ in self.pins.values())
        paths = (one.path for one in files if one.name == spec.name and not one.recipe.is_generated)
        return spec._replace(path=next(paths, spec.path))

    def pin(self, file: RecipeFile, platform: Platform) -> tuple[Choice, LockedLibrary]:
        if (file.name, platform) not in self.pins:
            raise self._unpinned(file.name, platform)
        choice, pinned = self.pins[file.name, platform]
        if choice.file.recipe != file.recipe:
            raise RecipeError(
                f"{self.path} pins the {file.name} of {choice.file.path}, not that of {file.path}",
                "Use that recipe, or list this one in [tool.extdeps] and run `extdeps lock`.",
            )
        return choice, pinned

    def _unpinned(self, name: str, platform: Platform) -> RecipeError:
        if others := [str(where) for other, where in self.pins if other == name]:
            return RecipeError(
                f"{self.path} pins {name} for {', '.join(others)}, and not for {platform}",
                "Widen 'platforms' or 'cuda' in [tool.extdeps] and run `extdeps lock`, or choose "
                "a pinned CUDA with EXTDEPS_CUDA.",
            )
        return RecipeError(
            f"{self.path} does not pin {name}",
            "Add it to 'libraries' in [tool.extdeps], and run `extdeps lock`.",
        )

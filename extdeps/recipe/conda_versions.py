"""Conda's rules for versions and builds. rattler knows them; this part of it starts no thread."""

from rattler import MatchSpec, PackageRecord, Version
from rattler.exceptions import InvalidMatchSpecError, InvalidVersionError
from rattler.package import BuildString

from extdeps.errors import RecipeError
from extdeps.recipe.names import for_conda

_FORMS = "Write it as conda does: conda:gsl=2.7, conda:hdf5>=1.14 or conda:libblas=*=*mkl."


def parse_match(name: str, constraint: str) -> MatchSpec:
    try:
        match = MatchSpec(for_conda(name, constraint))
    except InvalidMatchSpecError as error:
        raise RecipeError(f"'conda:{name}{constraint}' is not a SPEC: {error}", _FORMS) from None
    # What is installed could not be told to fit these.
    others = ("channel", "subdir", "build_number", "file_name", "md5", "sha256", "extras")
    for key in (key for key in (*others, "condition") if getattr(match, key) is not None):
        raise RecipeError(
            f"'conda:{name}{constraint}' names a {key}, but a SPEC has only a version and a build",
            f"{_FORMS} EXTDEPS_CONDA_CHANNEL chooses the channel.",
        )
    return match


def admits(name: str, constraint: str, version: str, build: str | None = None) -> bool:
    """Without a `build`, any will do."""
    match = parse_match(name, constraint)
    if build is None:
        match = MatchSpec(f"{name} {match.version or '*'}")
    try:
        return match.matches(PackageRecord(name, version, BuildString(build or "0"), 0, "noarch"))
    except InvalidVersionError:
        return False


def version_key(version: str) -> Version:
    """For sorting. It orders the versions of wheels too."""
    try:
        return Version(version)
    except InvalidVersionError:
        return Version("0")

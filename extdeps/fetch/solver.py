"""Giving variants that name packages their versions and archives, from the index."""

from collections.abc import Sequence

from extdeps import events
from extdeps.errors import FetchError, NotFoundError, RecipeError
from extdeps.fetch.fetcher import Fetcher
from extdeps.fetch.pins import SourceError, UnsolvableError
from extdeps.recipe.schema import Archive, Variant
from extdeps.recipe.spec import Spec, parse_spec
from extdeps.resolve.solutions import PackageRequest

_Package = tuple[Spec, str]
"""Its name, without the index, and a pattern for a conda package's build."""


def solve(
    group: Sequence[PackageRequest], fetcher: Fetcher, keep: Sequence[Archive] = ()
) -> dict[PackageRequest, Variant]:
    """Solves those of one `group` together, and stays with the packages in `keep` where it can.

    Raises NotFoundError if nothing fits, and FetchError if the index gives no answer.
    """
    names = ", ".join(one.name + one.constraint for one in group)
    try:
        with events.task(f"Solving {names}"):
            packages = {one: _packages(one, fetcher, keep) for one in group}
            asked = [package for own in packages.values() for package in own]
            solved = _ask_index(group[0], asked, fetcher, keep)
    except UnsolvableError as error:
        raise NotFoundError(str(error), error.hint) from None
    except SourceError as error:
        raise FetchError(f"cannot solve {names}: {error}", error.hint or "Try again.") from None
    variants = {}
    for one in group:
        archives = _closure([spec.name for spec, _ in packages[one]], solved)
        variants[one] = one.solved(archives[0].package_version, archives)
    return variants


def _packages(
    unsolved: PackageRequest, fetcher: Fetcher, keep: Sequence[Archive]
) -> list[_Package]:
    """The SPEC's constraint holds for the first. The others may name the version that it gets."""
    first, *others = unsolved.variant.packages
    spec, build = _parse(first, unsolved)
    leader = spec.within(unsolved.constraint), build
    if "{" in "".join(others):
        version = _ask_index(unsolved, [leader], fetcher, keep)[spec.name].package_version
        minor = ".".join(version.split(".")[:2])
        others = [one.replace("{version}", version).replace("{minor}", minor) for one in others]
        leader = spec._replace(constraint=f"=={version}"), build
    return [leader, *(_parse(text, unsolved) for text in others)]


def _parse(text: str, unsolved: PackageRequest) -> _Package:
    package, _, build = text.partition(" ")
    try:
        spec = parse_spec(package)
    except RecipeError as error:
        raise RecipeError(f"{unsolved.name}: packages: {error.message}", error.hint) from None
    return spec._replace(name=spec.name.partition(":")[2]), build.strip()


def _ask_index(
    first: PackageRequest, asked: Sequence[_Package], fetcher: Fetcher, keep: Sequence[Archive]
) -> dict[str, Archive]:
    where = fetcher.store, fetcher.settings, fetcher.offline
    arch, is_conda = first.platform.arch, first.is_conda
    keep = [archive for archive in keep if bool(archive.subdir) == is_conda]
    if is_conda:
        from extdeps.fetch.conda import Channel

        archives = Channel(*where).solve(asked, arch, keep)
    else:
        from extdeps.fetch.wheels import solve_wheels

        # A recipe says for itself what else it needs.
        archives = solve_wheels([spec for spec, _ in asked], arch, keep, ":" in first.name, *where)
    return {archive.package_name: archive for archive in archives}


def _closure(roots: Sequence[str], solved: dict[str, Archive]) -> list[Archive]:
    """The roots, and then by name all that they need."""
    names = list(roots)
    for name in names:
        names += [need for need in solved[name].needs if need not in names]
    return [solved[name] for name in (*roots, *sorted(names[len(roots) :]))]

"""Asking a conda channel or pip's index which packages fit some requests."""

from collections.abc import Mapping, Sequence

from extdeps import events
from extdeps.errors import FetchError, NotFoundError, RecipeError
from extdeps.fetch.conda import Channel, CondaTask
from extdeps.fetch.fetcher import Fetcher
from extdeps.fetch.pins import SourceError, UnsolvableError
from extdeps.fetch.wheels import solve_wheels
from extdeps.recipe.channels import address_key, channel_setting
from extdeps.recipe.names import CONDA, index_of
from extdeps.recipe.schema import Archive
from extdeps.recipe.spec import Spec, parse_spec
from extdeps.resolving.solutions import (
    PackageRequest,
    Solution,
    Target,
    closure,
    cuda_version_among,
)


def solve(
    group: Mapping[str, PackageRequest],
    target: Target,
    fetcher: Fetcher,
    keep: Sequence[Archive] = (),
    keep_cuda_builds: bool = True,
    pinned: Sequence[Archive] = (),
) -> dict[str, Solution]:
    """Solves a group together, and stays with the packages in `keep` where it can.

    It keeps to those that are `pinned`, unless there is no solution then.
    Raises NotFoundError if nothing fits, and FetchError if the index gives no answer.
    """
    names = ", ".join(map(str, group.values()))
    index = _Index(next(iter(group.values())), target, fetcher, keep, keep_cuda_builds)
    try:
        with events.task(f"Solving {names} for {target.arch}"):
            asked = {key: index.specs_of(request) for key, request in group.items()}
            everything = [spec for specs in asked.values() for spec in specs]
            try:
                whole = index.ask(everything, pinned)
            except UnsolvableError:
                if not pinned:
                    raise
                whole = index.ask(everything)
    except UnsolvableError as error:
        raise NotFoundError(str(error), error.hint) from None
    except SourceError as error:
        raise FetchError(f"cannot solve {names}: {error}", error.hint or "Try again.") from None
    roots = {key: list(dict.fromkeys(spec.name for spec in asked[key])) for key in group}
    closures = {key: closure(roots[key], whole.archive) for key in group}
    # What the solver added for a reason that no package's needs show.
    rest = [
        item
        for item in whole.archive
        if all(item not in packages for packages in closures.values())
    ]
    return {
        key: whole._replace(
            packages=request.variant.packages,
            version=closures[key][0].package_version,
            archive=(*closures[key], *(rest if request.package_index == CONDA else ())),
            specs=tuple(sorted(map(str, group.values()))),
        )
        for key, request in group.items()
    }


class _Index:
    def __init__(
        self,
        first: PackageRequest,
        target: Target,
        fetcher: Fetcher,
        keep: Sequence[Archive],
        keep_cuda_builds: bool,
    ) -> None:
        self._first, self._target, self._fetcher = first, target, fetcher
        self._keep = [
            package for package in keep if bool(package.subdir) == (first.package_index == CONDA)
        ]
        self._keep_cuda_builds = keep_cuda_builds

    def specs_of(self, request: PackageRequest) -> list[Spec]:
        """The constraints hold for the first package. The others may name the version it gets."""
        first, *others = request.variant.packages
        specs = _parse(first, request)
        specs += [Spec(specs[0].name, constraint=text) for text in request.constraints]
        if "{" in "".join(others):
            version = closure([specs[0].name], self.ask(specs).archive)[0].package_version
            minor = ".".join(version.split(".")[:2])
            release = version.partition(".post")[0]  # one package may be published again alone
            others = [
                text.replace("{version}", release).replace("{minor}", minor) for text in others
            ]
            specs.append(Spec(specs[0].name, constraint=f"=={version}"))
        return specs + [spec for text in others for spec in _parse(text, request)]

    def ask(self, specs: Sequence[Spec], pinned: Sequence[Archive] = ()) -> Solution:
        """With all the packages in `archive`."""
        target, fetcher = self._target, self._fetcher
        constrained = {spec.name for spec in specs if spec.constraint}
        specs = [
            spec for spec in dict.fromkeys(specs) if spec.constraint or spec.name not in constrained
        ]
        whole = Solution((), target.arch, "", (), glibc=target.glibc)
        if self._first.package_index != CONDA:
            with_needs = bool(index_of(self._first.name))  # a recipe names its needs itself
            wheels = solve_wheels(specs, target.glibc, self._keep, with_needs, fetcher)
            return whole._replace(archive=tuple(wheels))
        task = CondaTask(specs, *target, self._keep, self._keep_cuda_builds, pinned)
        answer = Channel(fetcher.store, fetcher.settings, fetcher.offline).solve(task)
        of_driver = target.driver.partition(".")[0] if answer.needs_driver else ""
        return whole._replace(
            archive=tuple(answer.packages),
            channel=address_key(channel_setting(fetcher.settings)),
            cuda_matters=answer.cuda_matters,
            cuda=target.cuda if answer.cuda_matters else "",
            driver=target.driver if answer.cuda_matters else "",
            needs_cuda=cuda_version_among(answer.packages) or of_driver,
        )


def _parse(text: str, request: PackageRequest) -> list[Spec]:
    """Without the index. In a recipe, a space comes before a pattern for the build."""
    package, _, build = text.partition(" ")
    try:
        spec = parse_spec(package)
    except RecipeError as error:
        raise RecipeError(f"{request.name}: packages: {error.message}", error.hint) from None
    spec = spec._replace(name=spec.name.partition(":")[2])
    is_build = build.strip() and request.package_index == CONDA
    return [spec, spec._replace(constraint=f"=*={build.strip()}")] if is_build else [spec]

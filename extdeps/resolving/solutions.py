"""A request for packages, the target that it is solved for, and the solution that is stored."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from extdeps.recipe.names import CONDA, index_of
from extdeps.recipe.schema import Archive, Provides, Recipe, Variant
from extdeps.recipe.spec import Spec, version_order
from extdeps.store.digests import digest_key

Key = TypeVar("Key")
SOLUTION_FILE = "solution.json"
"""Ends the name of each, in the store and in a mirror."""


class Target(NamedTuple):
    """The machine to serve."""

    arch: str
    glibc: str
    cuda: str = ""
    """Such as 12 or 12.4. If it is empty, recipes take what this machine would choose."""
    driver: str = ""
    """The newest CUDA that its driver supports. Without one, `cuda` has no bearing on packages."""

    def with_cuda_builds(self) -> "Target":
        """For a machine whose driver can run any release of `cuda`."""
        is_major = self.cuda and "." not in self.cuda
        return self._replace(driver=f"{self.cuda}.99" if is_major else self.cuda)


class Solution(NamedTuple):
    """One library's packages, with every input that they were solved from."""

    packages: tuple[str, ...]
    """The SPECs of its variant."""
    arch: str
    version: str
    archive: tuple[Archive, ...]
    """Those packages, and all that they need."""
    others: tuple[Archive, ...] = ()
    """The rest of its prefix."""
    specs: tuple[str, ...] = ()
    """All that were solved together. Release 0.1 kept none of the fields from `others` on."""
    channel: str = ""
    """The key of the channel's address."""
    glibc: str = ""
    cuda_matters: bool = False
    """Whether any of the packages has a build for CUDA. If not, `cuda` and `driver` are empty."""
    cuda: str = ""
    driver: str = ""
    needs_cuda: str = ""
    """The CUDA version that the chosen builds are for, if any."""
    beside: str = ""
    """The prefix of a lock file, if it was solved to go with that."""
    entry: str = ""
    """The name of the library's entry. A stored solution counts only while that is there."""
    installed_at: float = 0.0
    """When an explicit install last chose it."""

    @property
    def all_packages(self) -> list[Archive]:
        return [*self.archive, *self.others]

    @property
    def prefix(self) -> str:
        return digest_key(sorted(package.digest for package in self.all_packages))

    def file_name(self, entry_name: str) -> str:
        """It is stored under all of its inputs."""
        inputs = (
            self.specs,
            self.channel,
            self.arch,
            self.glibc,
            self.cuda,
            self.driver,
            self.beside,
        )
        return f"{entry_name}.{digest_key(inputs)[:12]}.{SOLUTION_FILE}"

    def is_solved_for(self, target: Target) -> bool:
        """Whether solving again would choose the same kind of build. A driver may be updated."""
        is_updated = _major(self.driver) == _major(target.driver) and (
            version_order(self.driver) <= version_order(target.driver)
        )
        return not self.cuda_matters or (self.cuda == target.cuda and is_updated)

    def runs_on(self, target: Target) -> bool:
        major, asked = _major(self.needs_cuda), target.cuda
        is_other_minor = "." in asked and "." in self.needs_cuda and asked != self.needs_cuda
        is_too_new = target.driver and version_order(major) > version_order(target.driver)
        return not major or not (is_too_new or is_other_minor or _major(asked) not in ("", major))


class PackageRequest(NamedTuple):
    """A variant that names packages, and has yet to get a version and archives."""

    name: str
    variant: Variant
    constraints: tuple[str, ...] = ()
    """On the first package."""

    @property
    def package_index(self) -> str:
        return index_of(self.variant.packages[0])

    def admits(self, package: Archive) -> bool:
        specs = (
            Spec(f"{self.package_index}:{package.package_name}", "", text)
            for text in self.constraints
        )
        return all(spec.admits(package.package_version, package.build) for spec in specs)

    def __str__(self) -> str:
        return self.name + ",".join(self.constraints)


def _major(version: str) -> str:
    return version.partition(".")[0]


def solved_variant(variant: Variant, archives: Sequence[Archive]) -> Variant:
    parts = {"root": variant.root, "keep": variant.keep, "drop": variant.drop}
    own = tuple(archive._replace(**parts) for archive in archives)  # type: ignore[arg-type]
    return variant._replace(version=archives[0].package_version, archive=own)


def is_view(recipe: Recipe, variant: Variant) -> bool:
    """Whether a library takes its conda packages as they are, and so can share their prefix."""
    is_conda = variant.packages and index_of(variant.packages[0]) == CONDA
    is_changed = variant.patch or variant.build or variant.links or variant.when.cuda
    has_other_needs = any(index_of(need) != CONDA for need in recipe.needs)
    has_own_folders = recipe.provides.lib_dirs != Provides().lib_dirs
    return bool(is_conda and not (is_changed or has_other_needs or has_own_folders))


def closure(roots: Sequence[str], packages: Iterable[Archive]) -> tuple[Archive, ...]:
    """The roots, and then by name all that they need."""
    by_name, names = {package.package_name: package for package in packages}, list(roots)
    for name in names:
        names += [need for need in by_name[name].needs if need in by_name and need not in names]
    return tuple(by_name[name] for name in (*roots, *sorted(names[len(roots) :])))


def are_consistent(solutions: Iterable[Solution]) -> bool:
    """Whether they have the same build of each package that they share."""
    digests: dict[str, str] = {}
    packages = (package for solution in solutions for package in solution.archive)
    return all(
        digests.setdefault(item.package_name, item.digest) == item.digest for item in packages
    )


def in_one_prefix(solutions: Mapping[Key, Solution]) -> dict[Key, Solution]:
    """Each with the packages of all the others."""
    everything = {item.digest: item for solution in solutions.values() for item in solution.archive}
    glibc = max((solution.glibc for solution in solutions.values()), default="")
    joined = {}
    for key, solution in solutions.items():
        others = sorted(everything.keys() - {package.digest for package in solution.archive})
        joined[key] = solution._replace(
            others=tuple(map(everything.__getitem__, others)), glibc=glibc
        )
    return joined


def cuda_version_among(packages: Iterable[Archive]) -> str:
    """conda-forge ties all that is built for CUDA to the package cuda-version."""
    versions = (item.package_version for item in packages if item.package_name == "cuda-version")
    return ".".join(next(versions, "").split(".")[:2])


def needing_newer_glibc(packages: Iterable[Archive], glibc: str) -> Archive | None:
    newest = version_order(glibc)
    return next((item for item in packages if version_order(item.oldest_glibc) > newest), None)

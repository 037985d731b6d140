"""Variants that name packages, and what solving them gave."""

import os
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from extdeps.recipe.schema import CONDA, Archive, Variant
from extdeps.recipe.spec import Spec
from extdeps.recipe.variants import Platform
from extdeps.store.files import read_record

SOLUTION_FILE = "solution.json"


class Solution(NamedTuple):
    """Kept in an entry and in a mirror, so that the same SPEC needs no index again."""

    packages: tuple[str, ...]
    arch: str
    version: str
    archive: tuple[Archive, ...]


class PackageRequest(NamedTuple):
    """One library's variant that has yet to get a version and archives."""

    name: str
    variant: Variant
    platform: Platform
    constraint: str

    @classmethod
    def of(cls, name: str, variant: Variant, platform: Platform, spec: Spec) -> "PackageRequest":
        is_default = variant.version and spec.admits(variant.version)
        constraint = f"=={variant.version}" if is_default else spec.constraint
        return cls(name, variant, platform, constraint)

    @property
    def is_conda(self) -> bool:
        return self.variant.packages[0].startswith(CONDA)

    @property
    def group(self) -> Hashable:
        """Equal for those that are solved together. A recipe's wheels depend on nothing else."""
        stands_alone = not self.is_conda and ":" not in self.name
        return self if stands_alone else (self.is_conda, self.platform.arch)

    def solved(self, version: str, archives: Iterable[Archive]) -> Variant:
        variant = self.variant
        parts = (
            one._replace(root=variant.root, keep=variant.keep, drop=variant.drop)
            for one in archives
        )
        return variant._replace(version=version, archive=tuple(parts))

    def fits(self, solution: Solution) -> bool:
        is_same = (solution.packages, solution.arch) == (self.variant.packages, self.platform.arch)
        return is_same and Spec(constraint=self.constraint).admits(solution.version)


def solution_of(variant: Variant, arch: str) -> Solution:
    return Solution(variant.packages, arch, variant.version, variant.archive)


def read_solution(entry: str) -> Solution | None:
    return read_record(Solution, os.path.join(entry, SOLUTION_FILE))


def are_consistent(variants: Sequence[Variant]) -> bool:
    """Whether they have the same build of each package that they share."""
    files: dict[str, str] = {}
    archives = (archive for variant in variants for archive in variant.archive)
    return all(files.setdefault(one.package_name, one.file) == one.file for one in archives)

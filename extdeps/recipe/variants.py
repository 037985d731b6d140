"""Choosing among a recipe's variants."""

from collections.abc import Sequence
from typing import NamedTuple

from extdeps import records
from extdeps.platform.machine import underscored
from extdeps.recipe.names import file_name_of
from extdeps.recipe.schema import Recipe, Variant
from extdeps.recipe.spec import Spec, is_in_series
from extdeps.store.digests import digest_key


class Platform(NamedTuple):
    arch: str
    cuda: str = ""
    """The CUDA major version; empty where it has no bearing."""

    def __str__(self) -> str:
        return f"{self.arch} with CUDA {self.cuda}" if self.cuda else self.arch


def depends_on_cuda(recipe: Recipe) -> bool:
    return any(variant.when.cuda for variant in recipe.variant)


def variants_for(recipe: Recipe, platform: Platform) -> list[Variant]:
    return [
        variant
        for variant in recipe.variant
        if variant.when.arch in ("", platform.arch) and variant.when.cuda in ("", platform.cuda)
    ]


def choose_variant(recipe: Recipe, platform: Platform, spec: Spec) -> Variant | None:
    """The first pinned variant that fits the platform and the SPEC, or else one to solve."""
    offered = variants_for(recipe, platform)
    pinned = [
        variant for variant in recipe.variant if variant.archive and spec.admits(variant.version)
    ]
    if fitting := [variant for variant in pinned if variant in offered]:
        return fitting[0]
    unsolved = [variant for variant in offered if variant.is_unsolved]
    if by_default := [
        variant for variant in unsolved if variant.version and spec.admits(variant.version)
    ]:
        return by_default[0]
    # What the recipe pins for another platform is not looked for in an index, which may lack it.
    return unsolved[0] if unsolved and not pinned and may_have(offered, spec) else None


def may_have(variants: Sequence[Variant], spec: Spec) -> bool:
    """False if the SPEC names a version outside of their series."""
    asked, known = spec.series, [series for variant in variants for series in variant.series]
    overlaps = (is_in_series(asked, version) or is_in_series(version, asked) for version in known)
    return not (asked and known) or any(overlaps)


def by_library_version(recipe: Recipe, spec: Spec) -> Spec:
    """The SPEC with a pinned package's version, such as 9.19.0.56, said as the library's 9.19.0."""
    for pinned in (variant for variant in recipe.variant if variant.archive):
        if spec.series == pinned.archive[0].package_version and is_in_series(
            spec.series, pinned.version
        ):
            return spec._replace(constraint=f"=={pinned.version}")
    return spec


def packages_of(variant: Variant) -> list[str]:
    """With underscores; and none, unless the variant is made of Python packages alone."""
    packages = [
        "" if archive.subdir else underscored(archive.package_name) for archive in variant.archive
    ]
    return packages if all(packages) else []


def entry_name(recipe: Recipe, variant: Variant, platform: Platform) -> str:
    """Names the files that a variant installs. Where they come from has no part in it."""
    contents = [
        [archive.digest, archive.root, archive.into, archive.keep, archive.drop]
        for archive in variant.archive
    ]
    steps = records.encode([variant.patch, variant.build, variant.links, recipe.provides])
    key = digest_key([platform.arch, variant.when.cuda, contents, steps])
    return f"{file_name_of(recipe.name)}-{variant.version.replace('!', '_')}-{key[:16]}"

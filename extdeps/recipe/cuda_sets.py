"""Which versions of NVIDIA's libraries belong to one CUDA toolkit."""

from collections.abc import Iterable

from extdeps.recipe.schema import CUDA_MAJORS, Recipe, normal_cuda
from extdeps.recipe.spec import Spec, version_order
from extdeps.recipe.variants import may_have


def read_cuda(text: str) -> str:
    """A major version, or a major and a minor one. Raises ValueError."""
    major, *others = text.strip().split(".")
    if not all(map(str.isdecimal, others)):
        raise ValueError(f"'{text}' is not a version")
    return ".".join([normal_cuda(major), *others[:1]])


def cuda_asked_by(asked: Iterable[tuple[Recipe, Spec]]) -> str:
    """The CUDA version, such as 12 or 12.4, that the first of these SPECs to imply one does."""
    implied = []
    for recipe, spec in asked:
        variants = {
            m: [variant for variant in recipe.variant if variant.when.cuda == m]
            for m in CUDA_MAJORS
        }
        majors = [
            major for major, offered in variants.items() if offered and may_have(offered, spec)
        ]
        if len(majors) == 1 and all(variants.values()):
            implied.append(_major_and_minor(spec.series) if recipe.follows_cuda else majors[0])
    return next((version for version in implied if "." in version), implied[0] if implied else "")


def with_minor_of(by_spec: str, cuda: str) -> str:
    """A major version takes the minor one that a SPEC asks for within it."""
    return by_spec if by_spec.startswith(f"{cuda}.") else cuda


def within_cuda(recipe: Recipe, spec: Spec, cuda: str) -> Spec:
    """The SPEC, held to the versions that came with `cuda`, if that has a minor version.

    One that names a version of another toolkit has its way, and is warned of later.
    """
    major = cuda.partition(".")[0]
    ends = [cuda_minor_of(recipe, spec.series + end, major) for end in ("", ".9999")]
    is_earlier = ends[1] and version_order(ends[1]) < version_order(cuda)
    if "." not in cuda or is_earlier or version_order(ends[0]) > version_order(cuda):
        return spec
    if recipe.follows_cuda:
        return spec.within(f"=={cuda}")
    last = _last_versions(recipe, major)
    if cuda not in last:
        return spec
    earlier = [
        version for minor, version in last.items() if version_order(minor) < version_order(cuda)
    ]
    return spec.within(",".join([*(f">{version}" for version in earlier[-1:]), f"<={last[cuda]}"]))


def cuda_minor_of(recipe: Recipe, version: str, major: str) -> str:
    """The CUDA version, such as 12.4, that a library came with; or nothing, if that is unknown."""
    if not version[:1].isdecimal():
        return ""
    if recipe.follows_cuda:
        return _major_and_minor(version)
    last = _last_versions(recipe, major).items()
    return next(
        (minor for minor, other in last if version_order(version) <= version_order(other)), ""
    )


def _last_versions(recipe: Recipe, major: str) -> dict[str, str]:
    minors = (minor for minor in recipe.cuda_minors if minor.startswith(f"{major}."))
    return {minor: recipe.cuda_minors[minor] for minor in sorted(minors, key=version_order)}


def _major_and_minor(version: str) -> str:
    return ".".join(version.split(".")[:2])

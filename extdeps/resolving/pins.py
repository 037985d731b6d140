"""Holding a plan to a lock file, which admits one build of each library on each platform."""

from collections.abc import Hashable, Iterable

from extdeps.cxx.features import cuda_recipes
from extdeps.cxx.sources import read_sources
from extdeps.errors import NotFoundError, RecipeError
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.names import CONDA, index_of
from extdeps.recipe.spec import CUDA_RUNTIME, GXX, LIBGOMP, Spec
from extdeps.resolving.plan import Lock, PinKey, PlannedLibrary
from extdeps.resolving.solutions import needing_newer_glibc


def locate(spec: Spec, lock: Lock | None) -> Spec:
    """Lets a name stand for the pinned recipe, which the project may list by its path."""
    files = (planned.file for planned in (lock.libraries.values() if lock else ()))
    paths = (file.path for file in files if file.name == spec.name and not file.recipe.is_generated)
    return spec._replace(path=next(paths, spec.path))


def governs(lock: Lock, name: str) -> bool:
    """What extdeps itself needs on a bare machine is pinned by its recipe, if not here."""
    is_free = lock.allows_others or name in (GXX.name, LIBGOMP.name)
    return not is_free or any(name == pinned for pinned, _ in lock.libraries)


def has_cuda_builds(keys: Iterable[PinKey], name: str, arch: str) -> bool:
    return any(other == name and where.arch == arch and where.cuda for other, where in keys)


def as_locked(planned: PlannedLibrary, lock: Lock) -> PlannedLibrary:
    name, locked = planned.name, lock.libraries.get(planned.key)
    if locked is None:
        if others := [str(platform) for other, platform in lock.libraries if other == name]:
            raise RecipeError(
                f"{lock.path} pins {name} for {', '.join(others)}, and not for {planned.platform}",
                "Widen 'platforms' or 'cuda' in [tool.extdeps] and run `extdeps lock`, or choose "
                "a pinned CUDA with EXTDEPS_CUDA.",
            )
        raise RecipeError(
            f"{lock.path} does not pin {name}",
            "Add it to 'libraries' in [tool.extdeps], and run `extdeps lock`.",
        )
    if locked.file.recipe != planned.file.recipe:
        raise RecipeError(
            f"{lock.path} pins the {name} of {locked.file.path}, not that of {planned.file.path}",
            "Use that recipe, or list this one in [tool.extdeps] and run `extdeps lock`.",
        )
    assert locked.pin
    version, build = locked.pin.version, "".join(item.build for item in locked.pin.packages[:1])
    if version and not planned.admits(version, build):
        with_build = f"={build}" if build else ""
        raise RecipeError(
            f"{lock.path} pins {name} {version}{with_build}, not {planned.constraint}",
            "Ask for that version, or change [tool.extdeps] and run `extdeps lock`.",
        )
    specs = (*locked.specs, *planned.specs)
    return locked._replace(file=planned.file, specs=specs, is_tool=planned.is_tool)


def require_glibc(lock: Lock, libraries: Iterable[PlannedLibrary], glibc: str) -> None:
    for planned in libraries:
        if planned.pin and planned.variant and not planned.is_tool:
            others = planned.solution.others if planned.solution else ()
            if package := needing_newer_glibc([*planned.variant.archive, *others], glibc):
                raise NotFoundError(
                    f"{lock.path} pins {package.file}, which needs glibc {package.oldest_glibc}, "
                    f"and this machine has {glibc}",
                    f'Set glibc = "{glibc}" in [tool.extdeps], and run `extdeps lock`.',
                )


def group_of(planned: PlannedLibrary) -> Hashable:
    """Equal for the libraries whose packages are solved together."""
    assert planned.variant
    index = index_of(planned.variant.packages[0])
    # A recipe's wheels depend on nothing else, and each CUDA major has its own nvcc.
    is_alone = planned.variant.when.cuda or not (index == CONDA or planned.file.recipe.is_generated)
    return planned.file.path if is_alone else (index, planned.is_tool)


def needs_of_ops(file: RecipeFile) -> list[Spec]:
    if not file.ops_folder:
        return []
    needed = [Spec(name) for name in _cuda_recipes_in(file.ops_folder)]
    has_cuda_kernels = any(kernel.device == "cuda" for kernel in file.recipe.kernel)
    return needed or ([CUDA_RUNTIME] if has_cuda_kernels else [])


def _cuda_recipes_in(folder: str) -> list[str]:
    sources = read_sources([folder])
    return [spec.name for spec in cuda_recipes(sources, with_kernels=True)]

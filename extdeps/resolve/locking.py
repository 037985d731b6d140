"""What a project's libraries take on each platform, and whether its lock file still says so."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from extdeps.cxx.features import cuda_recipes
from extdeps.cxx.sources import read_sources
from extdeps.errors import ArgumentTypeError, Error, NotFoundError, RecipeError
from extdeps.recipe.catalogue import Catalogue, RecipeFile
from extdeps.recipe.cuda_sets import cuda_asked_by, with_minor_of, within_cuda
from extdeps.recipe.schema import Archive, Variant
from extdeps.recipe.spec import CUDA_RUNTIME, NVCC, Spec
from extdeps.recipe.variants import (
    Platform,
    by_library_version,
    choose_variant,
    depends_on_cuda,
    variants_for,
)
from extdeps.resolve import lockfile
from extdeps.resolve.lockfile import LOCK_FILE, LockedLibrary, LockFile, lock_differences
from extdeps.resolve.plan import Choice, Lock
from extdeps.resolve.project import PROJECT_FILE, Project, nearest_project, read_project
from extdeps.resolve.solutions import PackageRequest
from extdeps.settings import Settings, absolute

if TYPE_CHECKING:
    from extdeps.fetch.fetcher import Fetcher


class Planner:
    def __init__(
        self,
        catalogue: Catalogue,
        earlier: Mapping[tuple[str, Platform], LockedLibrary] | None = None,
    ) -> None:
        """What was pinned `earlier` is chosen for as long as its recipe offers it."""
        self._catalogue = catalogue
        self._earlier = earlier or {}
        self._for_ops: dict[str, list[Spec]] = {}

    def plan(
        self, specs: Sequence[Spec], arches: Sequence[str], cudas: Callable[[], Sequence[str]]
    ) -> list[Choice]:
        """In a stable order. `cudas` is asked only if CUDA has a bearing. Nothing is solved."""
        choices = {
            choice.key: choice
            for arch in arches
            for cuda in (cudas() if self._involves_cuda(specs, arch) else [""])
            for choice in self._closure(specs, arch, cuda)
        }
        _refuse_unknown_versions(list(choices.values()))
        return [choices[key] for key in sorted(choices)]

    def _involves_cuda(self, specs: Sequence[Spec], arch: str) -> bool:
        return any(depends_on_cuda(one.file.recipe) for one in self._closure(specs, arch, ""))

    def _closure(self, specs: Sequence[Spec], arch: str, cuda: str) -> list[Choice]:
        by_spec = cuda_asked_by((self._catalogue.find(spec).recipe, spec) for spec in specs)
        cuda = with_minor_of(by_spec, cuda)
        choices = [self._choose(*asked, arch, cuda) for asked in self._gather(specs)]
        if any(choice.file.needs_nvcc(choice.variant) for choice in choices):
            choices = [self._choose(*asked, arch, cuda) for asked in self._gather([*specs, NVCC])]
        return choices

    def _gather(self, specs: Sequence[Spec]) -> list[tuple[RecipeFile, list[Spec]]]:
        """Each recipe that is reached, with every SPEC that asks for it."""
        asked: dict[str, tuple[RecipeFile, list[Spec]]] = {}
        for spec in specs:
            self._catalogue.with_needs(self._catalogue.find(spec))  # refuses what install would
        pending = list(specs)
        for spec in pending:
            file = self._catalogue.find(spec)
            if file.name not in asked:
                asked[file.name] = file, []
                pending += [*file.needs_and_host, *file.tools, *self._ops_needs(file)]
            first, others = asked[file.name]
            if first.recipe != file.recipe:
                raise RecipeError(
                    f"two recipes are named {file.name}: {first.path} and {file.path}",
                    "Ask for the same one everywhere, or rename one.",
                )
            others.append(spec)
        return list(asked.values())

    def _ops_needs(self, file: RecipeFile) -> list[Spec]:
        if file.path not in self._for_ops:
            self._for_ops[file.path] = _needs_of_ops(file)
        return self._for_ops[file.path]

    def _choose(self, file: RecipeFile, specs: Sequence[Spec], arch: str, cuda: str) -> Choice:
        recipe = file.recipe
        platform = Platform(arch, cuda.partition(".")[0] if depends_on_cuda(recipe) else "")
        own = (within_cuda(recipe, by_library_version(recipe, spec), cuda) for spec in specs)
        choice = Choice(file, platform, None, tuple(own))
        earlier = self._earlier.get(choice.key)
        # A download that the recipe has gained since leaves the lock file as valid as it was.
        if recipe.detect.within or (earlier and not earlier.archive):
            return choice
        if earlier and choice.admits(earlier.version):
            offered = variants_for(recipe, platform)
            if kept := [one for one in offered if one.archive and one.version == earlier.version]:
                return choice._replace(variant=kept[0])
            if earlier.packages and (unsolved := [one for one in offered if one.is_unsolved]):
                variant = PackageRequest(file.name, unsolved[0], platform, "")
                return choice._replace(variant=variant.solved(earlier.version, earlier.packages))
        spec = Spec(constraint=choice.constraint)
        return choice._replace(variant=choose_variant(recipe, platform, spec))


def solve_choices(
    choices: Sequence[Choice],
    fetcher: "Fetcher",
    earlier: Sequence[LockedLibrary] = (),
    is_free: Callable[[LockedLibrary, Archive], bool] = lambda pinned, package: False,
) -> list[Choice]:
    """Solves each group that has something unsolved. What is not free stays, if it still fits."""
    from extdeps.fetch.solver import solve

    groups: dict[Hashable, dict[PackageRequest, Choice]] = {}
    for choice in choices:
        if choice.variant and choice.variant.packages:
            blank = choice.variant._replace(archive=())
            blank = blank if choice.variant.is_unsolved else blank._replace(version="")
            spec = Spec(constraint=choice.constraint)
            one = PackageRequest.of(choice.file.name, blank, choice.platform, spec)
            groups.setdefault(one.group, {})[one] = choice
    solved: dict[tuple[str, Platform], Variant] = {}
    for group in groups.values():
        keys, first = {choice.key for choice in group.values()}, next(iter(group))
        pinned = [(pin, one) for pin in earlier if pin.key in keys for one in pin.packages]
        free = {one.package_name for pin, one in pinned if is_free(pin, one)}
        if free or any(choice.variant and choice.variant.is_unsolved for choice in group.values()):
            keep = [one for _, one in pinned if one.package_name not in free]
            try:
                variants = solve(list(group), fetcher, keep)
            except NotFoundError as error:
                raise _unsolvable(error, first.platform, choices) from None
            solved |= {choice.key: variants[one] for one, choice in group.items()}
    return [choice._replace(variant=solved.get(choice.key, choice.variant)) for choice in choices]


def _unsolvable(error: Error, platform: Platform, choices: Sequence[Choice]) -> NotFoundError:
    others = {
        "platforms": {one.platform.arch for one in choices} - {platform.arch},
        "cuda": {one.platform.cuda for one in choices if platform.cuda} - {platform.cuda, ""},
    }
    settings = " or ".join(f'{key} = ["{min(rest)}"]' for key, rest in others.items() if rest)
    remedy = f" To leave out {platform}, set {settings} in [tool.extdeps]." if settings else ""
    return NotFoundError(f"cannot solve for {platform}: {error.message}", error.hint + remedy)


def _needs_of_ops(file: RecipeFile) -> list[Spec]:
    needed = (
        cuda_recipes(read_sources([file.ops_folder]), with_kernels=True) if file.ops_folder else []
    )
    has_cuda_kernels = any(kernel.device == "cuda" for kernel in file.recipe.kernel)
    return needed or ([CUDA_RUNTIME] if file.ops_folder and has_cuda_kernels else [])


def _refuse_unknown_versions(choices: Sequence[Choice]) -> None:
    """A version that one platform lacks must be found there. One that all lack is a mistake."""
    served = {choice.file.name for choice in choices if choice.variant}
    for choice in choices:
        variants = variants_for(choice.file.recipe, choice.platform)
        offered = dict.fromkeys(one.version for one in variants if one.archive)
        is_refused = choice.constraint and not any(map(choice.admits, offered))
        if offered and is_refused and choice.file.name not in served:
            raise RecipeError(
                f"no version of {choice.file.name} fits {choice.constraint}; for "
                f"{choice.platform} there are {', '.join(offered)}",
                "Ask for one of those, also in the recipes that need it.",
            )


def open_lock(where: bool | str | os.PathLike[str]) -> Lock:
    """Takes True for the nearest project's lock file. Raises if it is stale."""
    path, project = find_lock(where)
    if not os.path.lexists(path):
        raise RecipeError(f"there is no lock file {path}", "Run `extdeps lock` to write it.")
    locked = lockfile.read_lock(path)
    return hold_to(locked, path, project or Project(path, locked.request))


def hold_to(locked: LockFile, path: str, project: Project) -> Lock:
    specs, pins = project.specs, locked.pins
    catalogue = Catalogue(Settings(), lambda: specs)
    choices = plan_project(Planner(catalogue, pins), project)
    wanted = lock_of(project, catalogue, [draft(one, pins.get(one.key)) for one in choices])
    if changes := lock_differences(locked, wanted):
        raise RecipeError(
            "\n  ".join(
                [f"{path} is stale: it does not match the project or its recipes", *changes]
            ),
            "If these changes are meant, run `extdeps lock` and commit the result.",
        )
    held = {choice.key: (choice, pins[choice.key]) for choice in choices}
    return Lock(path, specs, wanted.cuda, held)


def pinned_choices(lock: Lock, choices: Sequence[Choice]) -> list[Choice]:
    """As the lock file has them, with all their digests."""
    pins = (lock.pin(choice.file, choice.platform) for choice in choices)
    return [
        one._replace(variant=one.variant and lockfile.with_digests(one.variant, pin))
        for one, pin in pins
    ]


def lock_path(project: Project) -> str:
    return os.path.join(project.folder, LOCK_FILE)


def plan_project(planner: Planner, project: Project) -> list[Choice]:
    return planner.plan(project.specs, project.request.platforms, lambda: project.request.cuda)


def draft(choice: Choice, earlier: LockedLibrary | None) -> LockedLibrary:
    """What the recipe pins. A library that can only be found keeps its earlier version."""
    pinned = lockfile.pin_of(choice.file.recipe, choice.platform, choice.variant)
    if earlier and not (choice.variant or earlier.archive) and choice.admits(earlier.version):
        return pinned._replace(version=earlier.version)
    return pinned


def lock_of(project: Project, catalogue: Catalogue, pins: Sequence[LockedLibrary]) -> LockFile:
    request = project.request
    libraries = set()
    for text, spec in zip(request.libraries, project.specs, strict=True):
        # An absolute path is one machine's, so the recipe's name stands for it.
        if spec.path and not text.startswith(("/", "~")):
            libraries.add(f"./{os.path.relpath(spec.path, project.folder)}{spec.constraint}")
        else:
            libraries.add(catalogue.find(spec).name + spec.constraint)
    lists = (tuple(sorted({*words})) for words in (libraries, request.platforms, request.cuda))
    return LockFile(lockfile.schema_for(pins), next(lists), next(lists), next(lists), tuple(pins))


def find_lock(where: bool | str | os.PathLike[str]) -> tuple[str, Project | None]:
    """A lock file that was shipped without its pyproject.toml has no project."""
    if where is True:
        project = nearest_project()
        return lock_path(project), project
    if not isinstance(where, str | os.PathLike) or "\0" in os.fsdecode(where):
        raise ArgumentTypeError(f"lock is {where!r}", "Give a lock file's path, or True.")
    path = absolute(os.fsdecode(where))
    if os.path.basename(path) == PROJECT_FILE:
        path = os.path.dirname(path)
    if os.path.isdir(path):
        path = os.path.join(path, LOCK_FILE)
    beside = os.path.join(os.path.dirname(path), PROJECT_FILE)
    return path, read_project(beside) if os.path.isfile(beside) else None

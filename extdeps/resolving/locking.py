"""A project's plan for each platform, and whether its lock file still says the same."""

import os
from collections.abc import Sequence

from extdeps import facts, records
from extdeps.build.toolchain import Toolchain
from extdeps.errors import Error, NotFoundError, RecipeError
from extdeps.loading.answers import Request
from extdeps.loading.options import LOCK_FILE, PROJECT_FILE, LockText, Options
from extdeps.recipe import channels
from extdeps.recipe.catalogue import SAVED, SHIPPED, Catalogue
from extdeps.recipe.variants import variants_for
from extdeps.resolving import lockfile, pins
from extdeps.resolving.lockfile import LockedLibrary, LockFile
from extdeps.resolving.plan import Lock, PinKey, PlannedLibrary
from extdeps.resolving.project import Project, ProjectTable, nearest_specs, project_in
from extdeps.resolving.resolver import Task, resolve
from extdeps.resolving.solutions import (
    Solution,
    Target,
    are_consistent,
    cuda_version_among,
    in_one_prefix,
    is_view,
)
from extdeps.settings import Settings


def task_for(request: Request, toolchain: Toolchain) -> Task:
    """For this machine, and held to the request's lock file if it has one."""
    lock = open_lock(text, toolchain) if (text := request.options.lock) else None
    catalogue = lock.catalogue if lock else Catalogue(toolchain.settings, nearest_specs)
    return Task(request, toolchain, catalogue, lock)


def project_task(project: Project, toolchain: Toolchain, offline: bool = False) -> Task:
    specs = tuple(project.specs)
    request = Request(specs, Options(offline=offline, install=False))
    return Task(request, toolchain, Catalogue(toolchain.settings, lambda: specs), with_ops=True)


def plan_project(task: Task, project: Project) -> list[PlannedLibrary]:
    """For each of the project's platforms. No variable and no driver has a part in it."""
    table = project.table
    targets = [
        Target(arch, project.glibc, major) for arch in table.platforms for major in project.cuda
    ]
    return plan_targets(task, [t.with_cuda_builds() if table.cuda else t for t in targets])


def plan_targets(task: Task, targets: Sequence[Target]) -> list[PlannedLibrary]:
    """In a stable order, and each once."""
    libraries: dict[PinKey, PlannedLibrary] = {}
    for target in targets:
        plan = resolve(task._replace(target=target))
        for planned in plan.libraries.values():
            if planned.solve_error:
                raise _unsolvable(planned.solve_error, planned, target, targets)
        for planned in plan.whole():
            other = libraries.setdefault(planned.key, planned).file
            if other.recipe != planned.file.recipe:
                raise RecipeError(
                    f"two recipes are named {planned.name}: {other.path} and {planned.file.path}",
                    "Ask for the same one everywhere, or rename one.",
                )
        # What was solved, and has no builds for CUDA, need not be solved for the next major.
        settled = {
            key: lockfile.pin_of(planned.file.recipe, planned.platform, planned.variant)
            for key, planned in libraries.items()
            if planned.solution and not planned.platform.cuda and task.may_solve
        }
        task = task._replace(
            earlier={**task.earlier, **settled}, solve_again={*task.solve_again} - {*settled}
        )
    _refuse_unknown_versions(list(libraries.values()))
    return [libraries[key] for key in sorted(libraries)]


def _unsolvable(
    error: Error, planned: PlannedLibrary, target: Target, targets: Sequence[Target]
) -> Error:
    if not isinstance(error, NotFoundError):
        return error
    platform = planned.platform._replace(cuda=target.cuda) if target.driver else planned.platform
    others = {
        "platforms": {other.arch for other in targets} - {platform.arch},
        "cuda": {other.cuda for other in targets if platform.cuda} - {platform.cuda, ""},
    }
    settings = " or ".join(f'{key} = ["{min(rest)}"]' for key, rest in others.items() if rest)
    remedy = f" To leave out {platform}, set {settings} in [tool.extdeps]." if settings else ""
    if flags := " ".join(f"--platform {arch}" for arch in sorted(others["platforms"])):
        remedy += f" `extdeps add {flags} SPEC` does that for you."
    if "glibc" in error.message:
        remedy += " In a project, 'glibc' in [tool.extdeps] is the oldest glibc to serve."
    # A name that an earlier platform has is no slip of the keyboard.
    is_spelt_well = platform.arch != targets[0].arch and "has no package" in error.message
    hint = remedy.lstrip() if is_spelt_well else error.hint + remedy
    return NotFoundError(f"cannot solve for {platform}: {error.message}", hint)


def _refuse_unknown_versions(libraries: Sequence[PlannedLibrary]) -> None:
    """A version that one platform lacks must be found there. One that all lack is a mistake."""
    served = {planned.name for planned in libraries if planned.variant}
    for planned in libraries:
        variants = variants_for(planned.file.recipe, planned.platform)
        offered = dict.fromkeys(variant.version for variant in variants if variant.archive)
        is_refused = planned.constraint and not any(map(planned.admits, offered))
        if offered and is_refused and planned.name not in served:
            raise RecipeError(
                f"no version of {planned.name} fits {planned.constraint}; for "
                f"{planned.platform} there are {', '.join(offered)}",
                "Ask for one of those, also in the recipes that need it.",
            )


def open_lock(source: LockText, toolchain: Toolchain) -> Lock:
    """Raises if it is stale."""
    path, project = source.path, None
    if source.project is not None:
        beside = os.path.join(os.path.dirname(path), PROJECT_FILE)
        project = project_in(records.parse_text(source.project, "TOML", beside), beside)
    if source.text is None:
        raise RecipeError(f"there is no lock file {path}", "Run `extdeps lock` to write it.")
    locked = lockfile.parse_lock(source.text, path)
    cuda = locked.cuda if locked.cuda_for_conda or not locked.glibc else ()
    is_published, known = project is None, locked.pins
    project = project or Project(
        path, ProjectTable(locked.libraries, locked.platforms, cuda, locked.glibc)
    )
    task = project_task(project, toolchain)._replace(earlier=known)
    if is_published:  # Its users cannot lock it again, so it must outlive changes to our recipes.
        specs, saved = project.specs, _saved_recipes(source)
        task = task._replace(catalogue=Catalogue(toolchain.settings, lambda: specs, saved))
    libraries = plan_project(task, project)
    drafts = [draft(item, known.get(item.key)) for item in libraries]
    for at, item in enumerate(libraries):
        if is_published and item.key in known and item.file.path.startswith(SHIPPED):
            drafts[at] = drafts[at]._replace(recipe=known[item.key].recipe)
    wanted = lock_of(project, task.catalogue, drafts)
    if changes := lockfile.lock_differences(locked, like_earlier(wanted, locked, project)):
        raise RecipeError(
            "\n  ".join(
                [f"{path} is stale: it does not match the project or its recipes", *changes]
            ),
            "If these changes are meant, run `extdeps lock` and commit the result.",
        )
    pinned = {
        item.key: _pinned(item, known[item.key], locked, toolchain.settings) for item in libraries
    }
    pinned = _with_prefixes(pinned)
    return Lock(
        path, project.specs, wanted.cuda, pinned, task.catalogue, source.allows_others, is_published
    )


def _saved_recipes(lock: LockText) -> str:
    """Those that `build --dest` saved with this very lock file, which lies there or beside it.

    They run code, and in a shared folder anyone could make a neighbour.
    """
    folder = os.path.dirname(lock.path)
    for place in (os.path.join(folder, name) for name in ("", *facts.names_in(folder, ""))):
        saved, copy = os.path.join(place, SAVED), os.path.join(place, LOCK_FILE)
        is_there = facts.is_folder(saved) and facts.is_file(copy)
        is_trusted = is_there and facts.owner(saved) == facts.owner(lock.path)
        if is_trusted and records.read_text(copy).split() == (lock.text or "").split():
            return saved
    return ""


def like_earlier(lock: LockFile, earlier: LockFile, project: Project) -> LockFile:
    """A lock file of release 0.1 names no glibc, and is valid until its project names one."""
    if earlier.glibc or project.table.glibc:
        return lock
    return lock._replace(schema=earlier.schema, glibc="", cuda_for_conda=False)


def _pinned(
    planned: PlannedLibrary, pin: LockedLibrary, locked: LockFile, settings: Settings
) -> PlannedLibrary:
    if not (variant := planned.variant) or not variant.packages:
        return planned._replace(pin=pin)
    # The setting takes the place of the pinned channel, and so does a mirror for a private one.
    name = variant.archive[0].channel
    address = channels.address_key(channels.DEFAULT if name.startswith(channels.PRIVATE) else name)
    target = Target(pin.platform, locked.glibc, pin.cuda).with_cuda_builds()
    solution = Solution(
        variant.packages,
        target.arch,
        variant.version,
        variant.archive,
        channel=channels.chosen_channel(settings)[0] or address,
        glibc=target.glibc,
        cuda_matters=bool(pin.cuda) and not variant.when.cuda,
        cuda=target.cuda,
        driver=target.driver,
        needs_cuda=cuda_version_among(variant.archive) or pin.cuda,
    )
    return planned._replace(pin=pin, solution=solution)


def _with_prefixes(libraries: dict[PinKey, PlannedLibrary]) -> dict[PinKey, PlannedLibrary]:
    """The conda packages of one platform make one prefix, whichever of them is asked for."""
    groups: dict[object, dict[PinKey, Solution]] = {}
    for key, planned in libraries.items():
        if planned.solution and planned.variant and is_view(planned.file.recipe, planned.variant):
            groups.setdefault((pins.group_of(planned), key[1]), {})[key] = planned.solution
    for group in filter(lambda group: are_consistent(group.values()), groups.values()):
        for key, solution in in_one_prefix(group).items():
            libraries[key] = libraries[key]._replace(solution=solution)
    return libraries


def draft(planned: PlannedLibrary, earlier: LockedLibrary | None) -> LockedLibrary:
    """What the recipe pins. A library that can only be found keeps its earlier version."""
    pin = lockfile.pin_of(planned.file.recipe, planned.platform, planned.variant)
    if earlier and not (planned.variant or earlier.archive) and planned.admits(earlier.version):
        return pin._replace(version=earlier.version)
    return pin


def lock_of(project: Project, catalogue: Catalogue, pinned: Sequence[LockedLibrary]) -> LockFile:
    libraries = set()
    for text, spec in zip(project.table.libraries, project.specs, strict=True):
        # An absolute path is one machine's, so the recipe's name stands for it.
        if spec.path and not text.startswith(("/", "~")):
            libraries.add(f"./{os.path.relpath(spec.path, project.folder)}{spec.constraint}")
        else:
            libraries.add(catalogue.find(spec).name + spec.constraint)
    return LockFile(
        lockfile.LOCK_SCHEMA,
        tuple(sorted(libraries)),
        tuple(sorted({*project.table.platforms})),
        tuple(sorted({*project.cuda})),
        project.glibc,
        bool(project.table.cuda),
        tuple(pinned),
    )

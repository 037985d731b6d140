"""`resolve`: from SPECs and a target to a plan. Every command asks it, and it changes nothing."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from extdeps.build.toolchain import Toolchain
from extdeps.errors import Error, FetchError, NotFoundError
from extdeps.forks import cached_property
from extdeps.loading.answers import Request
from extdeps.platform.loader import OPENMP, system_copy
from extdeps.platform.machine import glibc_version, host_machine
from extdeps.recipe.catalogue import Catalogue, RecipeFile
from extdeps.recipe.cuda_sets import cuda_asked_by, with_minor_of, within_cuda
from extdeps.recipe.schema import Archive
from extdeps.recipe.spec import CUDA_RUNTIME, LIBGOMP, NVCC, Spec
from extdeps.recipe.variants import (
    Platform,
    by_library_version,
    choose_variant,
    depends_on_cuda,
    variants_for,
)
from extdeps.resolving import pins
from extdeps.resolving.cuda import CudaChoice, choose_cuda, target_for_packages
from extdeps.resolving.known import Group, KnownSolutions
from extdeps.resolving.lockfile import LockedLibrary
from extdeps.resolving.places import Places, require_enabled
from extdeps.resolving.plan import Candidate, Lock, PinKey, Plan, PlannedLibrary
from extdeps.resolving.search import Search
from extdeps.resolving.solutions import (
    PackageRequest,
    Solution,
    Target,
    are_consistent,
    in_one_prefix,
    is_view,
    solved_variant,
)
from extdeps.resolving.wheel_minor import can_be_had, has_copy, minor_of_wheels
from extdeps.store.files import unreadable


class Task(NamedTuple):
    """Every input of `resolve`."""

    request: Request
    toolchain: Toolchain
    catalogue: Catalogue
    lock: Lock | None = None
    target: Target | None = None
    """Without one, the plan is for this process: found copies and the store's solutions count."""
    may_solve: bool = False
    """Whether an index may be asked. It is not asked for a library that has a found copy."""
    solve_anyway: Collection[str] = ()
    with_ops: bool = False
    """Whether to add what the libraries' ops will need."""
    searches_everywhere: bool = False
    earlier: Mapping[PinKey, LockedLibrary] = {}
    """The pins of a lock file that is being checked or written. They stay while they fit."""
    solve_again: Collection[PinKey] = ()
    """Libraries whose group is solved though they are pinned."""
    keep: Mapping[PinKey, Sequence[Archive]] = {}
    """The packages that the solver is then to stay with."""
    keep_cuda_builds: bool = True


def resolve(task: Task) -> Plan:
    """Raises for an unknown SPEC. Any other failure stands with its library in the plan."""
    return _Resolver(task).plan()


def machine_cuda(task: Task) -> CudaChoice:
    return _Resolver(task).cuda


class _Resolver:
    def __init__(self, task: Task, of_any_minor: Collection[str] = ()) -> None:
        """`of_any_minor` are the libraries that cannot be had in the wheels' version of CUDA."""
        self._of_any_minor = of_any_minor
        self._kept_to_wheels: set[str] = set()
        self._task, self._catalogue, self._lock = task, task.catalogue, task.lock
        self._options, self._toolchain = task.request.options, task.toolchain
        self._settings, self._store = task.toolchain.settings, task.toolchain.store
        self._target = task.target or Target(host_machine(), glibc_version())
        self._specs = [pins.locate(spec, task.lock) for spec in task.request.specs]
        self._libraries: dict[str, PlannedLibrary] = {}
        self._keys: dict[Spec, str] = {}
        self._is_exact = True

    def plan(self) -> Plan:
        roots = tuple(self._catalogue.find(spec).path for spec in self._specs)
        self._gather()
        if self._lock and not self._task.target:
            pins.require_glibc(self._lock, self._libraries.values(), self._target.glibc)
        groups: dict[Hashable, dict[str, PackageRequest]] = {}
        for key, planned in self._libraries.items():
            if planned.variant and planned.variant.packages and not planned.pin:
                groups.setdefault(pins.group_of(planned), {})[key] = _request_of(planned)
        for name, group in groups.items():
            self._solve(group, self._locked_views(name))
        for key in self._libraries:
            self._search(key)
        if lacking := [key for key in self._kept_to_wheels if not self._can_be_had(key)]:
            other = _Resolver(self._task, [*self._of_any_minor, *lacking]).plan()
            freed = (planned for key, planned in other.libraries.items() if key in lacking)
            if self._options.install or any(map(has_copy, freed)):
                return other._replace(is_exact=other.is_exact and not self._is_offline)
        warnings = tuple(self._catalogue.warnings.values())
        return Plan(roots, self._libraries, self._keys, warnings, self._is_exact)

    # Which libraries, and which variant of each.

    def _gather(self) -> None:
        """Each recipe that is reached, with every SPEC that asks for it."""
        asked: dict[str, list[Spec]] = {}
        errors: dict[str, Error] = {}

        def walk(specs: Sequence[Spec], with_tools: bool) -> None:
            pending = list(specs)
            for spec in pending:
                file = self._catalogue.find(spec)
                self._keys[spec] = file.path
                if spec not in asked.setdefault(file.path, []):
                    asked[file.path].append(spec)
                if file.path not in walked:
                    walked.add(file.path)
                    try:
                        self._catalogue.with_needs(file)  # which refuses a circle
                        pending += [
                            *file.needs_and_host,
                            *(self._tools(file) if with_tools else ()),
                        ]
                    except Error as error:
                        errors[file.path] = error

        def choose_all() -> None:
            for key, specs in asked.items():
                others = (spec for spec in self._task.request.earlier if self._key_of(spec) == key)
                planned = PlannedLibrary(
                    self._catalogue.find(specs[0]),
                    (*specs, *others),
                    Platform(self._target.arch),
                    is_tool=key not in at_run_time,
                    error=errors.get(key),
                )
                try:
                    self._libraries[key] = planned if planned.error else self._choose(planned)
                except Error as error:
                    self._libraries[key] = planned._replace(error=error)

        walked: set[str] = set()
        walk(self._specs, with_tools=False)
        at_run_time, walked = set(asked), set()
        if self._task.may_solve or self._task.with_ops:
            walk(self._specs, with_tools=True)
        choose_all()
        if self._task.may_solve or self._task.with_ops:
            planned = self._libraries.values()
            tools = [NVCC] if any(item.file.needs_nvcc(item.variant) for item in planned) else []
            tools += [] if self._task.with_ops or system_copy(OPENMP) else [LIBGOMP]
            walk(tools, with_tools=True)
            choose_all()

    def _key_of(self, spec: Spec) -> str:
        return self._catalogue.find(pins.locate(spec, self._lock)).path

    def _tools(self, file: RecipeFile) -> list[Spec]:
        return [*file.tools, *(pins.needs_of_ops(file) if self._task.with_ops else ())]

    def _choose(self, planned: PlannedLibrary) -> PlannedLibrary:
        recipe, arch = planned.file.recipe, self._target.arch
        if not self._task.target:
            require_enabled(recipe.name, self._settings)
        known = self._lock.libraries if self._lock else self._task.earlier
        platform = Platform(arch)
        if depends_on_cuda(recipe) or pins.has_cuda_builds(known, recipe.name, arch):
            for_cuda = Platform(arch, self._cuda_version.partition(".")[0])
            is_plain = not depends_on_cuda(recipe) and (recipe.name, for_cuda) not in known
            platform = platform if is_plain and (recipe.name, platform) in known else for_cuda
        cuda = self._cuda_for(planned.file, platform) if depends_on_cuda(recipe) else ""
        specs = (
            within_cuda(recipe, by_library_version(recipe, spec), cuda) for spec in planned.specs
        )
        planned = planned._replace(platform=platform, specs=tuple(specs))
        if self._lock and pins.governs(self._lock, recipe.name):
            return pins.as_locked(planned, self._lock)
        earlier = self._task.earlier.get(planned.key)
        # A download that the recipe has gained since leaves the lock file as valid as it was.
        if recipe.detect.within or (earlier and not earlier.archive):
            return planned
        if earlier and planned.admits(
            earlier.version, "".join(p.build for p in earlier.packages[:1])
        ):
            offered = variants_for(recipe, platform)
            if kept := [v for v in offered if v.archive and v.version == earlier.version]:
                return planned._replace(variant=kept[0])
            if earlier.packages and (unsolved := [v for v in offered if v.is_unsolved]):
                return planned._replace(variant=solved_variant(unsolved[0], earlier.packages))
        merged = Spec(constraint="" if recipe.is_generated else planned.constraint)
        return planned._replace(variant=choose_variant(recipe, platform, merged))

    # Which CUDA.

    @cached_property
    def _cuda_by_spec(self) -> str:
        specs = [
            *self._task.request.earlier,
            *self._specs,
            *(self._lock.specs if self._lock else ()),
        ]
        constrained = (pins.locate(spec, self._lock) for spec in specs if spec.constraint)
        return cuda_asked_by((self._catalogue.find(spec).recipe, spec) for spec in constrained)

    @cached_property
    def cuda(self) -> CudaChoice:
        locked = self._lock.cuda if self._lock else ()
        return choose_cuda(self._toolchain, locked, self._cuda_by_spec)

    @property
    def _cuda_version(self) -> str:
        return with_minor_of(self._cuda_by_spec, self._target.cuda or self.cuda.text)

    def _cuda_for(self, file: RecipeFile, platform: Platform) -> str:
        """With the minor version of this Python's wheels, if nothing else decides it."""
        cuda, lock = self._cuda_version, self._lock
        is_locked = lock and any(pins.governs(lock, n) for n in (file.name, CUDA_RUNTIME.name))
        ignores_wheels = self._task.target or is_locked or self._options.source == "download"
        if "." in cuda or ignores_wheels or file.path in self._of_any_minor:
            return cuda
        if minor := minor_of_wheels(Places(file.recipe, platform, self._settings)):
            self._kept_to_wheels.add(file.path)
        return minor or cuda

    def _can_be_had(self, key: str) -> bool:
        would_install = self._options.install or self._task.searches_everywhere  # as doctor asks
        can_install = would_install and self._store.is_writable()
        return can_be_had(self._libraries[key], can_install, self._is_offline)

    def _target_for_packages(self) -> Target:
        if not (target := self._task.target) or not target.cuda:
            return target_for_packages(self._target, self._settings, self._cuda_by_spec)
        if not target.driver:
            return target._replace(cuda="")
        return target._replace(cuda=self._cuda_version).with_cuda_builds()

    # Which packages.

    def _locked_views(self, group: Hashable) -> dict[str, Solution]:
        """What a lock file pins of a group. The libraries that it leaves free join that prefix."""
        locked = {key: item for key, item in self._libraries.items() if item.pin and item.prefix}
        return {
            key: planned.solution
            for key, planned in locked.items()
            if planned.solution and pins.group_of(planned) == group
        }

    def _solve(self, group: Group, locked: Mapping[str, Solution]) -> None:
        task, options, is_offline = self._task, self._options, self._is_offline
        known = KnownSolutions(
            self._store, self._settings, self._target, self._target_for_packages, locked
        )
        planned = [self._libraries[key] for key in group]
        keep = [package for item in planned for package in task.keep.get(item.key, ())]
        keep_cuda_builds = task.keep_cuda_builds
        stand_ins: dict[str, Solution] = {}
        if task.target:
            if not any(item.is_unsolved or item.key in task.solve_again for item in planned):
                return
        elif is_offline or not options.force:
            if solutions := known.together(group):
                solutions |= locked
                is_shared = len({solution.prefix for solution in solutions.values()}) == 1
                self._take(solutions, join=not is_shared and self._can_install())
                return
            if task.may_solve or is_offline or not self._can_install():
                stand_ins = known.stand_ins(group)
                keep = [package for solution in stand_ins.values() for package in solution.archive]
                keep_cuda_builds = all(known.of(group[key]) for key in stand_ins)
            if is_offline or not self._can_install():
                self._is_exact &= not stand_ins
                self._take(stand_ins, join=False)
                if len(stand_ins) == len(group):
                    return
        due = {key: request for key, request in group.items() if self._must_solve(key)}
        if not due:
            return
        from extdeps.fetch.fetcher import Fetcher  # most plans need no index
        from extdeps.resolving.indexes import solve

        fetcher = Fetcher(self._store, self._settings, self._target.arch, options.offline)
        try:
            target = self._target_for_packages()
            pinned = [package for solution in locked.values() for package in solution.archive]
            solutions = solve(due, target, fetcher, keep, keep_cuda_builds, pinned)
            beside = next((solution.prefix for solution in locked.values()), "")
            solutions = {key: item._replace(beside=beside) for key, item in solutions.items()}
            self._take({**solutions, **locked}, join=True)
        except (NotFoundError, FetchError) as error:
            stand_ins = stand_ins if isinstance(error, FetchError) else {}
            for key in due.keys() - stand_ins.keys():
                self._libraries[key] = self._libraries[key]._replace(solve_error=error)
            self._take(stand_ins, join=False)

    @property
    def _is_offline(self) -> bool:
        return self._options.offline or self._settings.offline

    def _can_install(self) -> bool:
        return self._options.install and self._store.is_writable()

    def _must_solve(self, key: str) -> bool:
        if not self._task.may_solve or self._task.target or key in self._task.solve_anyway:
            return self._task.may_solve
        self._search(key)
        candidates = self._libraries[key].candidates
        return not any(isinstance(item, Candidate) and item.found for item in candidates)

    def _take(self, solutions: Mapping[str, Solution], join: bool) -> None:
        """With `join`, the conda libraries among them become views of one prefix."""
        views = {
            key: solution
            for key, solution in solutions.items()
            if (variant := self._libraries[key].variant)
            and is_view(self._libraries[key].file.recipe, variant)
        }
        if not are_consistent(views.values()):  # the free ones could not keep to the pins
            views = {key: views[key] for key in views if not self._libraries[key].pin}
        for key, solution in {**solutions, **(in_one_prefix(views) if join else {})}.items():
            planned = self._libraries[key]
            assert planned.variant
            platform = planned.platform
            if self._task.target and not depends_on_cuda(planned.file.recipe):
                platform = platform._replace(cuda=solution.cuda.partition(".")[0])
            variant = solved_variant(planned.variant, solution.archive)
            self._libraries[key] = planned._replace(
                variant=variant, solution=solution, platform=platform
            )

    # Which copies.

    def _search(self, key: str) -> None:
        planned, task = self._libraries[key], self._task
        if task.target or planned.error:
            return
        source = (
            "auto" if planned.name == LIBGOMP.name and planned.is_tool else self._options.source
        )
        everywhere = task.searches_everywhere or bool(task.request.passed_over)
        try:
            search = Search(planned, self._toolchain, source, self._lock)
            self._libraries[key] = planned._replace(candidates=search.candidates(everywhere))
        except OSError as error:
            self._libraries[key] = planned._replace(error=unreadable(error, planned.name))
        except Error as error:
            self._libraries[key] = planned._replace(error=error)


def _request_of(planned: PlannedLibrary) -> PackageRequest:
    assert planned.variant
    variant, constraints = planned.variant, {spec.constraint for spec in planned.specs} - {""}
    if variant.is_unsolved and variant.version and planned.admits(variant.version):
        constraints = {f"=={variant.version}"}  # the recipe's default
    return PackageRequest(planned.name, variant._replace(archive=()), tuple(sorted(constraints)))

"""One command or API call: its options, its libraries, and building ops against them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from extdeps import events
from extdeps.build.cache import Build, BuildTarget, twins_of
from extdeps.build.toolchain import Toolchain
from extdeps.cxx.sources import OpSources, read_sources
from extdeps.errors import (
    ArgumentValueError,
    CompileError,
    Error,
    RecipeError,
    ToolchainError,
    suggest,
)
from extdeps.forks import cached_property
from extdeps.load.library import Library, cuda_runtime_among
from extdeps.load.options import SOURCE_CHOICES, Options
from extdeps.ops.checked import keep_sources, keeping_sources
from extdeps.ops.implied import Built, Implied
from extdeps.ops.targets import (
    KernelKey,
    OpProject,
    Snippet,
    index_kernel,
    is_checked,
    kernel_target,
    library_target,
    runtime_target,
)
from extdeps.recipe.catalogue import SHIPPED, Catalogue, RecipeFile
from extdeps.recipe.spec import CUDA_RUNTIME, Spec
from extdeps.resolve.resolver import Resolver
from extdeps.runtime.bridge import bridge_job, bridge_target
from extdeps.settings import Settings
from extdeps.store.layout import Store

if TYPE_CHECKING:
    from extdeps.build.builder import Job
    from extdeps.runtime.recording import Recorder


class OpBuilds(NamedTuple):
    project: OpProject
    op_library: Build
    bridge: Build


class Session:
    def __init__(self, options: Options | None = None, **environ: str) -> None:
        """`environ` holds settings that take the place of the environment's."""
        self.options = options = options or Options()
        if options.source not in SOURCE_CHOICES:
            raise ArgumentValueError(
                f"source is {options.source!r}", suggest(str(options.source), SOURCE_CHOICES)
            )
        self.settings = Settings({**os.environ, **environ})
        self.store = Store(self.settings.home)
        self.toolchain = Toolchain(self.settings, self.store)
        self.catalogue = Catalogue(self.settings, self._project_specs)
        self.resolver = Resolver(self.toolchain, self.catalogue, options)
        self.toolchain.get_compiler = self.resolver.get_compiler if options.install else None

    def _project_specs(self) -> Sequence[Spec]:
        from extdeps.resolve.project import nearest_specs

        return self.options.lock.specs if self.options.lock else nearest_specs()

    @cached_property
    def recorder(self) -> "Recorder | None":
        if path := self.settings.path("EXTDEPS_RECORD"):
            from extdeps.runtime.recording import Recorder

            return Recorder(path, self.store, self.options, self.resolver)
        return None

    def locate(self, spec: Spec) -> Spec:
        """A name stays one if it leads to the pinned recipe, since a path may be recorded."""
        located = self.options.lock.locate(spec) if self.options.lock else spec
        with suppress(RecipeError):
            if located != spec and self.catalogue.find(spec).path == located.path:
                return spec
        return located

    def install(self, spec: Spec, with_ops: bool = True) -> tuple[Library, OpBuilds | None]:
        """Finds or installs a library, and then finds or compiles its ops."""
        spec = self.locate(spec)
        file = self.catalogue.find(spec)
        self.resolver.specs.expect([spec])
        folder = file.ops_folder if with_ops else None
        with self._building_meanwhile([spec] if folder else []):
            library, ops = self.resolver.resolve(spec), None
            project = OpProject(OpSources(()), [library], recipe=spec)
            if folder and self._gets_ops(file, library):
                project = self._project_of_recipe(spec, read_sources([folder]))
                library, ops = project.libraries[0], self.build_ops(project, self.options.force)
        if ops:
            self._build_listed_kernels(file, ops)
        if with_ops and self.recorder:
            self.recorder.library(project)
        return library, ops

    def expect(self, specs: Sequence[Spec]) -> None:
        """Comes before installing several, so that they are made to fit together."""
        for spec in specs:
            self.catalogue.find(spec)  # a typing mistake should not wait behind a download
        self.resolver.specs.expect(specs)

    def _gets_ops(self, file: RecipeFile, library: Library) -> bool:
        if not file.has_ops_for(library.version):
            needed = file.name + file.recipe.ops_versions
            events.warn(f"{file.name} {library.version} comes without ops: they need {needed}")
            return False
        # A load must have them, but an install without a compiler has done what it can.
        return not (library.smoke == "loaded" and self.options.recheck)

    def project(self, sources: OpSources, needs: Sequence[Spec]) -> OpProject:
        """The user's sources, with the libraries that they name or call for."""
        needs = list(map(self.locate, needs))
        self.resolver.specs.expect(needs)
        with self._building_meanwhile(needs):
            libraries = [self.resolver.resolve(spec, is_need=True) for spec in needs]
            if sources.may_use_cuda:
                from extdeps.cxx.features import cuda_recipes

                if cuda_recipes(sources, with_kernels=False):
                    libraries = self.with_cuda(libraries)
        return OpProject(sources, libraries, needs)

    def with_cuda(self, libraries: Sequence[Library]) -> list[Library]:
        if cuda_runtime_among(libraries):
            return list(libraries)
        return [*libraries, self.resolver.resolve(CUDA_RUNTIME, is_need=True)]

    def build(
        self, target: BuildTarget, make_job: Callable[[], "Job"], force: bool = False
    ) -> Build:
        """What the cache has, or else a new build. nvcc is installed only if that needs it."""
        if not force and (found := target.find()):
            return found
        from extdeps.build.builder import build

        target.require_compiler()
        job = make_job()
        return build(target, job, self.resolver.nvcc() if job.needs_nvcc else None, force)

    def build_ops(self, project: OpProject, force: bool = False) -> OpBuilds:
        project = self._with_checks(project)
        implied = Implied(self.resolver, project, partial(library_target, toolchain=self.toolchain))
        found, bridge = None if force else implied.find(), bridge_target(self.toolchain).find()
        if not (found and bridge):
            from extdeps import tasks
            from extdeps.ops import jobs

            def attempt(project: OpProject) -> Build:
                target = library_target(project, self.toolchain)
                return self.build(
                    target,
                    keeping_sources(project, target, partial(jobs.library_job, project)),
                    force,
                )

            steps: list[Callable[[], Any]] = [lambda: found or implied.build(attempt)]
            steps += self._shared_builds()[: 1 if found else 2]
            found, bridge, *_ = tasks.run_all(steps)
        assert found and bridge
        if project.is_checked:
            keep_sources(found[0], library_target(found[0], self.toolchain))
        return OpBuilds(found[0], found[1], bridge)

    def build_kernel(
        self, project: OpProject, op_library: Build, key: KernelKey, snippet: Snippet | None = None
    ) -> Build:
        return self.kernel(project, op_library, key, snippet)[1]

    def kernel(
        self,
        project: OpProject,
        op_library: Build,
        key: KernelKey,
        snippet: Snippet | None = None,
        earlier: Sequence[Build] = (),
    ) -> Built:
        """With its project, which has all its libraries. `earlier` may define what it declares."""
        project = self.for_device(project, key)._replace(is_checked=is_checked(op_library))
        texts = snippet.texts(key.device) if snippet else {}

        def target_of(project: OpProject) -> BuildTarget:
            return kernel_target(project, op_library, key, snippet, self.toolchain)

        def attempt(project: OpProject) -> Build:
            from extdeps.ops import jobs

            target = target_of(project)
            make_job = partial(jobs.kernel_job, project, op_library, key, target)
            if snippet:
                make_job = partial(jobs.snippet_job, project, op_library, key, snippet)
            return self.build(target, keeping_sources(project, target, make_job, texts))

        alone = Implied(self.resolver, project, target_of)
        linked = earlier and Implied(
            self.resolver, project._replace(earlier_kernels=earlier), target_of
        )
        found = alone.find() or (linked and linked.find())
        if not (found or self.toolchain.can_build):
            # Where we cannot choose a compiler, the store's kernels may be divided among several.
            for twin in twins_of(op_library):
                if kernel := target_of(project).with_input("op library", twin.identity).find():
                    return project, kernel
        try:
            found = found or alone.build(attempt)
        except CompileError as error:
            from extdeps.ops.missing import lacks_symbols

            if not (linked and lacks_symbols(error)):
                raise
            found = linked.build(attempt)
        if project.is_checked:
            keep_sources(found[0], target_of(found[0]), texts)
        index_kernel(self.store, op_library, key, found[1])
        return found

    def _with_checks(self, project: OpProject) -> OpProject:
        """Our own recipes' ops are not what the user is debugging."""
        return project._replace(is_checked=self.settings.debug and not self.is_shipped(project))

    def is_shipped(self, project: OpProject) -> bool:
        return bool(project.recipe and self.catalogue.find(project.recipe).path.startswith(SHIPPED))

    def for_device(self, project: OpProject, key: KernelKey) -> OpProject:
        is_cuda = key.device == "cuda"
        return project._replace(libraries=self.with_cuda(project.libraries)) if is_cuda else project

    def _project_of_recipe(self, spec: Spec, sources: OpSources) -> OpProject:
        """Where nothing can be compiled, it takes the first copy whose ops have been."""
        passed_over: dict[str, str] = {}
        while True:
            try:
                library = self.resolver.resolve(spec, passed_over=passed_over)
            except ToolchainError:
                if not self.toolchain.can_fetch:
                    raise
                self.toolchain.require_compiler(f"compile the ops of {spec}")
                library = self.resolver.resolve(spec)
            project = self._with_checks(OpProject(sources, [library], recipe=spec))
            if (
                self.toolchain.can_build
                or (target := library_target(project, self.toolchain)).find()
            ):
                return project
            if not self.toolchain.can_fetch and (outdated := target.outdated_error()):
                raise outdated
            passed_over[library.entry] = f"its ops are not compiled: {target.explain_miss()}"

    def _build_listed_kernels(self, file: RecipeFile, ops: OpBuilds) -> None:
        if not (self.toolchain.can_build and self.options.install):
            return
        project, op_library, _ = ops
        keys = (KernelKey(one.op, one.device, one.key) for one in file.recipe.kernel)
        missing = [
            partial(self.build_kernel, project, op_library, key)
            for key in keys
            if not kernel_target(project, op_library, key, None, self.toolchain).find()
        ]
        if missing:
            from extdeps import tasks

            tasks.run_all(missing)

    def _shared_builds(self) -> list[partial[Build]]:
        """The steps that build what all ops use, and that needs no library."""
        from extdeps.ops.jobs import runtime_job

        return [
            partial(self.build, bridge_target(self.toolchain), bridge_job),
            partial(self.build, runtime_target(self.toolchain), runtime_job),
        ]

    @contextmanager
    def _building_meanwhile(self, specs: Sequence[Spec]) -> Iterator[None]:
        """In a store with no builds yet, starts the shared ones while libraries are installed."""
        is_first = (
            self.options.install
            and self.toolchain.can_build
            and not os.path.isdir(self.store.builds)
        )
        if not (is_first and any(map(self.resolver.first_to_install, specs))):
            yield
            return
        from extdeps import tasks

        def attempt(step: Callable[[], Build]) -> None:
            with suppress(Error):  # the step that needs it will try again, and report
                step()

        workers = [tasks.Worker(partial(attempt, step)) for step in self._shared_builds()]
        with tasks.joining(workers):
            for worker in workers:
                worker.start()
            yield

"""Op libraries and kernels for a session's libraries: found in the compile cache, or compiled."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from extdeps import events, facts, tasks
from extdeps.build.cache import Build, BuildTarget, read_build, twins_of
from extdeps.build.runtime_versions import why_too_new
from extdeps.cxx.sources import OpSources, read_sources
from extdeps.errors import CompileError, Error, ToolchainError
from extdeps.loading.library import Library
from extdeps.ops.checked import keep_sources, keeping_sources
from extdeps.ops.implied import Built, Implied
from extdeps.ops.targets import (
    KernelKey,
    OpProject,
    Snippet,
    bridge_target,
    code_project,
    index_kernel,
    is_checked,
    kernel_target,
    library_target,
    runtime_target,
    snippet_note,
)
from extdeps.recipe.spec import Spec
from extdeps.session import OnInstall, Session
from extdeps.store.digests import digest_key, digest_text, is_unchanged

if TYPE_CHECKING:
    from extdeps.build.builder import Job


class OpBuilds(NamedTuple):
    project: OpProject
    op_library: Build
    bridge: Build

    def keys(self, headers: Mapping[str, str]) -> tuple[str, str, str]:
        """The Provider's key, build key and headers key. `headers` are the user's."""
        digest = digest_key(sorted(map(digest_text, headers.values())))
        project, build_key = self.project, digest_key([self.op_library.identity, digest])
        libraries = [f"{library.name}=={library.version}" for library in project.libraries]
        if project.recipe:  # its ops may be updated under a saved graph, which is still to run
            return libraries[0], build_key, digest_key([])
        inputs = self.op_library.manifest.inputs
        # Saved graphs hold this key, in which no header from above the sources has ever had a part.
        own = (name for name in inputs if name.startswith("source") and ":../" not in name)
        digests = {name: inputs[name].sha256 for name in own}
        key = digest_key([project.sources.digests(), digests, project.sources.flags, libraries])
        return key, build_key, digest

    def variant(self, session: Session) -> tuple[object, ...]:
        """Tells apart the loads of one op library. Its first items are `install` and `offline`."""
        options, settings = session.options, session.settings
        others = options.source, options.lock, self.project.recipe, settings.compile_all
        is_recorded = settings.is_set("EXTDEPS_RECORD")
        return options.install, options.offline, digest_key([others, is_recorded])


class Installed(NamedTuple):
    library: Library
    project: OpProject
    ops: OpBuilds | None = None


def _library_job(project: OpProject) -> "Job":
    from extdeps.ops import jobs  # a hit needs neither the C++ reader nor the builder

    return jobs.library_job(project)


def _has_other_headers(built: Build, target: BuildTarget) -> bool:
    """Whether our C++, or what writes some, has changed since. A new version number is not that."""
    files = built.manifest.our_files.items()
    code = (
        item for item in files if not item[0].startswith(("extdeps:__init__", "extdeps:build/"))
    )
    return not all(is_unchanged(target.roots.actual(name), file) for name, file in code)


class OpBuilder(NamedTuple):
    session: Session

    def install(self, specs: Sequence[Spec], with_ops: bool = True) -> Iterator[Installed | Error]:
        """Finds or installs libraries, and then finds or compiles the ops of each."""
        with self._building_meanwhile(lambda has_ops: has_ops and with_ops) as on_install:
            for spec, outcome in zip(specs, self.session.outcomes(specs, on_install), strict=True):
                try:
                    yield (
                        outcome
                        if isinstance(outcome, Error)
                        else self._with_ops(spec, outcome, with_ops)
                    )
                except Error as error:
                    yield error

    def install_one(self, spec: Spec, with_ops: bool = True) -> Installed:
        [outcome] = self.install([spec], with_ops)
        if isinstance(outcome, Error):
            raise outcome
        return outcome

    def _with_ops(self, spec: Spec, library: Library, with_ops: bool) -> Installed:
        recipe, options = library.recipe, self.session.options
        project = OpProject(OpSources(()), [library], recipe=library.located(spec))
        if not (with_ops and recipe.ops_folder):
            return Installed(library, project)
        if recipe.ops_need:
            needed = library.name + recipe.ops_need
            events.warn(f"{library.name} {library.version} comes without ops: they need {needed}")
        # A load must have them, but an install without a compiler has done what it can.
        if recipe.ops_need or (library.smoke == "loaded" and options.recheck):
            return Installed(library, project)
        project = self._compilable(
            spec, project._replace(sources=read_sources([recipe.ops_folder]))
        )
        ops = self.build_ops(project, options.force)
        if self.session.toolchain.can_build and options.install:
            keys = (KernelKey(kernel.op, kernel.device, kernel.key) for kernel in recipe.kernels)
            tasks.run_all([partial(self.kernel, ops.project, ops.op_library, key) for key in keys])
        return Installed(project.libraries[0], project, ops)

    def _compilable(self, spec: Spec, project: OpProject) -> OpProject:
        """Where nothing can be compiled, it takes the first copy whose ops have been."""
        session, first = self.session, project
        passed_over: dict[str, str] = {}
        while not session.toolchain.can_build:
            target = library_target(self._with_checks(project), session.toolchain)
            if target.find():
                break
            if not session.can_fetch_compiler() and (outdated := target.outdated_error()):
                raise outdated
            reason = f"its ops are not compiled: {target.explain_miss()}"
            passed_over[project.libraries[0].entry] = reason
            try:
                project = project._replace(libraries=session.libraries([spec], None, passed_over))
            except ToolchainError:
                if not session.can_fetch_compiler():
                    raise
                session.with_compiler(session.toolchain, f"compile the ops of {spec}")
                return first._replace(libraries=session.libraries([spec]))
        return project

    def project(self, sources: OpSources, needs: Sequence[Spec]) -> OpProject:
        """The user's sources, with the libraries that they name or call for."""
        session = self.session
        with self._building_meanwhile(lambda has_ops: True) as on_install:
            libraries = (
                session.libraries(needs, on_install) if needs or session.options.lock else []
            )
            needs = list(map(Library.located, libraries, needs))
            if sources.may_use_cuda:
                from extdeps.cxx.features import cuda_recipes

                if cuda_recipes(sources, with_kernels=False):
                    libraries = session.with_cuda(libraries)
        return OpProject(sources, libraries, needs)

    def build_ops(self, project: OpProject, force: bool = False) -> OpBuilds:
        session, project = self.session, self._with_checks(project)

        def target_of(project: OpProject) -> BuildTarget:
            return library_target(project, session.toolchain)

        def attempt(project: OpProject) -> Build:
            target, make_job = target_of(project), partial(_library_job, project)
            return session.build(target, keeping_sources(project, target, make_job), force)

        implied = Implied(session, project, target_of)
        found, bridge = None if force else implied.find(), bridge_target(session.toolchain).find()
        if not (found and bridge):
            facts.before_work()
            steps: list[Callable[[], Any]] = [lambda: found or implied.build(attempt)]
            steps += self._shared_builds()[: 1 if found else 2]
            found, bridge, *_ = tasks.run_all(steps)
        assert found and bridge
        if project.is_checked:
            keep_sources(found[0], target_of(found[0]))
        return OpBuilds(found[0], found[1], bridge)

    def kernel(
        self,
        project: OpProject,
        op_library: Build,
        key: KernelKey,
        snippet: Snippet | None = None,
        earlier: Sequence[Build] = (),
    ) -> Built:
        """With its project, which has all its libraries. `earlier` may define what it declares."""
        session = self.session
        project = self.for_device(project, key)._replace(is_checked=is_checked(op_library))
        texts = snippet.texts(key.device) if snippet else {}

        def target_of(project: OpProject) -> BuildTarget:
            return kernel_target(project, op_library, key, snippet, session.toolchain)

        def target_for(twin: Build, project: OpProject) -> BuildTarget:
            return target_of(project).with_input("op library", twin.identity)

        def attempt(project: OpProject) -> Build:
            from extdeps.ops import jobs

            self._require_our_release(project, op_library, target := target_of(project), snippet)
            make_job = partial(jobs.kernel_job, project, op_library, key, target)
            if snippet:
                make_job = partial(jobs.snippet_job, project, op_library, key, snippet)
            return session.build(target, keeping_sources(project, target, make_job, texts))

        alone = Implied(session, project, target_of)
        linked = earlier and Implied(session, project._replace(earlier_kernels=earlier), target_of)
        found = alone.find() or (linked and linked.find())
        if not found and (session.store.bases or not session.toolchain.can_build):
            # Where we do not choose the compiler, the kernels may be divided among several.
            for twin in twins_of(op_library, session.store):
                is_open = session.store.is_in_base(twin.folder) or not session.toolchain.can_build
                for_twin = Implied(session, project, partial(target_for, twin))
                if is_open and (found := for_twin.find()):
                    return found
        try:
            found = found or alone.build(attempt)
        except CompileError as error:
            from extdeps.ops.missing import lacks_symbols

            if not (linked and lacks_symbols(error)):
                raise
            found = linked.build(attempt)
        if project.is_checked:
            keep_sources(found[0], target_of(found[0]), texts)
        index_kernel(session.store, op_library, key, found[1])
        return found

    def _require_our_release(
        self, project: OpProject, op_library: Build, kernel: BuildTarget, snippet: Snippet | None
    ) -> None:
        """A kernel from today's headers would not fit an op library from others."""
        session = self.session
        if not (
            session.store.is_in_base(op_library.folder) and _has_other_headers(op_library, kernel)
        ):
            return
        project = code_project() if snippet else self._project_of(project, op_library)
        target = library_target(project, session.toolchain)
        session.build(target, partial(_library_job, project), force=True)
        raise ToolchainError(
            f"cannot add {kernel.description} to {op_library.folder}, which another release of "
            "extdeps built",
            "Start the program again: its ops have now been compiled for this release.",
        )

    @staticmethod
    def _project_of(project: OpProject, op_library: Build) -> OpProject:
        """Without the libraries that only a kernel has."""
        named = op_library.manifest.key["needs"]
        return project._replace(
            libraries=[item for item in project.libraries if item.name in named]
        )

    def code_op(self, snippets: Iterable[Snippet]) -> OpBuilds:
        """The op that runs inline code: the one that a base store has its kernels for, if any."""
        session, project = self.session, self._with_checks(code_project())
        target = library_target(project, session.toolchain)
        notes = [snippet_note(*map(digest_text, (item.body, item.header))) for item in snippets]
        for base, note in product(() if project.is_checked else session.store.bases, notes):
            with suppress(OSError, Error), open(f"{base.root}/{note}", encoding="utf-8") as file:
                built = read_build(f"{base.root}/{file.read().strip()}")
                is_usable = built and not why_too_new(built.manifest.versions)
                if built and is_usable and built.manifest.key["machine"] == target.key["machine"]:
                    own = _has_other_headers(built, target) and target.find()
                    if not own or session.store.is_in_base(own.folder):
                        bridge = bridge_target(session.toolchain).find()
                        return OpBuilds(project, built, bridge or self._shared_builds()[0]())
        return self.build_ops(project)

    def for_device(self, project: OpProject, key: KernelKey) -> OpProject:
        if key.device != "cuda":
            return project
        return project._replace(libraries=self.session.with_cuda(project.libraries))

    def _with_checks(self, project: OpProject) -> OpProject:
        """Our own recipes' ops are not what the user is debugging."""
        return project._replace(is_checked=self.session.settings.debug and not project.is_shipped)

    def _shared_builds(self) -> list[Callable[[], Build]]:
        """The steps that build what all ops use, and that needs no library."""
        from extdeps.ops import jobs

        build, toolchain = self.session.build, self.session.toolchain
        return [
            partial(build, bridge_target(toolchain), jobs.bridge_job),
            partial(build, runtime_target(toolchain), jobs.runtime_job),
        ]

    @contextmanager
    def _building_meanwhile(self, is_wanted: Callable[[bool], bool]) -> Iterator[OnInstall]:
        """In a store with no builds yet, starts the shared ones while libraries are installed."""
        session = self.session
        workers: list[tasks.Worker] = []

        def attempt(step: Callable[[], Build]) -> None:
            with suppress(Error):  # the step that needs it will try again, and report
                step()

        def on_install(has_ops: bool) -> None:
            is_first = not (
                workers or any(os.path.isdir(item.builds) for item in session.store.layers)
            )
            if is_first and is_wanted(has_ops) and session.toolchain.can_build:
                workers.extend(
                    tasks.Worker(partial(attempt, step)) for step in self._shared_builds()
                )
                for worker in workers:
                    worker.start()

        with tasks.joining(workers):
            yield on_install

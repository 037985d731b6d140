"""Bringing built ops into this process."""

import ctypes
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from extdeps.build.cache import Build, BuildTarget, Roots
from extdeps.build.loading import open_kernel
from extdeps.build.toolchain import Toolchain
from extdeps.errors import CompileError
from extdeps.hook.isolation import already_loaded
from extdeps.loading.library import Library, cuda_runtime_among
from extdeps.ops.building import OpBuilder, OpBuilds
from extdeps.ops.implied import Built
from extdeps.ops.snapshot import Headers, read_headers, take_snapshot, users_files
from extdeps.ops.targets import KernelKey, OpProject
from extdeps.platform.loader import OPENMP, system_copy
from extdeps.recipe.spec import LIBGOMP
from extdeps.runtime.bridge import load_bridge
from extdeps.runtime.calls import OpCall
from extdeps.runtime.descriptions import CUDA, CallDescription
from extdeps.runtime.functions import Op, load_ops, make_fork_safe
from extdeps.runtime.ops_module import Unpickle, reduce_ops
from extdeps.runtime.recorder import recorder_for
from extdeps.session import Session
from extdeps.store.digests import digest_key, digest_text
from extdeps.store.layout import Store

if TYPE_CHECKING:
    from extdeps.build.builder import Job
    from extdeps.runtime.cuda import CudaRuntime


class OpProvider:
    """Serves a loaded op library with kernels and the CUDA runtime, under one call's options."""

    def __init__(
        self, session: Session, builds: OpBuilds, unpickle: Unpickle | None, headers: Headers
    ) -> None:
        self.project, self.op_library, self.headers = builds.project, builds.op_library, headers
        self.key = _key_of(builds)
        self.build_key = digest_key([self.op_library.identity, _digest(headers)])
        # A recipe's ops may be updated under a saved graph.
        self.headers_key = _digest({} if builds.project.recipe else headers)
        self._unpickle = unpickle
        self.options = session.options.lasting
        self.recorder = recorder_for(session)
        self.is_checked, self.compiles_all = builds.project.is_checked, session.settings.compile_all
        self.observes_calls = bool(self.recorder) or self.is_checked or self.compiles_all
        self.compiled: set[KernelKey] = set()
        self._store = session.store
        self._cuda_runtime: CudaRuntime | None = None

    def session(self) -> Session:
        """Today's settings, with the store that the op library lies in."""
        return Session(self.options, EXTDEPS_HOME=self._store.root)

    def reduce(self, op: str) -> tuple[Any, ...]:
        assert self._unpickle, "the op that runs snippets is never handed out"
        return reduce_ops(self._unpickle, self.project, self.options, op, self.headers_by_path())

    def headers_by_path(self) -> dict[str, str]:
        roots = _roots(self.project, self._store)
        return {roots.actual(name): text for name, text in self.headers.items()}

    def build(
        self, make_target: Callable[[Toolchain], BuildTarget], make_job: "Callable[[], Job]"
    ) -> Build:
        session = self.session()
        return session.build(make_target(session.toolchain), make_job)

    def kernel(self, call: CallDescription) -> int:
        project, kernel = self.build_kernel(call)
        load_libraries(project.implied)
        library = open_kernel(kernel, self.op_library)
        make_fork_safe(library)
        return ctypes.cast(library.extdeps_kernel, ctypes.c_void_p).value or 0

    def build_kernel(self, call: CallDescription, is_called: bool = True) -> Built:
        session = self.session()
        project, kernel = OpBuilder(session).kernel(
            self.project, self.op_library, kernel_key_of(call)
        )
        roots = _roots(self.project, session.store)
        for name, text in read_headers(users_files(kernel), roots).items():
            if self.headers.setdefault(name, text) != text:
                raise CompileError(
                    f"cannot compile a kernel of {call.op}: {roots.actual(name)} has changed "
                    "since its op was loaded",
                    "Compile or load the op again, and use the new one.",
                )
        if self.recorder:
            self.recorder.call(self.project, [self.op_library, kernel], call, kernel_key_of(call))
        return project, kernel

    def compile_all(self, call: OpCall, description: CallDescription) -> None:
        if not self.compiles_all:
            return
        from extdeps.runtime.coverage import kernels_of

        for other in kernels_of(call, description):
            self.observe(other)
            if other.key is not None and kernel_key_of(other) not in self.compiled:
                self.build_kernel(other, is_called=False)
                self.compiled.add(kernel_key_of(other))

    def observe(self, call: CallDescription) -> None:
        if self.recorder and call.key is None:  # the others are recorded with their kernels
            self.recorder.call(self.project, [self.op_library], call, kernel_key_of(call))

    def record_jax(self) -> None:
        if self.recorder:
            self.recorder.jax()

    def cuda_runtime(self) -> "CudaRuntime":
        if self._cuda_runtime is None:
            from extdeps.runtime.cuda import CudaRuntime

            cuda = cuda_runtime_among(self.session().with_cuda(self.project.libraries))
            assert cuda
            self._cuda_runtime = CudaRuntime(cuda.cdll)
        return self._cuda_runtime


_loaded: dict[str, list[tuple[OpProvider, dict[str, Op]]]] = {}
"""By an op library's path: its ops, once for each SPEC and set of options."""


def _key_of(builds: OpBuilds) -> str:
    """A recipe's ops keep their key across releases, so that saved graphs still run."""
    project = builds.project
    libraries = [f"{library.name}=={library.version}" for library in project.libraries]
    if project.recipe:
        return libraries[0]
    inputs = builds.op_library.manifest.inputs
    # Saved graphs hold this key, in which no header from above the sources has ever had a part.
    own = (name for name in inputs if name.startswith("source") and ":../" not in name)
    headers = {name: inputs[name].sha256 for name in own}
    return digest_key([project.sources.digests(), headers, project.sources.flags, libraries])


def _digest(headers: Headers) -> str:
    return digest_key(sorted(map(digest_text, headers.values())))


def _roots(project: OpProject, store: Store) -> Roots:
    return Roots(store, project.folders(store))


def kernel_key_of(call: CallDescription) -> KernelKey:
    return KernelKey(call.op, "cuda" if call.device[0] == CUDA else "cpu", call.key or "")


def load_libraries(libraries: Sequence[Library]) -> None:
    for library in libraries:
        for handle in library.load().values():
            make_fork_safe(handle)  # it may have another OpenMP runtime than its ops


def _with_todays_headers(session: Session, builds: OpBuilds) -> tuple[OpBuilds, Headers]:
    """An op library keeps the kernels that it has loaded. So if a header that only they include
    has changed since, the new ops need another library."""
    roots = _roots(builds.project, session.store)
    snapshot = take_snapshot(builds.project.sources, builds.op_library, roots)
    while known := _loaded.get(builds.op_library.path):
        earlier = known[0][0].headers
        if (now := snapshot | read_headers(list(earlier), roots)) == earlier:
            return builds, earlier
        revision = digest_key([builds.project.revision, now])
        builds = OpBuilder(session).build_ops(builds.project._replace(revision=revision))
    return builds, snapshot


def load_builds(
    session: Session,
    builds: OpBuilds,
    unpickle: Unpickle | None,
    kind: type[OpProvider] = OpProvider,
) -> dict[str, Op]:
    headers: Headers = {}
    if unpickle and not builds.project.is_shipped:
        builds, headers = _with_todays_headers(session, builds)
    op_library = builds.op_library
    known = _loaded.setdefault(op_library.path, [])
    for provider, ops in known:
        if (provider.options, provider.compiles_all, provider.project.recipe) == (
            session.options.lasting,
            session.settings.compile_all,
            builds.project.recipe,
        ):
            provider.recorder = recorder_for(session)
            provider.compiled.clear()  # for the new recorder
            provider.project = builds.project  # the same text, but its earlier folder may be gone
            return ops
    load_libraries(builds.project.libraries)
    if op_library.manifest.portable and not (system_copy(OPENMP) or already_loaded(OPENMP)):
        session.need(LIBGOMP).load()
    provider = kind(session, builds, unpickle, headers)
    ops = load_ops(op_library, load_bridge(builds.bridge), provider)
    known.append((provider, ops))
    return ops

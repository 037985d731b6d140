"""Bringing built ops into this process."""

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from extdeps.build.cache import Build, BuildTarget, Roots
from extdeps.build.loading import code_file, open_kernel, require_its_own_libraries
from extdeps.build.toolchain import Toolchain, compiler_variables
from extdeps.errors import CompileError
from extdeps.hook.isolation import already_loaded
from extdeps.loading.library import cuda_runtime_among
from extdeps.ops.building import OpBuilder, OpBuilds
from extdeps.ops.implied import Built
from extdeps.ops.snapshot import Headers, read_headers, take_snapshot
from extdeps.ops.targets import KernelKey, OpProject
from extdeps.platform.loader import OPENMP, system_copy
from extdeps.recipe.spec import LIBGOMP
from extdeps.runtime.bridge import load_bridge
from extdeps.runtime.calls import OpCall
from extdeps.runtime.descriptions import CUDA, CallDescription
from extdeps.runtime.functions import Op, load_libraries, load_ops, loaded_ops, make_fork_safe
from extdeps.runtime.recorder import recorder_for
from extdeps.session import Session
from extdeps.store.digests import digest_key
from extdeps.store.layout import Store

if TYPE_CHECKING:
    from extdeps.build.builder import Job
    from extdeps.runtime.cuda import CudaRuntime

Unpickle = Callable[[object], Any]


class OpProvider:
    """Serves a loaded op library with kernels and the CUDA runtime, under one call's options."""

    def __init__(
        self, session: Session, builds: OpBuilds, unpickle: Unpickle | None, headers: Headers
    ) -> None:
        self.project, self.op_library, self.headers = builds.project, builds.op_library, headers
        self.key, self.build_key, self.headers_key = builds.keys(headers)
        self._unpickle = unpickle
        self.options = session.options.lasting
        self.recorder = recorder_for(session)
        self.is_checked, self.compiles_all = builds.project.is_checked, session.settings.compile_all
        self.observes_calls = bool(self.recorder) or self.is_checked or self.compiles_all
        self.compiled: set[KernelKey] = set()
        self._store = session.store
        # The user's own op keeps its code, whatever the variables or the current folder become.
        self._variables = {} if builds.project.is_shipped else compiler_variables(session.settings)
        self._variables.pop("CXX", None)  # it may go, and another compiler gives the same code
        self._cuda_runtime: CudaRuntime | None = None

    def session(self, **variables: str) -> Session:
        """Today's settings, but for the op library's store and the variables that it keeps."""
        return Session(self.options, EXTDEPS_HOME=self._store.root, **self._variables | variables)

    def reduce(self, op: str) -> tuple[Any, ...]:
        assert self._unpickle, "the op that runs snippets is never handed out"
        from extdeps.ops.pickles import pickled

        return self._unpickle, (pickled(self.project, self.options, op, self.headers_by_path()),)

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
        require_its_own_libraries(kernel)
        library = open_kernel(kernel, self.op_library)
        make_fork_safe(library)
        return ctypes.cast(library.extdeps_kernel, ctypes.c_void_p).value or 0

    def build_kernel(self, call: CallDescription, is_called: bool = True) -> Built:
        session = self.session()
        project, kernel = OpBuilder(session).kernel(
            self.project, self.op_library, kernel_key_of(call)
        )
        roots = _roots(self.project, session.store)
        for name, text in read_headers(kernel.manifest.users_files, roots).items():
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


def _roots(project: OpProject, store: Store) -> Roots:
    return Roots(store, project.folders(store))


def kernel_key_of(call: CallDescription) -> KernelKey:
    return KernelKey(call.op, "cuda" if call.device[0] == CUDA else "cpu", call.key or "")


def provider_of(ops: dict[str, Op]) -> OpProvider:
    provider = next(iter(ops.values())).dispatcher.provider
    return cast(OpProvider, getattr(provider, "whole", provider))


def _with_todays_headers(session: Session, builds: OpBuilds) -> tuple[OpBuilds, Headers]:
    """An op library keeps the kernels that it has loaded. So if a header that only they include
    has changed since, the new ops need another library."""
    roots = _roots(builds.project, session.store)
    snapshot = take_snapshot(builds.project.sources, builds.op_library, roots)
    while known := loaded_ops.get(builds.op_library.path):
        earlier = provider_of(next(iter(known.values()))).headers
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
    known, variant = loaded_ops.setdefault(op_library.path, {}), builds.variant(session)
    if variant in known:
        provider = provider_of(known[variant])
        provider.recorder = recorder_for(session)
        provider.compiled.clear()  # for the new recorder
        provider.project = builds.project  # the same text, but its earlier folder may be gone
        return known[variant]
    load_libraries(builds.project.libraries)
    if op_library.manifest.portable and not (system_copy(OPENMP) or already_loaded(OPENMP)):
        session.need(LIBGOMP).load()
    require_its_own_libraries(op_library)
    provider = kind(session, builds, unpickle, headers)
    ops = load_ops(code_file(op_library), load_bridge(code_file(builds.bridge)), provider)
    return known.setdefault(variant, ops)

"""Bringing built ops into this process."""

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from extdeps.api.ready import OpBuilds
from extdeps.library.model import Library
from extdeps.ops.keys import KernelKey
from extdeps.runtime.bridge import load_bridge
from extdeps.runtime.descriptions import CUDA, CallDescription
from extdeps.runtime.functions import Op, load_ops, make_fork_safe
from extdeps.toolchain.cache import Built
from extdeps.toolchain.loader import open_build

if TYPE_CHECKING:
    from extdeps.api.session import Session
    from extdeps.runtime.cuda import CudaRuntime


class Ops(ModuleType):
    """A library's ops, as attributes. Being a module, it works with help() and dir()."""

    library: Library
    """Only on what `load` returns."""

    def __init__(self, name: str, doc: str, ops: dict[str, Op], prefix: str = "") -> None:
        self._names = sorted(ops)
        forms = (form for op in self._names for form in ops[op].overloads)
        entries = ("\n    ".join([form.signature, *form.doc.splitlines()]) for form in forms)
        super().__init__(name, "\n\n".join([doc, *entries]))
        # From Python 3.13 on, help() would list the ops as data, and cut their signatures.
        self.__all__: list[str] = []
        short = {name.removeprefix(prefix): op for name, op in ops.items()}
        vars(self).update(short | ops)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"{self.__name__} has no op '{name}'; it has {', '.join(self._names) or 'none'}"
        )

    def __repr__(self) -> str:
        return f"<ops of {self.__name__}: {', '.join(self._names)}>"


class Provider:
    """Serves a loaded op library with kernels, and with the CUDA runtime."""

    def __init__(self, builds: OpBuilds) -> None:
        self.project = builds.project
        self.op_library = builds.op_library
        self.recorder = builds.recorder
        self.observes_calls = builds.recorder is not None
        self._policy = builds.policy._replace(force=False, require_gpu=False, retest_built=False)
        self._home = builds.home
        self._cuda_runtime: CudaRuntime | None = None

    def session(self) -> "Session":
        """Today's settings, with the store that the op library lies in."""
        from extdeps.api.session import Session

        return Session(self._policy, EXTDEPS_HOME=self._home)

    def kernel(self, call: CallDescription) -> Built:
        kernel = self.session().build_kernel(self.project, self.op_library, key_of(call))
        if self.recorder:
            self.recorder.call(self.project, [self.op_library, kernel], call, key_of(call))
        return kernel

    def observe(self, call: CallDescription) -> None:
        if self.recorder and call.key is None:  # the others are recorded with their kernels
            self.recorder.call(self.project, [self.op_library], call, key_of(call))

    def cuda_runtime(self) -> "CudaRuntime":
        if self._cuda_runtime is None:
            from extdeps.library.model import with_needs
            from extdeps.runtime.cuda import CudaRuntime

            libraries = with_needs(self.session().with_cuda(self.project.libraries))
            cuda = next(library for library in libraries if library.name == "cuda")
            self._cuda_runtime = CudaRuntime(cuda.cdll)
        return self._cuda_runtime


_loaded: dict[str, tuple[Provider, dict[str, Op]]] = {}


def key_of(call: CallDescription) -> KernelKey:
    return KernelKey(call.op, "cuda" if call.device[0] == CUDA else "cpu", call.key or "")


def load_libraries(libraries: Sequence[Library]) -> None:
    for library in libraries:
        for handle in library.load().values():
            make_fork_safe(handle)  # it may have another OpenMP runtime than its ops


def load_builds(
    builds: OpBuilds, kind: type[Provider] = Provider, recheck_kernels: bool = False
) -> dict[str, Op]:
    """`recheck_kernels` notices a change to a header that only the kernels include."""
    op_library = builds.op_library
    if op_library.path not in _loaded:
        load_libraries(builds.project.libraries)
        provider, bridge = kind(builds), load_bridge(builds.bridge)
        _loaded[op_library.path] = provider, load_ops(op_library, bridge, provider)
    elif recheck_kernels:
        open_build(op_library).extdeps_forget_kernels()
    provider, ops = _loaded[op_library.path]
    provider.recorder = builds.recorder
    provider.project = builds.project  # the same text, but its earlier folder may be gone
    return ops

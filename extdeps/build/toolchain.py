"""Which compilers a build would use, told without running any."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from extdeps import facts
from extdeps.build.anchoring import anchored_text
from extdeps.cuda import archs as gpu_archs
from extdeps.errors import ToolchainError
from extdeps.forks import cached_property
from extdeps.platform.machine import host_machine, variables_read_by, which
from extdeps.recipe.spec import GXX
from extdeps.settings import Settings
from extdeps.store.digests import digest_key
from extdeps.store.layout import Store

PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
INCLUDE = os.path.join(PACKAGE, "include")

HEADER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH")
_SEARCH_VARIABLES = (
    *(*HEADER_VARIABLES, "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    # Those of clang's driver and of Open MPI's wrapper, which are not scripts that we can read.
    *("CCC_OVERRIDE_OPTIONS", "OMPI_CXX", "OMPI_CPPFLAGS", "OMPI_CXXFLAGS", "OMPI_LDFLAGS"),
)
_NVCC_VARIABLES = (
    *("CUDA_HOME", "EXTDEPS_NVCC_ROOT", "nvcc_path"),
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"),
)
PORTABLE = "portable"
STEERING = ("CXXFLAGS", "LDFLAGS")
COMPILER_VARIABLES = ("CXX", *STEERING, "CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_PER_SHELL = {"HOME", "LANG", "LC_ALL", "OLDPWD", "PATH", "PWD", "SHLVL", "TMPDIR", "USER"}
GET_A_COMPILER = (
    "Install one: `apt install g++`, `dnf install gcc-c++` or `conda install cxx-compiler`; "
    "or set CXX to its path."
)


class Nvcc(NamedTuple):
    program: str
    include_dirs: tuple[str, ...]
    """Its own headers, which must come before any other copy of them."""


def compiler_variables(settings: Settings) -> dict[str, str]:
    """For code that is compiled later, when the variables or the current folder may be others."""
    return {
        name: anchored_text(settings, name) if name in STEERING else settings.text(name)
        for name in COMPILER_VARIABLES
    }


class Toolchain:
    """It never changes. Once a compiler has been fetched, `with_fetched` gives another."""

    def __init__(
        self, settings: Settings, store: Store, fetched: str = "", portable: set[str] | None = None
    ) -> None:
        self._fetched = fetched
        self.portable = portable
        """Set if it builds for other machines. The builds that it finds or makes are added."""
        self.settings = settings
        self.store = store
        self.machine = host_machine()

    @cached_property
    def _requested(self) -> tuple[str, list[str]]:
        """The setting that names the compiler, and its words."""
        if self.settings.text("CXX"):
            whole = self.settings.text("CXX")  # a path with spaces is often left unquoted
            return "CXX", [whole] if facts.is_file(whole) else self.settings.words("CXX")
        if self.settings.text("cc_path"):
            return "cc_path", [self.settings.text("cc_path")]
        found = (name for name in ("g++", "c++", "clang++") if which(name, self.settings))
        return "", [next(found, "g++")]

    @cached_property
    def fetched(self) -> str:
        """The root of the compiler in the store, if that is the one to use."""
        if self._fetched or self.is_named or which(self._requested[1][0], self.settings):
            return self._fetched
        roots = (f"{entry}/root" for entry in self.store.libraries_named(f"{GXX.name}-"))
        program = f"bin/{self.machine}-conda-linux-gnu-g++"
        return next((root for root in roots if facts.is_file(f"{root}/{program}")), "")

    def with_fetched(self, root: str) -> "Toolchain":
        return Toolchain(self.settings, self.store, root, self.portable)

    @property
    def is_named(self) -> bool:
        return bool(self._requested[0])

    @property
    def can_fetch(self) -> bool:
        is_wanted = not (self.cxx or self.is_named or self.settings.no_compile)
        return is_wanted and self.store.is_writable()

    @cached_property
    def cxx(self) -> tuple[str, ...]:
        """The C++ compiler's command, or nothing if there is none."""
        words = [f"{self.fetched}/bin/g++"] if self.fetched else self._requested[1]
        program = which(words[0], self.settings)
        return (program, *words[1:]) if program else ()

    @cached_property
    def no_compiler_error(self) -> ToolchainError | None:
        """Why nothing may be compiled, if that is so."""
        if self.settings.no_compile:
            return ToolchainError(
                "EXTDEPS_NO_COMPILE is set",
                "Unset it, or run `extdeps install` or `extdeps build` for this store beforehand.",
            )
        if not self.cxx:
            setting, words = self._requested
            if setting:
                problem = f"the C++ compiler '{words[0]}', which {setting} names, was not found"
            else:
                problem = "no C++ compiler was found: none of g++, c++ and clang++ is on PATH"
            return ToolchainError(problem, GET_A_COMPILER)
        return None

    @cached_property
    def can_build(self) -> bool:
        return self.no_compiler_error is None and self.store.is_writable()

    def require_compiler(self, work: str) -> None:
        if self.no_compiler_error:
            raise ToolchainError(
                f"cannot {work}: {self.no_compiler_error.message}", self.no_compiler_error.hint
            )

    def why_not_covered(self, archs: Sequence[str], files: Sequence[str], is_in_base: bool) -> str:
        """Why device code will not do for this machine's GPUs, or nothing if it will."""
        if not archs:
            return ""
        facts.note_unwatched()  # the driver's version
        can_build = not is_in_base and self.can_build
        return gpu_archs.why_not_covered(archs, files, self.settings, can_build)

    def environment(self, with_nvcc: bool, with_c: bool = False) -> dict[str, str]:
        """What decides which compilers and system files a build uses."""
        names = _SEARCH_VARIABLES + _NVCC_VARIABLES if with_nvcc else _SEARCH_VARIABLES
        values = {name: self.settings.text(name) for name in names}
        if with_c:
            values["CFLAGS"] = anchored_text(self.settings, "CFLAGS")
        programs = [which(word, self.settings) or word for word in self.cxx]
        for name in {name for program in programs for name in variables_read_by(program)}:
            if name not in (*values, *_PER_SHELL) and (value := self.settings.text(name)):
                values[name] = f"a value with the digest {digest_key(value)}"  # it may be a secret
        values["the compiler"] = " ".join(_identify(program) for program in programs)
        if self.portable is not None:  # whose keys leave the flags out
            values[PORTABLE] = " ".join(["with", *map(self.settings.text, STEERING)])
        if with_nvcc:
            values["nvcc on PATH"] = _identify(which("nvcc", self.settings) or "")
        return {name: value for name, value in values.items() if value}


def _identify(program: str) -> str:
    # The name counts too: ccache is one file under many names.
    if not os.path.isabs(program):
        return program
    return f"{os.path.basename(program)}={facts.real_path(program)}"

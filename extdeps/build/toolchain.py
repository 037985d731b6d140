"""Which compilers a build would use, told without running any."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from extdeps.errors import Error, ToolchainError
from extdeps.forks import cached_property
from extdeps.platform.machine import host_machine, which
from extdeps.recipe.spec import GXX
from extdeps.settings import Settings
from extdeps.store.digests import digest_key
from extdeps.store.layout import Store

PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
INCLUDE = os.path.join(PACKAGE, "include")

_SEARCH_VARIABLES = (
    *("CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "LIBRARY_PATH"),
    *("COMPILER_PATH", "GCC_EXEC_PREFIX"),
    # Those of clang's driver and of Open MPI's wrapper, which are not scripts that we can read.
    *("CCC_OVERRIDE_OPTIONS", "OMPI_CXX", "OMPI_CPPFLAGS", "OMPI_CXXFLAGS", "OMPI_LDFLAGS"),
)
_NVCC_VARIABLES = (
    *("CUDA_HOME", "EXTDEPS_NVCC_ROOT", "nvcc_path"),
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"),
)
_PER_SHELL = {"HOME", "LANG", "LC_ALL", "OLDPWD", "PATH", "PWD", "SHLVL", "TMPDIR", "USER"}
_GET_A_COMPILER = (
    "Install one: `apt install g++`, `dnf install gcc-c++` or `conda install cxx-compiler`; "
    "or set CXX to its path."
)


class Nvcc(NamedTuple):
    program: str
    include_dirs: tuple[str, ...]
    """Its own headers, which must come before any other copy of them."""


class Toolchain:
    def __init__(
        self, settings: Settings, store: Store, get_compiler: Callable[[], str] | None = None
    ) -> None:
        """`get_compiler` installs one, and returns its root."""
        self.get_compiler = get_compiler
        self.settings = settings
        self.store = store
        self.machine = host_machine()

    @cached_property
    def _requested(self) -> tuple[str, list[str]]:
        """The setting that names the compiler, and its words."""
        if self.settings.text("CXX"):
            whole = self.settings.text("CXX")  # a path with spaces is often left unquoted
            return "CXX", [whole] if os.path.isfile(whole) else self.settings.words("CXX")
        if self.settings.text("cc_path"):
            return "cc_path", [self.settings.text("cc_path")]
        found = (name for name in ("g++", "c++", "clang++") if which(name, self.settings))
        return "", [next(found, "g++")]

    @cached_property
    def fetched(self) -> str:
        """The root of the compiler in the store, if that is the one to use."""
        setting, words = self._requested
        if setting or which(words[0], self.settings):
            return ""
        roots = (f"{entry}/root" for entry in self.store.libraries_named(f"{GXX.name}-"))
        return next(
            (
                one
                for one in roots
                if os.path.isfile(f"{one}/bin/{self.machine}-conda-linux-gnu-g++")
            ),
            "",
        )

    def with_fetched(self, root: str) -> "Toolchain":
        other = Toolchain(self.settings, self.store)
        other.fetched = root
        return other

    @property
    def is_named(self) -> bool:
        return bool(self._requested[0])

    @property
    def can_fetch(self) -> bool:
        is_wanted = not (self.cxx or self.is_named or self.settings.no_compile)
        return is_wanted and self.get_compiler is not None and self.store.is_writable()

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
            return ToolchainError(problem, _GET_A_COMPILER)
        return None

    @cached_property
    def can_build(self) -> bool:
        return self.no_compiler_error is None and self.store.is_writable()

    def require_compiler(self, work: str) -> None:
        """Fetches one, if the machine has none."""
        if self.can_fetch and self.get_compiler:
            try:
                fetched = self.get_compiler()
            except Error as error:
                assert self.no_compiler_error
                raise ToolchainError(
                    f"cannot {work}: {self.no_compiler_error.message}, and none could be fetched: "
                    f"{error.message}",
                    f"{_GET_A_COMPILER} {error.hint}",
                ) from None
            vars(self).update(
                fetched=fetched, cxx=(f"{fetched}/bin/g++",), no_compiler_error=None, can_build=True
            )
        if self.no_compiler_error:
            raise ToolchainError(
                f"cannot {work}: {self.no_compiler_error.message}", self.no_compiler_error.hint
            )

    def why_not_covered(self, archs: Sequence[str], files: Sequence[str]) -> str:
        """Why device code will not do for this machine's GPUs, or nothing if it will."""
        if not archs:
            return ""
        from extdeps.cuda.archs import why_not_covered

        return why_not_covered(archs, files, self.settings, self.can_build)

    def environment(self, with_nvcc: bool) -> dict[str, str]:
        """What decides which compilers and system files a build uses."""
        names = _SEARCH_VARIABLES + _NVCC_VARIABLES if with_nvcc else _SEARCH_VARIABLES
        facts = {name: self.settings.text(name) for name in names}
        programs = [which(word, self.settings) or word for word in self.cxx]
        for name in {name for program in programs for name in _variables_read_by(program)}:
            if name not in (*facts, *_PER_SHELL) and (value := self.settings.text(name)):
                facts[name] = f"a value with the digest {digest_key(value)}"  # it may be a secret
        facts["the compiler"] = " ".join(_identify(program) for program in programs)
        if with_nvcc:
            facts["nvcc on PATH"] = _identify(which("nvcc", self.settings) or "")
        return {name: value for name, value in facts.items() if value}


def _variables_read_by(program: str) -> list[str]:
    """Those that a wrapper names, if it is a script."""
    with suppress(OSError), open(program, "rb") as file:
        if os.path.isabs(program) and file.read(2) == b"#!":
            pattern = r"""(?:\$\{?|(?:environ|environ\.get|getenv)[\[(]["'])([A-Z]\w*)"""
            return re.findall(pattern, os.fsdecode(file.read()))
    return []


def _identify(program: str) -> str:
    # The name counts too: ccache is one file under many names.
    if not os.path.isabs(program):
        return program
    return f"{os.path.basename(program)}={os.path.realpath(program)}"

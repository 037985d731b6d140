"""Host stand-ins for NVIDIA's libraries. They try our ops' arguments, and are never a GPU run.

tests/cuda/standins/NAME.cc stands in for the recipe NAME, and cudart.cc for `cuda`. `Workbench`
builds them and starts pytest in a child process that uses them; there, tests see a `Runtime`.
"""

import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import extdeps
from extdeps.loading.library import with_needs
from extdeps.resolving.places import root_variable
from support import children

SOURCES = Path(__file__).parents[1] / "cuda" / "standins"
LIBRARIES = sorted(source.stem for source in SOURCES.glob("*.cc") if source.stem != "cudart")

SETTING_PREFIX = "TEST_"
"""TEST_EXTDEPS_X sets EXTDEPS_X for the tests in tests/cuda."""

SWITCH = "TEST_ON_STANDINS"
ARE_IN_USE = SWITCH in os.environ


class Workbench:
    """A folder with a prefix for each stand-in, and the store of the children that use them."""

    def __init__(self, folder):
        self._folder = Path(folder)

    def roots(self, name):
        """The settings under which a library and its needs are the stand-ins."""
        wanted = extdeps.install(name, ops=False)
        return {
            root_variable(library.name): self._prefix(library, wanted.include_dirs)
            for library in reversed(with_needs([wanted]))
        }

    def run_tests(self, name, files, marks, with_nvcc=False):
        """Runs the tests in `files` that `marks` selects. Each must pass; it returns how many."""
        settings = {"EXTDEPS_HOME": self._folder / "store", "EXTDEPS_OFFLINE": 1}
        settings |= self.roots(name)
        if with_nvcc:
            settings |= {root_variable("nvcc"): extdeps.install("nvcc").root}
            settings |= {"EXTDEPS_CUDA_ARCHS": 80}
        env = {SETTING_PREFIX + variable: value for variable, value in settings.items()}
        report = self._folder / "report.xml"
        options = ["-q", "-x", "-m", marks, f"--junitxml={report}", "-p", "no:cacheprovider"]
        options += [f"--basetemp={self._folder / 'tmp'}"]
        command = [sys.executable, "-m", "pytest", *options, *files]
        env |= {SWITCH: 1, "PYTEST_ADDOPTS": None, "PYTEST_XDIST_WORKER": None}
        result = children.finish(children.start(command, env))
        is_empty = result.returncode == 5
        assert result.returncode == 0 or is_empty, result.stdout + result.stderr
        totals = ElementTree.parse(report).find("testsuite").attrib
        assert totals["skipped"] == "0", result.stdout
        return int(totals["tests"])

    def _prefix(self, library, other_include_dirs):
        """The real headers beside the stand-in, or beside the real files if there is none."""
        source = SOURCES / ("cudart.cc" if library.name == "cuda" else f"{library.name}.cc")
        prefix = self._folder / library.name
        if library.programs:
            return library.root
        if prefix.exists():
            return prefix
        staging = prefix.with_suffix(".part")
        (staging / "lib").mkdir(parents=True)
        (staging / "include").mkdir()
        # All together, as in a toolkit: some parts' version is only in the runtime's header.
        for folder in (*library.include_dirs, *other_include_dirs):
            for header in Path(folder).iterdir():
                with suppress(FileExistsError):
                    (staging / "include" / header.name).symlink_to(header)
        for file in library.receipt.libraries:
            if not source.exists():
                (staging / "lib" / file.soname).symlink_to(Path(library.entry, file.path))
            elif file.linked:
                is_main = file.name == library.receipt.main_library
                self._compile(source if is_main else os.devnull, library, staging / "lib", file)
        return staging.rename(prefix)

    def _compile(self, source, library, folder, file):
        # With a SONAME and symbol versions of its own, it can share a process with the real
        # library, which importing torch may load.
        soname = f"libstandin-{file.name}.so"
        flags = ["-std=c++17", "-O2", "-Wall", "-Werror", "-shared", "-fPIC"]
        flags += [f"-isystem{include}" for include in library.include_dirs]
        links = [f"-Wl,-soname,{soname}", "-Wl,--default-symver", "-Wl,-z,defs"]
        if library.name != "cuda":
            runtime = self._folder / "cuda" / "lib"
            links += [runtime / "libstandin-cudart.so", f"-Wl,-rpath,{runtime}"]
        output = folder / file.soname
        subprocess.run(["g++", *flags, "-xc++", source, "-xnone", *links, "-o", output], check=True)
        (folder / soname).symlink_to(output.name)


class Work(NamedTuple):
    """A line of the stand-ins' log."""

    device: int
    stream: int
    call: str
    details: str


class Runtime:
    """The stand-in for CUDA's runtime, in a process that uses it."""

    def __init__(self):
        self._cudart = extdeps.install("cuda").cdll
        self._cudart.standin_accept_launches()
        self._cudart.standin_take_log.restype = ctypes.c_char_p
        self._cudart.standin_take_complaints.restype = ctypes.c_char_p

    def call(self, name, *arguments):
        """Integers are passed as addresses, which also suits sizes and enums."""
        words = [ctypes.c_void_p(one) if isinstance(one, int) else one for one in arguments]
        assert getattr(self._cudart, name)(*words) == 0, (name, self.take_complaints())

    def ask(self, name, *arguments):
        """What a call writes through its first argument."""
        answer = ctypes.c_void_p()
        self.call(name, ctypes.byref(answer), *arguments)
        return answer.value or 0

    def take_log(self):
        """The work since the last time."""
        lines = self._cudart.standin_take_log().decode().splitlines()
        fields = (f"{line} ".split(" ", 3) for line in lines)
        return [Work(int(on), int(stream), call, rest.strip()) for on, stream, call, rest in fields]

    def take_complaints(self):
        return self._cudart.standin_take_complaints().decode().splitlines()

    @property
    def allocation_count(self):
        return self._cudart.standin_allocation_count()

    @property
    def pool_count(self):
        return self._cudart.standin_pool_count()

    @property
    def idle_bytes(self):
        """What the current device's pools keep mapped, though nothing uses it."""
        return self._cudart.standin_idle_bytes()

    @contextmanager
    def capturing(self, stream):
        """Gives a function that replays the graph afterwards. A spoiled capture fails the test."""
        graph = ctypes.c_void_p()
        self.call("cudaStreamBeginCapture", stream, 0)
        try:
            yield lambda: self.call("standin_replay", graph)
        finally:
            self.call("cudaStreamEndCapture", stream, ctypes.byref(graph))

    @contextmanager
    def without_pools(self):
        self._cudart.standin_support_pools(False)
        try:
            yield
        finally:
            self._cudart.standin_support_pools(True)

    @contextmanager
    def allocations_limited_to(self, size):
        self._cudart.standin_limit_allocations(ctypes.c_size_t(size))
        try:
            yield
        finally:
            self._cudart.standin_limit_allocations(ctypes.c_size_t(-1))

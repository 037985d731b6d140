"""Compiling and linking in a folder."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from extdeps import tasks
from extdeps.build import flags
from extdeps.build.anchoring import anchored
from extdeps.build.compiler import (
    WORKING_COMPILER_HINT,
    CompilerFacts,
    RejectedError,
    include_path,
    probe,
    read_depfile,
    run_tool,
)
from extdeps.build.inputs import BuildInputs
from extdeps.build.nvcc import NvccRunner
from extdeps.build.portable_linking import old_runtime_flags
from extdeps.build.response_files import expanded
from extdeps.build.toolchain import Nvcc, Toolchain
from extdeps.errors import ToolchainError
from extdeps.forks import cached_property
from extdeps.store.files import (
    remove_tree,
    unique_name,
)

_BASE_FLAGS = ("-std=c++17", "-O2", "-fPIC")
_CXX_STANDARD = ("-std=c++", "-std=gnu++")


Shortcut = Callable[[Sequence[str], Sequence[str]], list[str]]
"""From a compile's flags and the user's headers that it reads: flags that only save time."""


class Unit(NamedTuple):
    """One file to compile."""

    name: str
    """What to call it in messages."""
    flags: Sequence[str] = ()
    path: str = ""
    text: str = ""
    """The source, if it has no `path`."""
    cuda: bool = False
    shortcut: Shortcut | None = None
    """If the source is rejected with it, it is tried again without."""
    trial: Callable[[Sequence[str]], list[str]] | None = None
    """From a compile's flags: more to try first. The source has no headers of its own."""
    is_c: bool = False
    nvcc_flags: Sequence[str] = ()
    """Given to nvcc as they are. An architecture among them takes the place of ours."""
    takes_any_flags: bool = False
    """Whether CXXFLAGS may set its standard, visibility and so on, as for an extension."""
    first_dirs: Sequence[str] = ()
    """The libraries' headers. CXXFLAGS may lead to another version's, so these come before it."""


class Job(NamedTuple):
    """What it takes to build a target."""

    units: Sequence[Unit]
    link: Callable[["Builder", list[str]], str] = lambda builder, objects: objects[0]
    """Takes the units' objects, and returns the name of the one file to keep."""
    made_by: Sequence[str] = ()
    """Patterns for our own files that wrote its text or its flags. A change to one renews it."""
    headers: Mapping[str, str] = {}
    """Generated ones, by name."""
    uses: Sequence[str] = ()
    """The store's entries that the result needs at run time."""
    names: Mapping[str, str] = {}
    """By path, portable names for the user's headers that lie outside the target's folders."""

    @property
    def needs_nvcc(self) -> bool:
        return any(unit.cuda for unit in self.units)


class Builder:
    def __init__(
        self,
        toolchain: Toolchain,
        folder: str,
        nvcc: Nvcc | None = None,
        inputs: BuildInputs | None = None,
    ) -> None:
        """A build that is to be kept has `inputs`, which notes every file that has a part in it."""
        self.toolchain = toolchain
        self.folder = folder
        self._given_nvcc = nvcc
        self._inputs = inputs
        self._nvcc: NvccRunner | None = None

    @property
    def inputs(self) -> BuildInputs:
        assert self._inputs, "this build is not kept"
        return self._inputs

    @cached_property
    def compiler(self) -> CompilerFacts:
        return probe(self.toolchain, self.folder)

    @property
    def cuda_archs(self) -> tuple[str, ...]:
        return self._nvcc.archs if self._nvcc else ()

    def compile(self, units: Sequence[Unit]) -> list[str]:
        """Compiles the units side by side, and returns their objects' names in the folder."""
        compiler = self.compiler  # asked once, before there are threads
        if self._inputs:
            self._inputs.add_compiler(compiler)
            self._inputs.add_files(flags.linked_files(self._users_link_flags))
            for unit in units:
                given = self._users_flags("CXXFLAGS", "LDFLAGS", *(["CFLAGS"] if unit.is_c else []))
                self._inputs.add_flags([*self.toolchain.cxx, *unit.flags, *given])
        if self._nvcc is None and any(unit.cuda for unit in units):
            assert self._given_nvcc, "device code needs an nvcc"
            self._nvcc = NvccRunner(self.toolchain, self._given_nvcc, self.folder, compiler)
            if self._inputs:
                self._inputs.add_nvcc(self._nvcc)
        return tasks.run_all([partial(self._compile, unit) for unit in units], threads=64)

    def link(self, objects: Sequence[str], output: str, link_flags: Sequence[str]) -> None:
        driver = [word for word in self.toolchain.cxx if word not in flags.FAST_MATH]
        command = [*driver, *objects, *link_flags, *self._users_link_flags]
        if "-static-libstdc++" in command:  # or half of it would bind to the process's own copy
            command += ["-Wl,--exclude-libs,libstdc++.a"]
        if self._inputs:
            self._inputs.add_link_flags([*link_flags, *self._users_link_flags])
        is_portable, fetched = self.toolchain.portable is not None, self.toolchain.fetched
        command += ["-s"] if is_portable else []  # the symbols name files of this machine
        if fetched and is_portable:
            command += old_runtime_flags(self.toolchain, self.folder, objects)
        if fetched:
            # Its libstdc++ and libgomp, from an entry or a build, wherever the store may move.
            lib = os.path.relpath(f"{fetched}/lib", self.toolchain.store.root)
            command += [f"-Wl,-rpath,$ORIGIN/../../{lib}:$ORIGIN/../../../{lib}"]
            command += [f"-L{fetched}/lib"]  # the libstdc++ there has a private name
        name = self._inputs.target.description if self._inputs else os.path.basename(output)
        run_tool(self.toolchain, [*command, "-o", output], self.folder, f"link {name}")

    def _users_flags(self, *variables: str) -> list[str]:
        return anchored(
            [word for name in variables for word in self.toolchain.settings.words(name)]
        )

    @property
    def _users_link_flags(self) -> list[str]:
        given = expanded(self._users_flags("CXXFLAGS", "LDFLAGS"))
        return flags.sort_flags(flags.for_shared_code(given)).link

    def _compile(self, unit: Unit) -> str:
        given = expanded([*self._users_flags("CXXFLAGS"), *unit.flags])
        if unit.trial and (extra := unit.trial(given)):
            extra += unit.shortcut(given, ()) if unit.shortcut else ()
            try:
                return self._run(unit._replace(flags=[*extra, *unit.flags]))[0]
            except RejectedError as rejection:
                remove_tree(rejection.log_folder)
        tried: list[str] = []
        headers: list[str] = []
        try:
            # The compiler may reach headers that we had not seen, and they may call for more.
            while unit.shortcut and tried != (quick := unit.shortcut(given, headers)):
                name, read = self._run(unit._replace(flags=[*quick, *unit.flags]))
                tried, headers = quick, flags.unique([*headers, *self.inputs.users_headers(read)])
        except RejectedError as rejection:
            remove_tree(rejection.log_folder)
            tried = []
        return name if tried else self._run(unit)[0]

    def _run(self, unit: Unit) -> tuple[str, list[str]]:
        """The object's name, and the files that the compiler read."""
        stem = f"unit-{unique_name()}"
        source = unit.path or f"{stem}.{'cu' if unit.cuda else 'cc'}"
        if not unit.path:
            write_source(os.path.join(self.folder, source), unit.text)
        language, variable = ("c", "CFLAGS") if unit.is_c else ("c++", "CXXFLAGS")
        steering = expanded(self._users_flags(variable))
        steering = steering if unit.takes_any_flags else flags.for_our_headers(steering)
        chosen = flags.for_shared_code([*steering, *expanded(unit.flags)])
        if unit.is_c and not unit.takes_any_flags:  # no later flag undoes it, and no link has it
            chosen = [flag for flag in chosen if flag not in ("--coverage", "-coverage")]
        first = (f"-I{folder}" for folder in unit.first_dirs if steering)
        given = flags.sort_flags([*_BASE_FLAGS, *first, *chosen])
        if unit.is_c:
            given.compile[:] = [
                flag for flag in given.compile if not flag.startswith(_CXX_STANDARD)
            ]
        if not self.compiler.is_clang:
            # Else two libraries would share their inline functions' statics, even RTLD_LOCAL.
            given.compile.append("-fno-gnu-unique")
            # Else it lists a link's target in the link's place, and we would miss a change of it.
            given.compile.append("-fno-canonical-system-headers")
        if self._inputs and self.toolchain.portable is not None:
            # The last one that fits is taken.
            places = [*self._inputs.target.roots.folders, (".", self.folder)]
            places.sort(key=lambda place: len(place[1]))
            given.compile.extend(f"-ffile-prefix-map={path}={label}" for label, path in places)
        outputs = ["-MD", "-MF", f"{stem}.d", "-MT", "object", "-c", "-o", f"{stem}.o"]
        work = f"compile {unit.name}"
        folders = self._include_path(unit, [*given.compile, "-x", language])
        began = time.time_ns()
        if unit.cuda:
            assert self._nvcc
            self._nvcc.compile(source, given, outputs, work, unit.nvcc_flags)
        else:
            command = [*self.toolchain.cxx, "-pipe", *given.compile, *outputs]
            run_tool(self.toolchain, [*command, "-x", language, source], self.folder, work)
        try:
            read = read_depfile(os.path.join(self.folder, f"{stem}.d"))
        except FileNotFoundError:
            raise ToolchainError(
                f"cannot {work}: the compiler reported success, but did not list its inputs (-MD)",
                WORKING_COMPILER_HINT,
            ) from None
        if self._inputs:
            self._inputs.add_compile(read, folders, given.compile, unit.is_c)
            if (settled := self._inputs.settled_at(read)) > began:
                # Where times are whole seconds, an edit during the compile may have left no trace.
                time.sleep(max(0, settled - time.time_ns()) / 1e9)
                return self._run(unit)
        return f"{stem}.o", read

    def _include_path(self, unit: Unit, given: list[str]) -> list[str]:
        if not self._inputs:
            return []
        if unit.cuda and self._nvcc:
            own = (option[0] for option in flags.options(unit.nvcc_flags))
            given += [*(f"-I{folder}" for folder in self._nvcc.dirs)]
            given += [flag for flag in own if flag.startswith("-I")]
        return include_path(self.toolchain, given, self.folder)


def write_source(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(text.encode("utf-8", "surrogateescape"))

"""Compiling a Python extension through the compile cache, object by object, and linking it."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from extdeps import events, tasks
from extdeps.build import flags
from extdeps.build.anchoring import anchored
from extdeps.build.builder import Builder, Job, Unit
from extdeps.build.cache import BuildTarget, Roots
from extdeps.build.formats import RUN_PATH
from extdeps.build.toolchain import Toolchain
from extdeps.cuda.archs import archs_to_build
from extdeps.errors import ArgumentValueError, CompileError
from extdeps.loading.library import Library, flags_of, linker_flags
from extdeps.ops.targets import identities, library_folders
from extdeps.session import Session
from extdeps.store.digests import digest_file
from extdeps.store.files import remove_tree, unique_name

_LANGUAGES = {
    ".c": "c",
    ".cu": "nvcc",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C"), "cxx"),
}
# These name files, which nvcc must reach by plain names.
_PATH_OPTIONS = ("-I", "-isystem", "-include")
_RELOCATABLE = re.compile(r"(^| )(-dc|--device-c|(-rdc|--relocatable-device-code)[= ]true)( |$)")


class ExtensionPlan(NamedTuple):
    """An extension in the compiler's terms. Relative paths start from the current folder."""

    name: str
    sources: Sequence[str]
    common_flags: Sequence[str]
    language_flags: Mapping[str, Sequence[str]]
    """For `c`, `cxx` and `nvcc`."""
    link_flags: Sequence[str]
    run_paths: Sequence[str]

    @property
    def uses_cuda(self) -> bool:
        return any(source.endswith(".cu") for source in self.sources)

    def check(self) -> None:
        """Refuses what cannot be built, before any library is downloaded for it."""
        for source in self.sources:
            if os.path.splitext(source)[1] not in _LANGUAGES:
                raise ArgumentValueError(
                    f"the extension {self.name} has the source {source}, of no known language",
                    f"Sources end in {', '.join(_LANGUAGES)}. List headers in `depends`, and "
                    "run Cython or SWIG first.",
                )
            if not os.path.isfile(source):
                raise CompileError(
                    f"the extension {self.name} lacks its source {os.path.abspath(source)}",
                    "Paths start from the folder of setup.py.",
                )
        if found := _RELOCATABLE.search(" ".join(self.language_flags["nvcc"])):
            raise ArgumentValueError(
                f"the extension {self.name} asks for {found[2]}, but device code is not linked",
                "Put the device functions that several sources call in a header.",
            )


class ExtensionBuilder:
    def __init__(
        self,
        plan: ExtensionPlan,
        libraries: Sequence[Library],
        session: Session,
        toolchain: Toolchain,
    ) -> None:
        self._session = session
        self._plan, self._libraries, self._toolchain = plan, libraries, toolchain
        self._project = os.getcwd()
        # pip builds in a new temporary folder each time, often with a new environment too.
        sites = [folder for folder in sys.path if folder.endswith("-packages")]
        self._folders = {
            **{f"site{at}": folder for at, folder in enumerate(sites)},
            **library_folders(libraries, toolchain.store),
            "project": self._project,
        }
        self._roots = Roots(toolchain.store, self._folders)

    def build(self, output: str, force: bool) -> None:
        linking = self._link_flags()
        steps = [
            partial(self._session.build, self._target(unit), partial(self._job, unit), force)
            for unit in map(self._unit, self._plan.sources)
        ]
        objects = tasks.run_all(steps, threads=64)
        toolchain = self._session.with_compiler(self._toolchain, work := f"link {self._plan.name}")
        toolchain.require_compiler(work)
        output = os.path.abspath(output)
        # A running process may have the old file mapped, so it is replaced and not overwritten.
        staged = os.path.join(os.path.dirname(output), f".{unique_name()}")
        linked = os.path.join(staged, os.path.basename(output))
        os.makedirs(staged)
        try:
            with events.task(f"Linking {self._plan.name}"):
                # In the project's folder, where the relative paths in a user's -Wl flags start.
                builder = Builder(toolchain, self._project)
                builder.link([built.path for built in objects], linked, linking)
            os.replace(linked, output)
        finally:
            remove_tree(staged)

    def _link_flags(self) -> list[str]:
        RUN_PATH.check(folder for folder in self._plan.run_paths if ":" in folder)
        return [
            "-shared",
            # Ours come first, since a user's folders may hold other copies of the libraries.
            *linker_flags(self._libraries),
            *(flag for folder in self._plan.run_paths for flag in flags.run_path_flags(folder)),
            *anchored(self._plan.link_flags),
        ]

    def _unit(self, source: str) -> Unit:
        language = _LANGUAGES[os.path.splitext(source)[1]]
        own = self._plan.language_flags[language]
        given, verbatim = _divide_for_nvcc(own) if language == "nvcc" else (own, [])
        common = self._plan.common_flags
        return Unit(
            source,
            anchored([*flags.compile_flags(flags_of(self._libraries)), *common, *given]),
            path=os.path.abspath(source),
            cuda=language == "nvcc",
            is_c=language == "c",
            nvcc_flags=verbatim,
            takes_any_flags=True,
            first_dirs=flags.include_order(flags_of(self._libraries)),
        )

    def _job(self, unit: Unit) -> Job:
        # So that __FILE__ and debug information do not name a folder that is gone.
        naming = [] if unit.cuda else [f"-ffile-prefix-map={self._project}/="]
        units = [unit._replace(flags=[*naming, *unit.flags])]
        uses = [library.entry for library in self._libraries]
        return Job(units, made_by=["export/extension.py"], uses=uses)

    def _target(self, unit: Unit) -> BuildTarget:
        settings = self._toolchain.settings
        inputs = {
            "source": self._roots.portable(unit.path),
            "text": digest_file(unit.path),
            "flags": [self._portable(flag) for flag in unit.flags],
            "nvcc flags": unit.nvcc_flags,
            "architectures": archs_to_build(settings) if unit.cuda else (),
            "CFLAGS": anchored(settings.words("CFLAGS")) if unit.is_c else (),
            "needs": identities(self._libraries),
        }
        label = re.sub(r"\W", "_", os.path.basename(unit.path), flags=re.ASCII)[:64]
        return BuildTarget(self._toolchain, label, unit.name, inputs, self._folders)

    def _portable(self, flag: str) -> str:
        option = "-I" if flag.startswith("-I") else ""
        return option + self._roots.portable(flag.removeprefix(option))


def _divide_for_nvcc(given: Sequence[str]) -> tuple[list[str], list[str]]:
    """The flags that the toolchain translates for nvcc, and those that nvcc gets as they are."""
    translated: list[str] = []
    verbatim: list[str] = []
    for option in flags.options(given):
        (translated if option[0].startswith(_PATH_OPTIONS) else verbatim).extend(option)
    return translated, verbatim

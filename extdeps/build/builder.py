"""Compiling and linking in a staging folder, while noting every file that has a part in it."""

import glob
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from extdeps import events, tasks
from extdeps.build import flags, lookups, runtime_versions
from extdeps.build.cache import (
    ABSENT_FILE,
    MANIFEST_FILE,
    Absent,
    Build,
    BuildTarget,
    Manifest,
    read_build,
    why_stale,
)
from extdeps.build.compiler import (
    WORKING_COMPILER_HINT,
    CompilerFacts,
    RejectedError,
    include_path,
    probe,
    read_depfile,
    run_tool,
)
from extdeps.build.nvcc import NvccRunner
from extdeps.build.portable_linking import old_runtime_flags
from extdeps.build.toolchain import PACKAGE, Nvcc, Toolchain
from extdeps.errors import ToolchainError
from extdeps.forks import cached_property
from extdeps.platform import leases
from extdeps.platform.machine import cpu_features
from extdeps.store.digests import Fingerprint, coarse_tick_end, digest_key, fingerprint
from extdeps.store.files import (
    inodes,
    is_inside,
    list_folder,
    remove_tree,
    unique_name,
    write_record,
)
from extdeps.store.receipt import read_receipt
from extdeps.tasks import thread_limit

_BASE_FLAGS = ("-std=c++17", "-O2", "-fPIC")
_COMPARED_FOR_A_LOG = 20
_ALWAYS_MADE_BY = ("__init__.py", "build/*.py")  # our version, and our default flags
_CXX_STANDARD = ("-std=c++", "-std=gnu++")
_UNTRUSTED = Fingerprint("0 changed while it was being compiled")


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
        target: BuildTarget | None = None,
    ) -> None:
        self.toolchain = toolchain
        self.folder = folder
        self._given_nvcc = nvcc
        self._target = target
        self._started = os.stat(folder).st_ctime_ns
        self._noted: set[str] = set()
        self._inputs: set[str] = set()
        self._tools: set[str] = set()
        self._looked_up: set[str] = set()
        self._link_added_files = False
        self._is_tuned = False
        self._nvcc: NvccRunner | None = None
        self.names: Mapping[str, str] = {}

    @cached_property
    def compiler(self) -> CompilerFacts:
        return probe(self.toolchain, self.folder)

    @property
    def cuda_archs(self) -> tuple[str, ...]:
        return self._nvcc.archs if self._nvcc else ()

    def depend_on(self, paths: Iterable[str]) -> None:
        for path in set(paths) - self._noted:  # units share most of their headers
            self._noted.add(path)
            real = os.path.realpath(os.path.join(self.folder, path))
            if is_inside(real, self.folder):
                continue
            if self._is_tool(real):
                self._tools.add(real)
            else:
                # By the name that was opened, so that a link that is turned elsewhere is noticed.
                self._inputs.add(path if os.path.isabs(path) else real)

    def _is_tool(self, path: str) -> bool:
        folders = (PACKAGE, *self.compiler.system_dirs, *(self._nvcc.dirs if self._nvcc else ()))
        return any(is_inside(path, folder) for folder in folders)

    def _users_headers(self, paths: Iterable[str]) -> list[str]:
        """Those that are not the compiler's, ours or a library's."""
        assert self._target
        real = (os.path.realpath(os.path.join(self.folder, path)) for path in paths)
        others = (path for path in real if not self._is_tool(path))
        portable = self._target.roots.portable
        return [path for path in others if not portable(path).startswith(("store:", "library-"))]

    def compile(self, units: Sequence[Unit]) -> list[str]:
        """Compiles the units side by side, and returns their objects' names in the folder."""
        self._tools.update(self.compiler.programs)
        self.depend_on(flags.linked_files(self._users_link_flags))
        for unit in units:
            self._note_flags([*self.toolchain.cxx, *unit.flags, *self._users_link_flags])
        if self._nvcc is None and any(unit.cuda for unit in units):
            assert self._given_nvcc, "device code needs an nvcc"
            self._nvcc = NvccRunner(self.toolchain, self._given_nvcc, self.folder, self.compiler)
            self._tools.update(self._nvcc.programs)
        return tasks.run_all([partial(self._compile, unit) for unit in units], threads=64)

    def link(self, objects: Sequence[str], output: str, link_flags: Sequence[str]) -> None:
        command = [*self.toolchain.cxx, *objects, *link_flags, *self._users_link_flags]
        known = self._inputs | self._tools
        self._note_flags([*link_flags, *self._users_link_flags], with_shared=False)
        self._link_added_files |= known != self._inputs | self._tools
        is_portable, fetched = self.toolchain.portable is not None, self.toolchain.fetched
        command += ["-s"] if is_portable else []  # the symbols name files of this machine
        if fetched and is_portable:
            command += old_runtime_flags(self.toolchain, self.folder, objects)
        if fetched:
            # Its libstdc++ and libgomp, from an entry or a build, wherever the store may move.
            lib = os.path.relpath(f"{fetched}/lib", self.toolchain.store.root)
            command += [f"-Wl,-rpath,$ORIGIN/../../{lib}:$ORIGIN/../../../{lib}"]
            command += [f"-L{fetched}/lib"]  # the libstdc++ there has a private name
        work = f"link {self._target.description if self._target else os.path.basename(output)}"
        run_tool(self.toolchain, [*command, "-o", output], self.folder, work)

    def _note_flags(self, given: Sequence[str], with_shared: bool = True) -> None:
        """Notes the files that flags name or link. A library's own binaries are in the key."""
        if not self._target:
            return
        given, defaults = lookups.with_response_files(given), self.compiler.library_dirs
        tried = self._outside_store(lookups.library_lookups(given, defaults))
        self._looked_up.update(tried)
        linked = [
            attempt_flags
            for attempt_flags in tried
            if os.path.isfile(attempt_flags) and (with_shared or ".so" not in attempt_flags)
        ]
        for path in (*lookups.files_named_by(given), *linked):
            # As with the compiler, a machine that only runs the build need not have these.
            if os.path.dirname(path) in defaults or path.endswith(".so"):
                self._tools.add(path)
            else:
                self.depend_on([path])

    def _note_headers(self, read: Sequence[str], folders: Sequence[str], given: list[str]) -> None:
        self.depend_on(read)
        if self._target:
            paths, folders = ([*map(self._absolute, some)] for some in (read, folders))
            found = lookups.header_lookups(paths, folders, given)
            self._looked_up.update(self._outside_store(found.included | found.tested))
            self.depend_on(filter(os.path.isfile, self._outside_store(found.tested)))

    def _absolute(self, path: str) -> str:
        return path if os.path.isabs(path) else os.path.realpath(os.path.join(self.folder, path))

    def _outside_store(self, paths: Iterable[str]) -> list[str]:
        """Nothing appears in an entry, or changes there."""
        inside = tuple(layer.root + os.sep for layer in self.toolchain.store.layers)
        return [path for path in paths if os.path.isabs(path) and not path.startswith(inside)]

    @property
    def _users_link_flags(self) -> list[str]:
        settings = self.toolchain.settings
        given = flags.anchored([*settings.words("CXXFLAGS"), *settings.words("LDFLAGS")])
        return flags.sort_flags(flags.for_shared_code(given)).link

    def _compile(self, unit: Unit) -> str:
        given = [*self.toolchain.settings.words("CXXFLAGS"), *unit.flags]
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
                tried, headers = quick, flags.unique([*headers, *self._users_headers(read)])
        except RejectedError as rejection:
            remove_tree(rejection.log_folder)
            tried = []
        return name if tried else self._run(unit)[0]

    def _run(self, unit: Unit) -> tuple[str, list[str]]:
        """The object's name, and the files that the compiler read."""
        stem = f"unit-{unique_name()}"
        source = unit.path or f"{stem}.{'cu' if unit.cuda else 'cc'}"
        if not unit.path:
            _write_source(os.path.join(self.folder, source), unit.text)
        language, variable = ("c", "CFLAGS") if unit.is_c else ("c++", "CXXFLAGS")
        steering = flags.anchored(self.toolchain.settings.words(variable))
        steering = steering if unit.takes_any_flags else flags.for_our_headers(steering)
        given = flags.sort_flags([*_BASE_FLAGS, *flags.for_shared_code([*steering, *unit.flags])])
        if unit.is_c:
            given.compile[:] = [
                flag for flag in given.compile if not flag.startswith(_CXX_STANDARD)
            ]
        self._is_tuned |= any(flag.endswith("=native") for flag in given.compile)
        if not self.compiler.is_clang:
            # Else two libraries would share their inline functions' statics, even RTLD_LOCAL.
            given.compile.append("-fno-gnu-unique")
        if self._target and self.toolchain.portable is not None:
            # The last one that fits is taken.
            places = sorted(
                [*self._target.roots.folders, (".", self.folder)], key=lambda item: len(item[1])
            )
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
        self._note_headers(read, folders, given.compile)
        settled = coarse_tick_end(self._outside_store(map(self._absolute, read)), self._started)
        if self._target and settled > began:
            # Where times are whole seconds, an edit during the compile may have left no trace.
            time.sleep(max(0, settled - time.time_ns()) / 1e9)
            return self._run(unit)
        return f"{stem}.o", read

    def _include_path(self, unit: Unit, given: list[str]) -> list[str]:
        if not self._target:
            return []
        if unit.cuda and self._nvcc:
            own = (option[0] for option in flags.options(unit.nvcc_flags))
            given += [*(f"-I{folder}" for folder in self._nvcc.dirs)]
            given += [flag for flag in own if flag.startswith("-I")]
        return include_path(self.toolchain, given, self.folder)

    def absent(self) -> dict[str, Absent]:
        """By folder, the names under which a new file would change the build."""
        assert self._target
        found = lookups.absent_files(self._looked_up - self._noted - self._tools, self._started)
        return {self._target.roots.portable(folder): names for folder, names in found.items()}

    def renew_destination(self) -> bool:
        """True if the link brought in more files, for which `destination` must then stand too."""
        for name in ("_made_from", "destination") if self._link_added_files else ():
            vars(self).pop(name, None)
        return self._link_added_files

    @cached_property
    def _made_from(self) -> Manifest:
        """The manifest, but for the output."""
        assert self._target
        portable = self._target.roots.portable
        return Manifest(
            key=self._target.key,
            output="",
            output_file=Fingerprint(""),
            inputs={
                self.names.get(path) or portable(path): self._fingerprint(path)
                for path in sorted(self._inputs)
            },
            toolchain={portable(path): self._fingerprint(path) for path in sorted(self._tools)},
            environment=self.toolchain.environment(self._nvcc is not None, self._target.label),
            cuda_archs=self.cuda_archs,
            cpu_features=tuple(sorted(cpu_features())) if self._is_tuned else (),
        )

    def _fingerprint(self, path: str) -> Fingerprint:
        try:
            found = fingerprint(path)
            # What is in the store may be newer than this folder, but it never changes.
            is_stable = self.toolchain.store.layer_of(path)
            return found if is_stable or os.stat(path).st_ctime_ns <= self._started else _UNTRUSTED
        except OSError:
            return _UNTRUSTED

    @cached_property
    def destination(self) -> str:
        """Where the build will be published. Equal builds get the same place."""
        assert self._target
        made = self._made_from
        files = {**made.inputs, **made.toolchain}
        contents = {name: file.sha256 or unique_name() for name, file in files.items()}
        facts = [made.key, contents, made.environment, made.cuda_archs, made.cpu_features]
        return os.path.join(self._target.folder, digest_key(facts)[:16])

    def manifest(self, output: str, uses: Sequence[str]) -> Manifest:
        store, fetched = self.toolchain.store, self.toolchain.fetched
        uses = [*uses, os.path.dirname(fetched)] if fetched else uses
        return self._made_from._replace(
            output=output,
            output_file=fingerprint(path := os.path.join(self.folder, output)),
            uses=tuple(map(store.name_of, uses)),
            is_isolated=any(receipt and receipt.is_isolated for receipt in map(read_receipt, uses)),
            versions=runtime_versions.needed_by(path),
        )


def _serves(folder: str, target: BuildTarget) -> bool:
    built = read_build(folder)
    return built is not None and not why_stale(built, target.roots, target.toolchain)


def build(target: BuildTarget, job: Job, nvcc: Nvcc | None = None, force: bool = False) -> Build:
    """Builds a target, unless another thread or process does so first."""
    target.require_compiler()
    name, activity = os.path.basename(target.folder), f"compiling {target.description}"
    with thread_limit(target.folder), target.toolchain.store.lock(name, activity):
        if not force and (found := target.find()):
            return found
        events.detail(
            f"No build of {target.description}: {target.explain_miss(_COMPARED_FOR_A_LOG)}"
        )
        with events.task(f"Compiling {target.description}"):
            return target.note_use(_make_and_publish(target, job, nvcc, force))


def _make_and_publish(target: BuildTarget, job: Job, nvcc: Nvcc | None, force: bool) -> Build:
    store = target.toolchain.store
    earlier = (os.path.join(target.folder, name) for name in list_folder(target.folder))
    forced = inodes(earlier if force else ())
    with store.staging() as folder:
        builder = Builder(target.toolchain, folder, nvcc, target)
        builder.names = job.names
        for name, text in job.headers.items():
            _write_source(os.path.join(folder, name), text)
        objects = builder.compile(job.units)
        builder.depend_on(_our_files([*_ALWAYS_MADE_BY, *job.made_by]))
        output = job.link(builder, [*objects])
        if builder.renew_destination():  # its SONAME and run path come from that
            output = job.link(builder, [*objects])
        manifest = builder.manifest(output, job.uses)
        for name in os.listdir(folder):
            if name != output:
                remove_tree(os.path.join(folder, name))
        write_record(os.path.join(folder, MANIFEST_FILE), manifest)
        write_record(os.path.join(folder, ABSENT_FILE), builder.absent())
        destination = builder.destination
        present = inodes([destination])  # before it is judged, in case it changes meanwhile
        outdated = present if present and not _serves(destination, target) else forced
        for place in (folder, destination):  # ours, and an equal one that may be there first
            leases.lease(os.path.join(place, MANIFEST_FILE))
        store.publish(folder, destination, outdated)
    return read_build(destination) or Build(destination, manifest)


def _our_files(patterns: Sequence[str]) -> Iterator[str]:
    for pattern in patterns:
        paths = glob.glob(os.path.join(glob.escape(PACKAGE), pattern))
        assert paths, f"{pattern} has moved, and a change to it would no longer renew a build"
        yield from paths


def _write_source(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(text.encode("utf-8", "surrogateescape"))

"""Every file that has a part in a build, and each place where one was looked for in vain."""

import os
from collections.abc import Iterable, Mapping, Sequence

from extdeps.build import lookups, runtime_versions
from extdeps.build.cache import Absent, BuildTarget, Manifest
from extdeps.build.compiler import CompilerFacts
from extdeps.build.nvcc import NvccRunner
from extdeps.build.toolchain import HEADER_VARIABLES, PACKAGE
from extdeps.forks import cached_property
from extdeps.platform.machine import cpu_features
from extdeps.store.digests import Fingerprint, coarse_tick_end, digest_key, fingerprint
from extdeps.store.files import is_inside, unique_name
from extdeps.store.receipt import read_receipt

_UNTRUSTED = Fingerprint("0 changed while it was being compiled")


class BuildInputs:
    def __init__(self, target: BuildTarget, folder: str, names: Mapping[str, str]) -> None:
        """`folder` is where the build is made, and `names` are those of its Job."""
        self.target, self._folder, self._names = target, folder, names
        self._toolchain = target.toolchain
        self._started = os.stat(folder).st_ctime_ns
        self._noted: set[str] = set()
        self._files: set[str] = set()
        self._tools: set[str] = set()
        self._looked_up: set[str] = set()
        self._passed_over: set[str] = set()
        self._tool_folders = {PACKAGE}
        named = (path for name in HEADER_VARIABLES for path in self._toolchain.settings.paths(name))
        self._variables_folders = set(map(os.path.realpath, named))
        self._library_dirs: Sequence[str] = ()
        self._nvcc: NvccRunner | None = None
        self._link_added_files = self._is_tuned = self._has_c = False

    def add_compiler(self, compiler: CompilerFacts) -> None:
        self._tools.update(compiler.programs)
        self._tool_folders.update({*compiler.system_dirs} - self._variables_folders)
        self._library_dirs = compiler.library_dirs

    def add_nvcc(self, nvcc: NvccRunner) -> None:
        self._tools.update(nvcc.programs)
        self._tool_folders.update(nvcc.dirs)
        self._nvcc = nvcc

    def add_files(self, paths: Iterable[str]) -> None:
        for path in set(paths) - self._noted:  # units share most of their headers
            self._noted.add(path)
            real = os.path.realpath(os.path.join(self._folder, path))
            if is_inside(real, self._folder):
                continue
            if self._is_tool(real):
                self._tools.add(real)
                if os.path.isabs(path) and os.path.normpath(path) != real:
                    self._add_links([path])
            else:
                # By the name that was opened, so that a link that is turned elsewhere is noticed.
                self._files.add(path if os.path.isabs(path) else real)

    def add_flags(self, flags: Sequence[str], with_shared: bool = True) -> None:
        """Adds the files that flags name or link. A library's own binaries are in the key."""
        flags = lookups.with_response_files(flags)
        tried = self._outside_store(lookups.library_lookups(flags, self._library_dirs))
        self._looked_up.update(tried)
        own = (path for path in tried if os.path.dirname(path) not in self._library_dirs)
        self._passed_over.update(path for path in own if with_shared and not os.path.isfile(path))
        linked = [
            path for path in tried if os.path.isfile(path) and (with_shared or ".so" not in path)
        ]
        for path in (*lookups.files_named_by(flags), *linked):
            # As with the compiler, a machine that only runs the build need not have these.
            if os.path.dirname(path) in self._library_dirs or path.endswith(".so"):
                self._tools.add(path)
            else:
                self.add_files([path])

    def add_link_flags(self, flags: Sequence[str]) -> None:
        known = self._files | self._tools
        self.add_flags(flags, with_shared=False)
        self._link_added_files |= known != self._files | self._tools

    def add_compile(
        self, read: Sequence[str], search_path: Sequence[str], flags: Sequence[str], is_c: bool
    ) -> None:
        self._is_tuned |= any(flag.endswith("=native") for flag in flags)
        self._has_c |= is_c
        self.add_files(read)
        paths, folders = ([*map(self._absolute, some)] for some in (read, search_path))
        found = lookups.header_lookups(paths, folders, flags)
        self._looked_up.update(self._outside_store(found.included | found.tested))
        self.add_files(filter(os.path.isfile, self._outside_store(found.tested)))
        # The compiler does not list a second name for a header that has `#pragma once`.
        tools = tuple(self._tool_folders)
        names = (path for path in self._outside_store(found.included) if not path.startswith(tools))
        links = (path for path in names if os.path.islink(path) and os.path.isfile(path))
        self._add_links(set(links) - self._noted)
        # The sources' own folders are searched last for <name>, though they are listed first.
        angled = [folder for folder in folders if not self._name(folder).startswith("source")]
        generated = (path for path in paths if is_inside(path, self._folder))
        for path in (*generated, *self.users_headers(read)):
            self._passed_over.update(lookups.passed_over(path, folders, angled))

    def settled_at(self, paths: Iterable[str]) -> int:
        """From when on an edit of these files would change their times."""
        return coarse_tick_end(self._outside_store(map(self._absolute, paths)), self._started)

    def users_headers(self, paths: Iterable[str]) -> list[str]:
        """Those that are not the compiler's, ours or a library's."""
        real = (os.path.realpath(os.path.join(self._folder, path)) for path in paths)
        others = (path for path in real if not self._is_tool(path))
        portable = self.target.roots.portable
        return [path for path in others if not portable(path).startswith(("store:", "library-"))]

    def absent(self) -> dict[str, Absent]:
        """By folder, the names under which a new file would change the build."""
        found = lookups.absent_files(self._looked_up - self._noted - self._tools, self._started)
        return {self.target.roots.portable(folder): names for folder, names in found.items()}

    @cached_property
    def destination(self) -> str:
        """Where the build will be published. Equal builds get the same place."""
        made = self._made_from
        files = {**made.inputs, **made.toolchain}
        contents = {name: file.sha256 or unique_name() for name, file in files.items()}
        facts = [made.key, contents, made.environment, made.cuda_archs, made.cpu_features]
        return os.path.join(self.target.folder, digest_key(facts)[:16])

    def renew_destination(self) -> bool:
        """True if the link brought in more files, for which `destination` must then stand too."""
        for name in ("_made_from", "destination") if self._link_added_files else ():
            vars(self).pop(name, None)
        return self._link_added_files

    def manifest(self, output: str, uses: Sequence[str]) -> Manifest:
        store, fetched = self._toolchain.store, self._toolchain.fetched
        uses = [*uses, os.path.dirname(fetched)] if fetched else uses
        absent = self.users_headers(self._passed_over)
        return self._made_from._replace(
            output=output,
            output_file=fingerprint(path := os.path.join(self._folder, output)),
            uses=tuple(map(store.name_of, uses)),
            is_isolated=any(receipt and receipt.is_isolated for receipt in map(read_receipt, uses)),
            versions=runtime_versions.needed_by(path),
            absent_inputs=tuple(map(self._name, sorted(absent))),
        )

    @cached_property
    def _made_from(self) -> Manifest:
        """The manifest, but for the output."""
        portable = self.target.roots.portable
        return Manifest(
            key=self.target.key,
            output="",
            output_file=Fingerprint(""),
            inputs={self._name(path): self._fingerprint(path) for path in sorted(self._files)},
            toolchain={portable(path): self._fingerprint(path) for path in sorted(self._tools)},
            environment=self._toolchain.environment(self._nvcc is not None, self._has_c),
            cuda_archs=self._nvcc.archs if self._nvcc else (),
            cpu_features=tuple(sorted(cpu_features())) if self._is_tuned else (),
            has_c=self._has_c,
        )

    def _fingerprint(self, path: str) -> Fingerprint:
        try:
            found = fingerprint(path)
            # What is in the store may be newer than this folder, but it never changes.
            is_stable = self._toolchain.store.layer_of(path)
            return found if is_stable or os.stat(path).st_ctime_ns <= self._started else _UNTRUSTED
        except OSError:
            return _UNTRUSTED

    def _add_links(self, paths: Iterable[str]) -> None:
        """Names that may come to lead to other files. Those in the store never do."""
        self._tools.update(self._outside_store(paths))

    def _is_tool(self, path: str) -> bool:
        """A header on CPATH is the machine's, unless it is among the sources."""
        if any(is_inside(path, folder) for folder in self._tool_folders):
            return True
        is_named = any(is_inside(path, folder) for folder in self._variables_folders)
        return is_named and not self._name(path).startswith("source")

    def _name(self, path: str) -> str:
        return self._names.get(path) or self.target.roots.portable(path)

    def _absolute(self, path: str) -> str:
        return path if os.path.isabs(path) else os.path.realpath(os.path.join(self._folder, path))

    def _outside_store(self, paths: Iterable[str]) -> list[str]:
        """Nothing appears in an entry, or changes there."""
        inside = tuple(layer.root + os.sep for layer in self._toolchain.store.layers)
        return [path for path in paths if os.path.isabs(path) and not path.startswith(inside)]

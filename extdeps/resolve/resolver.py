"""From a SPEC to a library: the first candidate that is installed, or can be."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from extdeps import events
from extdeps.build.toolchain import Nvcc, Toolchain
from extdeps.errors import (
    Error,
    LoadError,
    NotFoundError,
    RecipeError,
    SmokeTestError,
    ToolchainError,
)
from extdeps.install.relocation import BUILD_PADDING, has_moved, repair_moved
from extdeps.load.library import Library, nvcc_among
from extdeps.load.options import Options
from extdeps.recipe.catalogue import Catalogue, RecipeFile
from extdeps.recipe.schema import Archive, Recipe, Variant, file_name_of
from extdeps.recipe.spec import GXX, LIBGOMP, NVCC, Spec
from extdeps.resolve.found import Rejection
from extdeps.resolve.places import Search, root_variable, use_variable
from extdeps.resolve.rebuilding import restore_sources, why_outdated
from extdeps.resolve.retesting import (
    forget_failure,
    recall_failure,
    remember_failure,
    require_loadable,
    retest_due,
)
from extdeps.resolve.search import Candidate, Discovery, Finding
from extdeps.resolve.spec_set import SpecSet
from extdeps.store.files import inodes, unreadable
from extdeps.store.receipt import leased_receipt
from extdeps.tasks import thread_limit

if TYPE_CHECKING:
    from extdeps.fetch.fetcher import Fetcher
    from extdeps.install.installer import Installer
    from extdeps.install.source_build import Needs


class Resolver:
    """Serves one command or one API call, during which each library is chosen once."""

    def __init__(self, toolchain: Toolchain, catalogue: Catalogue, options: Options) -> None:
        self._toolchain, self._catalogue, self._options = toolchain, catalogue, options
        self._settings, self._store = toolchain.settings, toolchain.store
        self._chosen: dict[str, dict[str, Library]] = {}
        """By a recipe's path, and then by the constraint that was asked for."""
        self._walked: set[str] = set()
        self._prefetched: set[Spec] = set()
        self.specs = SpecSet(toolchain, catalogue, options)
        self.recipes: dict[str, Recipe] = {}
        """Of the libraries that were chosen, by name."""

    def resolve(
        self, spec: Spec, is_need: bool = False, passed_over: Mapping[str, str] = {}
    ) -> Library:
        """`passed_over` holds the entries that the caller cannot use, each with its reason."""
        try:
            return self._resolve(spec, is_need, passed_over)
        except OSError as error:  # what writes has said so itself
            raise unreadable(error, f"the files of {spec}") from error

    def discover(self, spec: Spec) -> Iterable[Finding]:
        file = self._catalogue.find(spec)
        within, lock = file.recipe.detect.within, self._options.lock
        lock = lock if lock and lock.governs(file.name) else None
        if within and lock:  # so that the error names what was asked for, and not its host
            lock.pin(file, self.specs.platform(file))
        host = self.resolve(Spec(within), is_need=True) if within else None
        search = Search(file.recipe, self.specs.platform(file), self._settings)
        spec = self.specs.narrowed(file, spec)
        if lock:
            from extdeps.resolve.locked import LockedDiscovery

            return LockedDiscovery(
                lock, file, search, spec, self._options.source, self._store, host
            )
        if solved := self.specs.solved_before(spec):
            recipe = file.recipe._replace(variant=(solved, *file.recipe.variant))
            search = search._replace(recipe=recipe)
        return Discovery(search, spec, self._options.source, self._store, host)

    def get_compiler(self) -> str:
        """The root of conda-forge's g++, for a machine that has none."""
        if self._apart().first_to_install(GXX):
            events.warn("This machine has no C++ compiler, so conda-forge's g++ is being fetched")
        return self._apart().resolve(GXX).root

    def _apart(self) -> "Resolver":
        """For what extdeps itself needs, whatever was asked of the libraries."""
        options = self._options.lasting._replace(source="auto")
        return Resolver(Toolchain(self._settings, self._store), self._catalogue, options)

    def first_to_install(self, spec: Spec) -> Candidate | None:
        """The first choice, if the store does not have it yet."""
        first = next((one for one in self.discover(spec) if isinstance(one, Candidate)), None)
        return first if first and not os.path.isdir(first.entry) else None

    def nvcc(self) -> Nvcc:
        library = self.resolve(NVCC, is_need=True)
        nvcc = library.as_nvcc()
        if nvcc is None:
            raise RecipeError(f"the nvcc in {library.root} has no nvcc", "Add it to 'programs'.")
        return nvcc

    def fetcher(self, machine: str = "") -> "Fetcher":
        from extdeps.fetch.fetcher import Fetcher

        machine = machine or self._toolchain.machine
        return Fetcher(self._store, self._settings, machine, self._options.offline)

    def _resolve(self, spec: Spec, is_need: bool, passed_over: Mapping[str, str]) -> Library:
        file = self._catalogue.find(spec)
        if not is_need:
            self.specs.expect([spec])
        chosen = self._chosen.setdefault(file.path, {})
        for constraint, library in list(chosen.items()):
            fits = constraint == spec.constraint or (is_need and spec.admits(library.version))
            if fits and library.entry not in passed_over:
                return library
        if not self._settings.switch(use_variable(file.name), default=True):
            raise NotFoundError(f"{file.name} is turned off", f"Unset {use_variable(file.name)}.")
        if file.path not in self._walked:  # which refuses a circle
            self._walked.update(one.path for one in self._catalogue.with_needs(file))
        misses: list[Rejection] = []
        # What a store was shipped with comes first, since its code is compiled against that.
        has_compiler = self._toolchain.no_compiler_error is None
        for may_install in [True] if has_compiler else [False, True]:
            if may_install and not has_compiler and (passed_over or not self._store.is_writable()):
                break
            misses.clear()
            if found := self._first(spec, is_need, may_install, passed_over, misses):
                self.specs.warn_of_mixed_cuda(file, found)
                chosen[spec.constraint], self.recipes[file.name] = found, file.recipe
                return found
        raise self._not_found(file, spec, misses)

    def _first(
        self,
        spec: Spec,
        is_need: bool,
        may_install: bool,
        passed_over: Mapping[str, str],
        misses: list[Rejection],
    ) -> Library | None:
        file, force = self._catalogue.find(spec), self._options.force and not is_need
        may_install &= self._options.install
        failures: list[tuple[Candidate, str]] = []
        for finding in self.discover(spec):
            if isinstance(finding, Candidate):
                if may_install and finding.variant and finding.variant.is_unsolved:
                    finding = self.specs.solve(spec, self.fetcher(), misses)
                result = self._try(finding, file, force, may_install, failures)
                reason = result if isinstance(result, str) else passed_over.get(result.entry, "")
                if isinstance(result, Library) and not reason:
                    for failed, why in failures:
                        remember_failure(failed, file, self._toolchain, why, result.identity)
                    return result
                misses.append(Rejection(str(finding), reason))
                if finding.is_override:
                    break
            else:
                misses.append(finding)
            events.detail(f"{file.name}: {misses[-1]}")
        return None

    def _try(
        self,
        candidate: Candidate,
        file: RecipeFile,
        force: bool,
        can_install: bool,
        failures: list[tuple[Candidate, str]],
    ) -> Library | str:
        """The candidate as a library, or why it cannot be one. A failed test joins `failures`."""
        if candidate.copy and can_install:
            if force or self._options.recheck:
                forget_failure(candidate, self._toolchain)
            elif not candidate.is_override and (
                why := recall_failure(candidate, file, self._toolchain)
            ):
                return why
            # The needs come first, so that their failures are not held against this copy.
            self._resolve_needs(file)
        try:
            ready = "it is to be installed again" if force else self._open(candidate, file)
            if isinstance(ready, Library) or not can_install:
                return ready
            if candidate.copy and not self._store.is_writable() and not candidate.is_override:
                return "it has no receipt, and the store is read-only"
            if candidate.copy or candidate.may_download or force:
                return self._install(candidate, file, force)
            return ready
        except (SmokeTestError, LoadError) as error:
            if candidate.copy is None:
                raise
            if candidate.is_override:
                raise type(error)(
                    f"cannot use the {file.name} in {candidate}: {error.message}", error.hint
                ) from None
            events.warn(f"Passing over the {file.name} in {candidate}: {error.message}")
            failures.append((candidate, error.message))
            return error.message

    def _resolve_needs(self, file: RecipeFile) -> list[Library]:
        return [self.resolve(need, is_need=True) for need in file.needs]

    def _open(self, candidate: Candidate, file: RecipeFile) -> Library | str:
        """The candidate as the store has it, or why it does not."""
        receipt = leased_receipt(candidate.entry)
        if isinstance(receipt, str):
            return receipt
        if self._options.install and has_moved(candidate.entry) and self._store.is_writable():
            repair_moved(candidate.entry, self._store)
        files = Library(candidate.entry, receipt, ()).libraries
        if problem := self._toolchain.why_not_covered(receipt.cuda_archs, files):
            return problem
        library = Library(candidate.entry, receipt, self._resolve_needs(file))
        if self._options.install and (problem := why_outdated(library, self._toolchain)):
            return problem
        if library.smoke == "loaded" and self._options.recheck and self._toolchain.can_fetch:
            self._require_compiler(file)
        if due := retest_due(library, file, self._toolchain, self._options):
            needs = self._install_needs(file, None) if due == "rebuild" else None
            return self._installer(file).retest(library, needs)
        if self._options.recheck:
            require_loadable(library, self._settings)
        return library

    def _require_compiler(self, file: RecipeFile) -> None:
        if not (self._settings.no_compile or file.name in (GXX.name, LIBGOMP.name)):
            self._toolchain.require_compiler(f"install {file.name}")

    def _install(self, candidate: Candidate, file: RecipeFile, force: bool) -> Library:
        self._require_compiler(file)
        name = os.path.basename(candidate.entry)
        activity = f"installing {file.name} {candidate.version}"
        with thread_limit(candidate.entry), self._store.lock(name, activity):
            # Whoever held the lock may have done the work, perhaps for other GPU architectures.
            for other in () if force else self._store.libraries_named(name):
                ready = self._open(candidate._replace(entry=other), file)
                if isinstance(ready, Library):
                    return ready
            installer = self._installer(file, force)
            if candidate.copy:
                return installer.adopt(
                    candidate.copy, candidate.entry, self._install_needs(file, None)
                )
            assert candidate.variant
            return self._download(installer, candidate.variant, candidate.stem)

    def _download(self, installer: "Installer", variant: Variant, stem: str) -> Library:
        """Fetch, verify and unpack; meanwhile install the needs; build, smoke-test and publish."""
        from extdeps import tasks
        from extdeps.fetch.cache import forget_downloads
        from extdeps.install.unpacking import unpack_variant

        if variant.oldest_gpu:
            from extdeps.resolve.cuda import require_gpu_since

            hint = "Install an older release yourself: a copy that is found needs no download."
            require_gpu_since(variant.oldest_gpu, f"{installer.file.name} {variant.version}", hint)
        if variant.build:
            self._toolchain.require_compiler(f"build {installer.file.name}")
            restore_sources(f"{installer.file.name}-{variant.version}-", self._store)
        self._store.sweep()
        with installer.staging(BUILD_PADDING if variant.build else 0) as folder:
            reuse = not installer.options.force
            unpacked, needs = tasks.run_both(
                partial(unpack_variant, variant, folder, self.fetcher(), reuse),
                partial(self._install_needs, installer.file, variant),
            )
            library = installer.finish_download(folder, variant, unpacked, needs, stem)
        forget_downloads(variant.archive, self._store)
        return library

    def _installer(self, file: RecipeFile, force: bool = False) -> "Installer":
        from extdeps.install.installer import Installer

        forced_out = inodes(
            self._store.libraries_named(f"{file_name_of(file.name)}-") if force else ()
        )
        options = self._options._replace(force=force)
        openmp = partial(self._apart().resolve, LIBGOMP)
        return Installer(
            file, self.specs.platform(file), self._toolchain, options, openmp, forced_out
        )

    def _install_needs(self, file: RecipeFile, variant: Variant | None) -> "Needs":
        from extdeps import tasks
        from extdeps.install.source_build import Needs

        with suppress(Error):  # each library's own install will try again, and report
            self._prefetch_needs(file)
        libraries = tasks.run_all([partial(self.resolve, need, True) for need in file.needs])
        tools = [self.resolve(tool, True) for tool in file.tools if variant and variant.build]
        needs = Needs(libraries, None, tools, self.recipes)
        if self._toolchain.no_compiler_error or not file.needs_nvcc(variant):
            return needs
        return needs._replace(nvcc=nvcc_among(libraries) or self.nvcc())

    def _prefetch_needs(self, file: RecipeFile) -> None:
        """Starting pip costs more than a small package does, so all the needs share one run."""
        packages: list[Archive] = []
        for need in (need for one in self._catalogue.with_needs(file) for need in one.needs):
            needed = self._catalogue.find(need)
            if (
                need in self._prefetched
                or self._chosen.get(needed.path)
                or needed.recipe.detect.within
            ):
                continue
            self._prefetched.add(need)
            if (first := self.first_to_install(need)) and first.variant:
                packages += [
                    a for a in first.variant.archive if a.package and not a.is_whole_package
                ]
        if len(set(packages)) > 1:
            self.fetcher().prefetch(list(dict.fromkeys(packages)))

    def _not_found(self, file: RecipeFile, spec: Spec, misses: Sequence[Rejection]) -> Exception:
        wanted = file.name + spec.constraint
        tried = "".join(f"\n  {miss}" for miss in misses)
        if not self._options.install:
            return NotFoundError(
                f"{wanted} is not installed{tried}",
                f"Run `extdeps install {shlex.quote(str(spec))}`.",
            )
        if file.recipe.is_generated and self._options.source == "system":
            return NotFoundError(f"{wanted} is always a download", "Leave out `--source system`.")
        if error := self._toolchain.no_compiler_error:
            return ToolchainError(f"cannot install {wanted}: {error.message}{tried}", error.hint)
        remedy = f"If you have a copy, set {root_variable(file.name)} to its folder."
        return NotFoundError(
            f"no usable copy of {wanted} was found{tried}",
            f"{file.recipe.detect.help} {remedy}".strip(),
        )

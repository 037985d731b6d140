"""Carrying out a plan: for each library, the first candidate that is installed or can be."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from extdeps import events, tasks
from extdeps.errors import Error, LoadError, SmokeTestError
from extdeps.fetch.cache import forget_downloads
from extdeps.fetch.fetcher import Fetcher
from extdeps.installing.entries import EntryMaker
from extdeps.installing.relocation import repair_moved
from extdeps.installing.removal import discard_unused_prefix
from extdeps.installing.shared_prefix import ensure_prefix
from extdeps.installing.smoke import smoke_target
from extdeps.installing.source_build import Needs
from extdeps.loading.answers import Answer
from extdeps.loading.library import Library, nvcc_among
from extdeps.loading.loadable import require_loadable
from extdeps.recipe.names import file_name_of
from extdeps.recipe.spec import LIBGOMP, NVCC
from extdeps.recipe.variants import variants_for
from extdeps.resolving import status
from extdeps.resolving.choosing import Chooser
from extdeps.resolving.cuda import require_gpu_since
from extdeps.resolving.found import Rejection
from extdeps.resolving.known import read_solutions
from extdeps.resolving.plan import Candidate, Plan, PlannedLibrary
from extdeps.resolving.resolver import Task
from extdeps.resolving.search import download_name
from extdeps.resolving.solutions import Solution
from extdeps.store.files import inodes, read_record, write_record
from extdeps.store.layout import is_of_format_1
from extdeps.store.receipt import clash_warnings, lease, read_receipt


class SolutionNeeded(Exception):
    def __init__(self, key: str) -> None:
        self.key = key


class CompilerNeeded(Exception):
    def __init__(self, work: str) -> None:
        self.work = work


class Progress:
    """What has been done for a request. It outlasts a plan that had to be made again."""

    def __init__(self) -> None:
        self.chosen: dict[str, Library] = {}
        self.failures: dict[str, str] = {}
        """By a found copy's entry, why it failed its smoke test."""
        self.prefixes: set[str] = set()
        """Those that are known to be whole."""
        self.warnings: list[str] = []
        self.no_compiler: Error | None = None


class Installer(Chooser):
    def __init__(self, task: Task, plan: Plan, progress: Progress) -> None:
        super().__init__(task, plan)
        self.chosen, self._progress = progress.chosen, progress
        self._toolchain = toolchain = task.toolchain
        self._store = toolchain.store
        self._fetcher = Fetcher(
            self._store, toolchain.settings, toolchain.machine, self.options.offline
        )
        self._prefetched: set[str] = set()

    def answer(self) -> Answer:
        answer = super().answer()
        for prefix in self._progress.prefixes:  # all its libraries may have failed
            discard_unused_prefix(prefix, self._store)
        return answer._replace(warnings=(*answer.warnings, *self._progress.warnings))

    def attempt(
        self, planned: PlannedLibrary, candidate: Candidate, rejections: Sequence[Rejection]
    ) -> Library | str:
        if not candidate.found:
            return super().attempt(planned, candidate, rejections)
        if why := self._progress.failures.get(candidate.entry):
            return why
        if self.is_forced(planned) or self.options.recheck:
            with suppress(OSError):
                os.unlink(status.failure_path(candidate, self._toolchain))
        self.needs(planned)  # first, so that their failures are not held against this copy
        try:
            return super().attempt(planned, candidate, rejections)
        except (SmokeTestError, LoadError) as error:
            if candidate.is_override:
                problem = f"cannot use the {planned.name} in {candidate}: {error.message}"
                raise type(error)(problem, error.hint) from None
            events.warn(f"Passing over the {planned.name} in {candidate}: {error.message}")
            self._progress.failures[candidate.entry] = error.message
            return error.message

    def maintain(self, planned: PlannedLibrary, library: Library, work: status.Work) -> Library:
        if work == "relocate":
            repair_moved(status.moved_entry(library.entry, library.receipt), self._store)
            lease(library.entry)
            library = library.with_receipt(read_receipt(library.entry) or library.receipt)
            work = status.work_due(library, planned.file, self._toolchain, self.options)
        if work == "rebuild the smoke test":
            self._require_compiler(f"install {planned.name}")
            return self._maker(planned).retest(library, self._install_needs(planned, builds=False))
        if work == "rerun the smoke test":
            return self._maker(planned).retest(library, None)
        if self.options.recheck:
            require_loadable(library, self._toolchain.settings)
        return library

    def install(
        self, planned: PlannedLibrary, candidate: Candidate, rejections: Sequence[Rejection]
    ) -> Library:
        if not candidate.entry:
            raise self._unsolved(planned, rejections)
        # A compiler that is named must be there. Without any, a prebuilt library is only opened.
        is_due = self._toolchain.is_named or self.options.fetches_compiler
        is_spared = self._toolchain.settings.no_compile or status.is_tool_of_ours(planned.file)
        if is_due and not (is_spared or self._has_prebuilt_test(planned, candidate)):
            self._require_compiler(f"install {planned.name}")
        name = os.path.basename(candidate.entry) if candidate.found else download_name(planned)
        version = (candidate.found or planned.variant).version  # type: ignore[union-attr]
        with (
            tasks.thread_limit(name),
            self._store.lock(name, f"installing {planned.name} {version}"),
        ):
            # Whoever held the lock may have done the work, perhaps for other GPU architectures.
            for entry in () if self.is_forced(planned) else self._store.libraries_named(name):
                if isinstance(ready := self.open(planned, entry), Library):
                    return ready
            if candidate.found:
                needs = self._install_needs(planned, builds=False)
                library = self._maker(planned).adopt(candidate.found, name, needs)
            else:
                library = self._download(planned, name)
        return Library(
            library.entry, library.receipt, library.needs, self.summary(planned, library.receipt)
        )

    def on_chosen(self, planned: PlannedLibrary, library: Library) -> None:
        for candidate in planned.candidates:
            if isinstance(candidate, Candidate) and candidate.entry in self._progress.failures:
                with suppress(OSError):
                    conditions = status.test_conditions(candidate, planned.file, self._toolchain)
                    reason = self._progress.failures[candidate.entry]
                    os.makedirs(self._store.logs, exist_ok=True)
                    failure = status.Failure(conditions, reason, library.identity)
                    write_record(status.failure_path(candidate, self._toolchain), failure)
        is_current = not is_of_format_1(library.entry) and library.receipt.is_solved
        is_new = self.options.recheck or not self._store.is_in_base(library.entry)
        if planned.solution and is_current and is_new and self._store.is_writable():
            self._save_solution(planned, planned.solution._replace(entry=library.identity))

    def _save_solution(self, planned: PlannedLibrary, solution: Solution) -> None:
        """The last explicit install decides what a SPEC alone means."""
        name = solution.file_name(solution.entry)
        stored = read_record(Solution, path := os.path.join(self._store.solutions, name))
        solution = solution._replace(installed_at=stored.installed_at if stored else 0.0)
        if self.options.recheck and planned.file.path in self.plan.roots:
            start, layers = f"{file_name_of(planned.name)}-", self._store.library_layers
            others = (item for layer in layers for item in read_solutions(layer.solutions, start))
            times = [other.installed_at for other in others if other.packages == solution.packages]
            if solution.installed_at < max(times, default=0) or not solution.installed_at:
                solution = solution._replace(installed_at=max([time.time(), *times]) + 0.001)
        if solution != stored:
            with self._store.writing():
                os.makedirs(self._store.solutions, exist_ok=True)
                write_record(path, solution)

    def _unsolved(self, planned: PlannedLibrary, rejections: Sequence[Rejection]) -> Exception:
        if not (error := planned.solve_error):
            return SolutionNeeded(planned.file.path)
        platform, variants = planned.platform, variants_for(planned.file.recipe, planned.platform)
        lines = [
            error.message,
            *(f"passed over {item}" for item in rejections if not item.is_empty),
        ]
        if pinned := [variant.version for variant in variants if variant.archive]:
            lines.append(f"the recipe pins {', '.join(pinned)} for {platform}")
        other_cuda = " EXTDEPS_CUDA chooses another CUDA." if platform.cuda else ""
        return type(error)("\n  ".join(lines), error.hint + other_cuda)

    def _has_prebuilt_test(self, planned: PlannedLibrary, candidate: Candidate) -> bool:
        if candidate.found or not (self._store.bases and self._toolchain.no_compiler_error):
            return False
        name, needs = download_name(planned), self.needs(planned)
        return bool(smoke_target(name, needs, planned.file, self._toolchain).find())

    def _require_compiler(self, work: str) -> None:
        if self._toolchain.can_fetch:
            raise self._progress.no_compiler or CompilerNeeded(work)
        self._toolchain.require_compiler(work)

    def _maker(self, planned: PlannedLibrary) -> EntryMaker:
        options = self.options._replace(force=self.is_forced(planned))
        earlier = self._store.libraries_named(f"{file_name_of(planned.name)}-")
        forced_out = inodes(earlier if options.force else ())
        return EntryMaker(
            planned, self._toolchain, options, partial(self.needed, LIBGOMP), forced_out
        )

    def _download(self, planned: PlannedLibrary, name: str) -> Library:
        """Its files are fetched and unpacked while what it needs is installed."""
        variant, maker = planned.download, self._maker(planned)
        assert variant
        if variant.oldest_gpu:
            hint = "Install an older release yourself: a copy that is found needs no download."
            require_gpu_since(variant.oldest_gpu, f"{planned.name} {variant.version}", hint)
        if variant.build:
            self._require_compiler(f"build {planned.name}")
        self._store.sweep()
        get_needs = partial(self._install_needs, planned, builds=bool(variant.build))
        if planned.solution and planned.prefix:
            whole, force = self._progress.prefixes, maker.options.force
            get_prefix = partial(ensure_prefix, planned.solution, self._fetcher, whole, force)
            library = maker.view(name, get_prefix, get_needs)
        else:
            library = maker.download(name, self._fetcher, get_needs)
        self._progress.warnings += clash_warnings(library.receipt.clashes)
        others = planned.solution.others if planned.solution else ()
        forget_downloads([*variant.archive, *others], self._store)
        return library

    def _install_needs(self, planned: PlannedLibrary, builds: bool) -> Needs:
        file = planned.file
        with suppress(Error):  # each library's own install will try again, and report
            self._prefetch_needs(planned)
        libraries = tasks.run_all([partial(self.needed, spec) for spec in file.needs])
        needs = Needs(libraries, None, [self.needed(spec) for spec in file.tools if builds])
        variant = planned.variant if builds else None
        if self._toolchain.no_compiler_error or not file.needs_nvcc(variant):
            return needs
        return needs._replace(nvcc=nvcc_among(libraries) or self.needed(NVCC).require_nvcc())

    def _prefetch_needs(self, planned: PlannedLibrary) -> None:
        """Starting pip costs more than a small package does, so all the needs share one run."""
        wheels = []
        for file in self.task.catalogue.with_needs(planned.file)[:-1]:
            need = self.plan.libraries.get(file.path)
            if need and need.download and not need.is_tool and file.path not in self._prefetched:
                self._prefetched.add(file.path)
                first = next(
                    (item for item in need.candidates if isinstance(item, Candidate)), None
                )
                if first and first.may_download and not os.path.isdir(first.entry):
                    wheels += [
                        a for a in need.download.archive if a.package and not a.is_whole_package
                    ]
        if len(set(wheels)) > 1:
            self._fetcher.prefetch(list(dict.fromkeys(wheels)))

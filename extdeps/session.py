"""One command or API call: its settings, its compiler, and the libraries that it has asked for."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from extdeps import events, facts, tasks
from extdeps.build.cache import Build, BuildTarget
from extdeps.build.toolchain import Toolchain
from extdeps.errors import ArgumentValueError, Error, LoadError, suggest
from extdeps.loading.answers import Answer, Request, read_answer, write_answer
from extdeps.loading.library import Library, cuda_runtime_among, with_needs
from extdeps.loading.options import SOURCE_CHOICES, Options
from extdeps.recipe.spec import CUDA_RUNTIME, NVCC, Spec
from extdeps.settings import Settings
from extdeps.store.layout import open_store

if TYPE_CHECKING:
    from extdeps.build.builder import Job

OnInstall = Callable[[bool], None]
"""Is told that an install begins, and whether any of its libraries has ops."""


def _has_moved(answer: Answer) -> bool:
    from extdeps.resolving.status import moved_entry

    roots = (outcome for outcome in answer.libraries if isinstance(outcome, Library))
    return any(moved_entry(lib.entry, lib.receipt) for root in roots for lib in with_needs([root]))


class Session:
    """The other steps are imported only when they are needed, since a warm load needs none."""

    def __init__(self, options: Options | None = None, **environ: str) -> None:
        """`environ` holds settings that take the place of the environment's."""
        self.options = options = options or Options()
        if options.source not in SOURCE_CHOICES:
            raise ArgumentValueError(
                f"source is {options.source!r}", suggest(str(options.source), SOURCE_CHOICES)
            )
        self.settings = Settings({**os.environ, **environ})
        self.store = open_store(
            self.settings, os.path.dirname(options.lock.path) if options.lock else ""
        )
        self.toolchain = Toolchain(self.settings, self.store)
        self._asked: dict[Spec, None] = {}
        self.chosen: dict[str, Library] = {}
        self._warned: set[str] = set()

    def request(self, specs: Sequence[Spec]) -> Request:
        named = {(spec.name, spec.path) for spec in specs}
        earlier = (spec for spec in self._asked if (spec.name, spec.path) not in named)
        return Request(tuple(specs), self.options, tuple(earlier))

    def libraries(
        self,
        specs: Sequence[Spec],
        on_install: OnInstall | None = None,
        passed_over: Mapping[str, str] = {},
    ) -> list[Library]:
        """One for each SPEC, and they fit together. What is missing is installed."""
        outcomes = self.outcomes(specs, on_install, passed_over)
        for error in (outcome for outcome in outcomes if isinstance(outcome, Error)):
            raise error
        return [outcome for outcome in outcomes if isinstance(outcome, Library)]

    def outcomes(
        self,
        specs: Sequence[Spec],
        on_install: OnInstall | None = None,
        passed_over: Mapping[str, str] = {},
    ) -> list[Library | Error]:
        """Like `libraries`, but one library's failure does not stop the others."""
        # Two SPECs of one library ask for two copies, so they are not resolved together.
        firsts = list({(spec.name, spec.path): spec for spec in reversed(specs)}.values())[::-1]
        firsts.sort(key=list(specs).index)
        request = self.request(firsts)._replace(passed_over=passed_over)
        found = dict(zip(firsts, self._provide(request, on_install), strict=True))
        if others := [spec for spec in specs if spec not in found]:
            found.update(zip(others, self.outcomes(others, on_install), strict=True))
        return [found[spec] for spec in specs]

    def need(self, spec: Spec) -> Library:
        """A library that code turns out to need: the copy that this call has, if it has one."""
        if spec.name in self.chosen:
            return self.chosen[spec.name]
        [outcome] = self._provide(self.request([spec])._replace(options=self.options.lasting))
        if isinstance(outcome, Error):
            raise outcome
        return outcome

    def with_cuda(self, libraries: Sequence[Library]) -> list[Library]:
        return (
            [*libraries] if cuda_runtime_among(libraries) else [*libraries, self.need(CUDA_RUNTIME)]
        )

    def can_fetch_compiler(self) -> bool:
        return self.options.install and self.toolchain.can_fetch

    def with_compiler(self, toolchain: Toolchain, work: str) -> Toolchain:
        """On a machine without a compiler, one is fetched. `work` completes "cannot ..."."""
        if not (
            toolchain.no_compiler_error and (self.can_fetch_compiler() or self.toolchain.fetched)
        ):
            return toolchain
        facts.before_work()
        from extdeps.installing.pipeline import fetch_compiler

        with tasks.thread_limit("fetching a compiler"):
            if self.can_fetch_compiler():
                self.toolchain = fetch_compiler(self.toolchain, self.options, work)
        return toolchain.with_fetched(self.toolchain.fetched)

    def build(
        self, target: BuildTarget, make_job: Callable[[], "Job"], force: bool = False
    ) -> Build:
        """What the cache has, or else a new build. nvcc is installed only if that needs it."""
        if not force and (found := target.find()):
            return found
        facts.before_work()
        from extdeps.build.publishing import build

        if target.toolchain.no_compiler_error:
            target = target.with_toolchain(self.with_compiler(target.toolchain, target.work()))
        target.require_compiler()
        job = make_job()
        return build(target, job, self.need(NVCC).require_nvcc() if job.needs_nvcc else None, force)

    def _provide(
        self, request: Request, on_install: OnInstall | None = None
    ) -> Sequence[Library | Error]:
        answer = self._recorded(request) or self._the_long_way(request, on_install)
        self._asked.update(dict.fromkeys(spec for spec in request.specs if spec.constraint))
        for outcome in (outcome for outcome in answer.libraries if isinstance(outcome, Library)):
            self.chosen.update((library.name, library) for library in with_needs([outcome]))
        for warning in (*answer.warnings, *self._mixed_cuda()):
            self.warn(warning)
        return answer.libraries

    def _the_long_way(self, request: Request, on_install: OnInstall | None) -> Answer:
        answer = self._installed(request) if request.options == request.options.lasting else None
        if answer is None:
            facts.before_work()
            from extdeps.installing.pipeline import install

            with events.busy(f"Installing {', '.join(map(str, request.specs))}"):
                if self.toolchain.portable is None:
                    answer, self.toolchain = install(request, self.toolchain, on_install)
                else:  # the libraries are this machine's
                    answer, _ = install(
                        request, Toolchain(Settings(self.settings.environ), self.store)
                    )
            self._write_records(request, answer)
        if _has_moved(answer):
            facts.before_work()
            from extdeps.installing.stand_ins import with_stand_ins

            return answer._replace(libraries=with_stand_ins(answer.libraries, self.store))
        return answer

    def warn(self, text: str) -> None:
        """Once in each session."""
        if text not in self._warned:
            self._warned.add(text)
            events.warn(text)

    def _recorded(self, request: Request) -> Answer | None:
        options = request.options
        if options.force or options.require_gpu or request.passed_over:
            return None
        answer = read_answer(request, self.settings, self.store)
        if not (answer and options.recheck):
            return answer
        from extdeps.loading.loadable import require_loadable

        with suppress(LoadError):  # which the long way reports
            for root in answer.libraries if answer.is_final else ():
                for library in with_needs([root]) if isinstance(root, Library) else ():
                    require_loadable(library, self.settings)
            return answer if answer.is_final else None
        return None

    def _installed(self, request: Request) -> Answer | None:
        """The long way to what is installed. None if that is not enough."""
        from extdeps.resolving.choosing import find_installed

        with facts.Watch() as watch:
            # A new toolchain, so that what it looks at is watched too.
            answer, is_lasting = find_installed(request, Toolchain(self.settings, self.store))
        # A record knows of no stand-in.
        if not (answer and is_lasting and not request.passed_over and not _has_moved(answer)):
            facts.note_unwatched()
        elif request.options.install:
            write_answer(request, answer, watch, self.store)
        return answer

    def _write_records(self, request: Request, answer: Answer) -> None:
        """For the request, and for the loads that are likely to follow an explicit install."""
        later = {request.specs: None}
        for spec, outcome in zip(request.specs, answer.libraries, strict=True):
            if request.options.recheck and isinstance(outcome, Library):
                later |= dict.fromkeys([(spec,), (Spec(outcome.name),)])
        for specs in later:
            with suppress(Error):
                self._installed(request._replace(specs=specs, options=request.options.lasting))

    def _mixed_cuda(self) -> list[str]:
        libraries = reversed(list(self.chosen.values()))
        minors = {library.recipe.cuda_minor: library for library in libraries}
        minors.pop("", None)
        parts = [f"{lib.name} {lib.version} is of CUDA {minor}" for minor, lib in minors.items()]
        if len(parts) < 2:
            return []
        return [
            f"CUDA's minor versions are mixed: {', and '.join(parts)}. "
            f"To get one set, set EXTDEPS_CUDA={max(minors)} or the like."
        ]

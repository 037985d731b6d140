"""From a plan to libraries: for each, the first candidate that is installed or can be.

`Chooser` only looks, and gives up where there is work to do. The installer extends it to do that.
"""

import shlex
from collections.abc import Sequence

from extdeps import events
from extdeps.build.toolchain import Toolchain
from extdeps.errors import Error, NotFoundError, RecipeError, StoreError, ToolchainError
from extdeps.loading.answers import Answer, Request
from extdeps.loading.library import Library
from extdeps.platform.machine import underscored
from extdeps.recipe.catalogue import SHIPPED
from extdeps.recipe.cuda_sets import cuda_minor_of
from extdeps.recipe.spec import CUDA_RUNTIME, Spec
from extdeps.recipe.summary import RecipeSummary
from extdeps.resolving.found import Rejection
from extdeps.resolving.locking import task_for
from extdeps.resolving.places import root_variable
from extdeps.resolving.plan import Candidate, Plan, PlannedLibrary
from extdeps.resolving.resolver import Task, resolve
from extdeps.resolving.search import Finding, Search, download_name
from extdeps.resolving.status import Work, earlier_failure, why_unfit, work_due
from extdeps.store.files import unreadable
from extdeps.store.receipt import Receipt, lease, read_receipt, why_damaged


class _WorkIsDue(Exception):
    pass


def find_installed(request: Request, toolchain: Toolchain) -> tuple[Answer | None, bool]:
    """None if something has to be done first. The flag says whether the answer may be recorded."""
    task = task_for(request, toolchain)
    plan = resolve(task)
    try:
        return Chooser(task, plan).answer(), plan.is_exact
    except _WorkIsDue:
        return None, False


class Chooser:
    def __init__(self, task: Task, plan: Plan) -> None:
        self.task, self.plan = task, plan
        self.options = task.request.options
        self.chosen: dict[str, Library] = {}
        self._is_final = not any(planned.solution for planned in plan.libraries.values())

    def answer(self) -> Answer:
        outcomes: list[Library | Error] = []
        for key in self.plan.roots:
            try:
                outcomes.append(self.library(key))
            except Error as error:
                outcomes.append(error)
        are_tested = all(library.smoke == "ran" for library in self.chosen.values())
        return Answer(outcomes, self.plan.warnings, self._is_final and are_tested)

    def library(self, key: str) -> Library:
        planned = self.plan.libraries[key]
        if planned.error:
            raise planned.error
        if key not in self.chosen:
            rejections: list[Rejection] = []
            try:
                library = self._first(planned, rejections, self.options.install)
            except OSError as error:  # what writes has said so itself
                raise unreadable(error, f"the files of {planned.name}") from error
            if library is None:
                raise self._not_found(planned, rejections)
            self.on_chosen(planned, library)
            self.chosen[key] = library
        return self.chosen[key]

    def needed(self, spec: Spec) -> Library:
        return self.library(self.plan.keys[spec])

    def needs(self, planned: PlannedLibrary) -> list[Library]:
        return list(map(self.needed, planned.file.needs))

    def findings(self, planned: PlannedLibrary) -> list[Finding]:
        """What lies within another library can be looked at only once that one is chosen."""
        if not (host := planned.file.recipe.detect.within):
            return list(planned.candidates)
        search = Search(planned, self.task.toolchain, self.options.source, self.task.lock)
        return [*search.within(self.needed(Spec(host))), *planned.candidates]

    def is_forced(self, planned: PlannedLibrary) -> bool:
        return self.options.force and planned.file.path in self.plan.roots

    def open(self, planned: PlannedLibrary, entry: str) -> Library | str:
        """An entry as a library, or why it cannot serve."""
        if not entry:
            return "not installed"
        lease(entry)
        try:
            if (problem := why_damaged(entry, receipt := read_receipt(entry))) or receipt is None:
                return problem
        except (StoreError, OSError) as error:
            if not self.task.toolchain.store.is_in_base(entry):
                raise
            return f"it cannot be read: {getattr(error, 'message', error)}"
        library = Library(entry, receipt, self.needs(planned), self.summary(planned, receipt))
        if problem := why_unfit(library, self.task.toolchain, self.options):
            return problem
        work = work_due(library, planned.file, self.task.toolchain, self.options)
        return self.maintain(planned, library, work)

    # What the installer does instead.

    def maintain(self, planned: PlannedLibrary, library: Library, work: Work) -> Library:
        if work:
            raise _WorkIsDue
        return library

    def install(
        self, planned: PlannedLibrary, candidate: Candidate, rejections: Sequence[Rejection]
    ) -> Library:
        raise _WorkIsDue

    def attempt(
        self, planned: PlannedLibrary, candidate: Candidate, rejections: Sequence[Rejection]
    ) -> Library | str:
        """The candidate as a library, which is installed if need be; or why it cannot be one."""
        toolchain, is_forced = self.task.toolchain, self.is_forced(planned)
        may_be_skipped = candidate.found and not candidate.is_override
        trusts_earlier_test = may_be_skipped and not (is_forced or self.options.recheck)
        if trusts_earlier_test and (why := earlier_failure(candidate, planned.file, toolchain)):
            self._is_final = False
            return why
        ready = "it is to be installed again" if is_forced else self.open(planned, candidate.entry)
        if isinstance(ready, Library) or not (
            candidate.found or candidate.may_download or is_forced
        ):
            return ready
        if toolchain.no_compiler_error:
            # What a store was shipped with comes first, since its code is compiled against that.
            if not is_forced and (shipped := self._first(planned, [], may_install=False)):
                return shipped
            if self.task.request.passed_over or not toolchain.store.is_writable():
                return ready
        if may_be_skipped and not toolchain.store.is_writable():
            return "it has no receipt, and the store is read-only"
        return self.install(planned, candidate, rejections)

    def on_chosen(self, planned: PlannedLibrary, library: Library) -> None:
        pass

    def _first(
        self, planned: PlannedLibrary, rejections: list[Rejection], may_install: bool
    ) -> Library | None:
        for finding in self.findings(planned):
            if isinstance(finding, Rejection):
                rejections.append(finding)
            else:
                result = self.task.request.passed_over.get(finding.entry) or (
                    self.attempt(planned, finding, rejections)
                    if may_install
                    else self.open(planned, finding.entry)
                )
                if isinstance(result, Library):
                    return result
                rejections.append(Rejection(str(finding), result))
                if finding.is_override:
                    break
            events.detail(f"{planned.name}: {rejections[-1]}")
        return None

    def summary(self, planned: PlannedLibrary, receipt: Receipt) -> RecipeSummary:
        file, recipe = planned.file, planned.file.recipe
        words = [underscored(word) for word in (recipe.name, *recipe.aliases)]
        try:  # a project may list a recipe that has the name of a shipped one
            is_named = not self.task.lock or self.task.catalogue.find(Spec(file.name)) == file
        except RecipeError:
            is_named = False
        # pip has matched these already, and torch's set may well hold a later nvJitLink.
        is_matched = receipt.origin == "python" and any(
            (need.name, need.origin) == (CUDA_RUNTIME.name, "python")
            for need in self.needs(planned)
        )
        is_pinned_copy = planned.pin and planned.variant and receipt.origin != "download"
        return RecipeSummary(
            summary=recipe.summary,
            path="" if is_named else file.path,
            is_shipped=file.path.startswith(SHIPPED) or file.is_saved,
            ops_folder=file.ops_folder or "",
            ops_need="" if file.has_ops_for(receipt.version) else recipe.ops_versions,
            kernels=recipe.kernel,
            status=recipe.status,
            cuda_minor="" if is_matched else cuda_minor_of(recipe, receipt.version, receipt.cuda),
            cmake_package=recipe.cmake_package,
            pinned_entry=download_name(planned) if is_pinned_copy else "",
            stubs=recipe.provides.stubs,
            root_variables=tuple(
                name
                for name in recipe.detect.variables
                if name.isascii() and name.isidentifier() and not name.startswith("CUDA_")
                if any(word in name.lower() for word in words)
            ),
        )

    def _not_found(self, planned: PlannedLibrary, rejections: Sequence[Rejection]) -> Error:
        file, wanted = planned.file, planned.name + planned.constraint
        tried = "".join(f"\n  {rejection}" for rejection in rejections)
        if not self.options.install:
            key = file.path
            roots = zip(self.plan.roots, self.task.request.specs, strict=True)
            spec = next((spec for root, spec in roots if root == key), planned.specs[0])
            return NotFoundError(
                f"{wanted} is not installed{tried}",
                f"Run `extdeps install {shlex.quote(str(spec))}`.",
            )
        if file.recipe.is_generated and self.options.source == "system":
            return NotFoundError(f"{wanted} is always a download", "Leave out `--source system`.")
        if error := self.task.toolchain.no_compiler_error:
            return ToolchainError(f"cannot install {wanted}: {error.message}{tried}", error.hint)
        remedy = f"If you have a copy, set {root_variable(file.name)} to its folder."
        return NotFoundError(
            f"no usable copy of {wanted} was found{tried}",
            f"{file.recipe.detect.help} {remedy}".strip(),
        )

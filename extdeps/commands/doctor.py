"""What `extdeps doctor` finds, as data for JSON. It changes nothing in the store."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from extdeps import facts
from extdeps.build.builder import Builder, Unit
from extdeps.build.compiler import probe
from extdeps.build.toolchain import Nvcc, Toolchain
from extdeps.commands.info import Report, overview
from extdeps.commands.missing import find_lacks
from extdeps.commands.planning import task_of
from extdeps.commands.python_environment import find_environment
from extdeps.commands.sync import hook_folder
from extdeps.cuda import archs, driver
from extdeps.errors import Error, NotFoundError
from extdeps.hook.serving import read_prefixes
from extdeps.loading.library import Library
from extdeps.loading.options import Options, read_lock_text
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.spec import NVCC, Spec
from extdeps.resolving.choosing import Chooser
from extdeps.resolving.plan import Candidate, PlannedLibrary
from extdeps.resolving.resolver import machine_cuda, resolve
from extdeps.resolving.search import Finding
from extdeps.session import Session
from extdeps.store.digests import digest_text
from extdeps.store.environments import SYNC_FILE, Synced
from extdeps.store.files import read_record, tree_size
from extdeps.store.layout import Store
from extdeps.store.receipt import installed_entries, read_receipt, why_damaged

Severity = Literal["error", "warning"]

_LITTLE_SPACE = 1 << 30


class Doctor:
    def __init__(self, python: str | None = None) -> None:
        self._python = python
        self._session = Session(Options(install=False))
        self._problems: list[Report] = []
        self._task = task_of(self._session)._replace(searches_everywhere=True)
        self._winners: dict[str, tuple[Candidate, str]] = {}
        """With their versions."""

    def report(self) -> Report:
        files, unreadable = self._task.catalogue.everything()
        for error in unreadable:
            self._note("error", error)
        report: Report = {"machine": self._session.toolchain.machine, "store": self._store()}
        report |= {"environment": self._environment()}
        report |= {"compiler": self._compiler(), "driver": self._driver()}
        report |= {"gpus": [gpu._asdict() for gpu in driver.gpus()], "cuda": self._cuda()}
        with facts.Watch():  # so that each folder and header is read once
            report |= {"libraries": [self._library(file) for file in files]}
        report |= {"installed": [row for row in overview(self._session)[0] if row["installed"]]}
        report |= {"nvcc": self._nvcc() if report["compiler"] else None}
        return report | {"problems": self._problems}

    def _note(self, severity: Severity, error: Error) -> None:
        problem = {"severity": severity, "problem": error.message, "remedy": error.hint}
        if all(known["problem"] != error.message for known in self._problems):
            self._problems.append(problem)

    @contextmanager
    def _noting(self, severity: Severity = "error") -> Iterator[None]:
        try:
            yield
        except Error as error:
            self._note(severity, error)

    def _store(self) -> Report:
        store = self._session.store
        existing = store.root
        while not os.path.exists(existing):
            existing = os.path.dirname(existing)
        is_writable = os.path.isdir(existing) and os.access(existing, os.W_OK)
        free = shutil.disk_usage(existing).free
        elsewhere = "set EXTDEPS_HOME to another folder."
        if not is_writable:
            problem = f"{existing} cannot be written, so nothing more can be installed"
            self._note("warning", Error(problem, f"Get write access, or {elsewhere}"))
        elif free < _LITTLE_SPACE:
            problem = f"{existing} has only {free >> 20} MiB free"
            self._note("warning", Error(problem, f"Free some space, or {elsewhere}"))
        if os.statvfs(existing).f_flag & os.ST_NOEXEC:
            self._note(
                "error", Error(f"{existing} is mounted noexec", f"Remount it, or {elsewhere}")
            )
        for path in self._session.settings.paths("EXTDEPS_BASE_STORES"):
            if not store.layer_of(os.path.realpath(path)):
                problem = f"the base store {path} is missing, unreadable or mounted noexec"
                self._note("warning", Error(problem, "Correct EXTDEPS_BASE_STORES."))
        for entry, receipt in installed_entries(store, with_bases=True).items():
            if damage := why_damaged(entry, receipt):
                self._note("warning", Error(damage, "Install that library again, or remove it."))
        size = tree_size(store.root)
        return {
            "path": store.root,
            "writable": is_writable,
            "bytes": size,
            "free_bytes": free,
            "bases": [base.root for base in store.bases],
        }

    def _environment(self) -> Report | None:
        """The Python environment that `sync` would take, or else ours."""
        settings = self._session.settings
        with self._noting("warning" if self._python is None else "error"):
            environment = find_environment(settings, self._python, sys.executable)
            synced = read_record(Synced, f"{hook_folder(environment)}/{SYNC_FILE}")
            lock = read_lock_text(synced.lock) if synced and synced.lock else None
            if synced and lock and lock.text and digest_text(lock.text) != synced.lock_digest:
                problem = f"{lock.path} has changed since {environment.prefix} was synced"
                self._note("warning", Error(problem, "Run `extdeps sync`."))
            for prefix in read_prefixes(hook_folder(environment)):
                if not os.path.isdir(prefix.root):
                    problem = f"{environment.prefix} is synced with libraries that are gone"
                    self._note("warning", Error(problem, prefix.remedy))
            for lack in (lacks := find_lacks(environment, settings)):
                self._note("warning", Error(lack.problem, lack.remedy))
            return {
                "path": environment.prefix,
                "attached": list(synced.libraries) if synced else [],
                "lacking": [lack._asdict() for lack in lacks],
            }
        return None

    def _compiler(self) -> Report | None:
        toolchain = self._session.toolchain
        if error := toolchain.no_compiler_error:
            if toolchain.settings.no_compile:
                self._note("warning", error)
            elif toolchain.is_named:
                self._note("error", error)
            else:
                remedy = "The first install will fetch conda-forge's g++."
                self._note("warning", Error(error.message, remedy))
            return None
        with self._noting(), self._trial() as builder:
            version = probe(builder.toolchain, builder.folder).version
            text = "#include <optional>\nint main() { return std::optional<int>(0).value(); }\n"
            unit = Unit("a C++17 program with OpenMP", ["-fopenmp"], text=text)
            builder.link(builder.compile([unit]), "trial", ["-fopenmp"])
            return {"command": list(toolchain.cxx), "version": version}
        return None

    def _driver(self) -> Report | None:
        found = driver.driver()
        if found.version is None:
            problem = f"CUDA ops can be built but not run: {found.problem}"
            self._note(
                "warning", Error(problem, driver.NO_DRIVER_HINT.partition(" `extdeps doc")[0])
            )
            return None
        return {"cuda": "{}.{}".format(*found.version)}

    def _cuda(self) -> Report | None:
        with self._noting():
            chosen = archs.archs_to_build(self._session.settings)
            return {**machine_cuda(self._task)._asdict(), "archs": list(chosen)}
        return None

    def _nvcc(self) -> Report | None:
        candidate, version = self._winners.get(NVCC.name, (None, ""))
        receipt = read_receipt(candidate.entry) if candidate and candidate.entry else None
        if candidate and candidate.found:
            nvcc: Nvcc | None = Nvcc(candidate.found.programs[0], candidate.found.include_dirs)
        else:
            nvcc = (
                Library(candidate.entry, receipt, []).as_nvcc() if candidate and receipt else None
            )
        if not (candidate and nvcc):
            return None
        with self._noting(), self._trial(nvcc) as builder:
            builder.compile(
                [Unit("an empty kernel", text="__global__ void empty() {}\n", cuda=True)]
            )
        return {"path": nvcc.program, "version": version}

    @contextmanager
    def _trial(self, nvcc: Nvcc | None = None) -> Iterator[Builder]:
        with tempfile.TemporaryDirectory(prefix="extdeps-doctor-") as folder:
            scratch = Store(os.path.join(folder, "store"))
            try:
                toolchain = Toolchain(self._session.settings, scratch)
                yield Builder(toolchain.with_fetched(self._session.toolchain.fetched), folder, nvcc)
            except Error as error:
                # A log in the scratch folder is about to go.
                hint = (
                    "Set CXX to a g++ of version 9 or later."
                    if folder in error.hint
                    else error.hint
                )
                raise Error(error.message, hint) from None

    def _library(self, file: RecipeFile) -> Report:
        findings: list[Finding] = []
        within = file.recipe.detect.within
        task = self._task._replace(request=self._session.request([Spec(path=file.path)]))
        planned = (plan := resolve(task)).libraries[file.path]
        with self._noting():
            try:
                if planned.error:
                    raise planned.error
                findings += Chooser(task, plan).findings(planned)
            except NotFoundError:
                pass  # it is turned off, or what it comes with is not installed
        usable = [found for found in findings if isinstance(found, Candidate)]
        copies = [found for found in findings if isinstance(found, Candidate) or not found.is_empty]
        winner = usable[0] if usable else None
        if winner:
            self._winners[file.name] = winner, _version(winner, planned)
        is_stored = any(not found.found and not found.may_download for found in usable)
        return {
            "name": file.name,
            "chosen": str(winner) if winner else None,
            "reason": _why_first(winner)
            if winner
            else f"it comes with {within}"
            if within
            else "none fits",
            "copies": [
                _copy(found, found is winner, planned)
                for found in copies
                if not (is_stored and isinstance(found, Candidate) and found.may_download)
            ],
        }


def _why_first(winner: Candidate) -> str:
    if winner.is_override:
        return "an override comes before all else"
    if winner.found is None:
        return "no other copy fits" if winner.may_download else "the store comes before the system"
    if winner.found.place.origin == "python":
        return "this Python's packages come before the store"
    return "the store has none, and it is the first that fits"


def _version(candidate: Candidate, planned: PlannedLibrary) -> str:
    chosen = candidate.found or planned.variant
    return chosen.version if chosen else ""


def _copy(finding: Finding, is_chosen: bool, planned: PlannedLibrary) -> dict[str, Any]:
    if not isinstance(finding, Candidate):
        return {"place": finding.place, "usable": False, "chosen": False, "reason": finding.reason}
    receipt = read_receipt(finding.entry) if finding.entry else None
    return {
        "place": str(finding),
        "usable": True,
        "chosen": is_chosen,
        "version": _version(finding, planned),
        "origin": finding.found.place.origin if finding.found else "download",
        "smoke": Library(finding.entry, receipt, []).smoke if receipt else None,
    }

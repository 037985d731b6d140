"""extdeps verify and extdeps remove: the installed libraries that some SPECs name."""

from collections.abc import Mapping
from typing import NamedTuple

from extdeps import events
from extdeps.build.cache import read_build
from extdeps.commands.planning import catalogue_of
from extdeps.errors import RecipeError, SmokeTestError
from extdeps.installing import opening, smoke
from extdeps.installing.file_digests import changed_files
from extdeps.installing.removal import builds_by_use, entries_of, name_and_version
from extdeps.loading.library import Library
from extdeps.recipe.spec import Spec
from extdeps.recipe.variants import by_library_version
from extdeps.session import Session
from extdeps.settings import Settings
from extdeps.store.layout import Store
from extdeps.store.receipt import TREE, Receipt, SmokeState, files_entry, lease, why_damaged


class Verdict(NamedTuple):
    entry: str
    name: str
    version: str
    smoke: SmokeState | None
    problems: list[str]
    base_store: str | None = None


def verify(
    entries: Mapping[str, Receipt | None], store: Store, settings: Settings
) -> list[Verdict]:
    builds = builds_by_use(store)
    return [
        _verify(entry, receipt, builds[entry], settings)._replace(base_store=store.base_of(entry))
        for entry, receipt in entries.items()
    ]


def _verify(entry: str, receipt: Receipt | None, builds: list[str], settings: Settings) -> Verdict:
    name, version = name_and_version(entry, receipt)
    if receipt is None:
        return Verdict(entry, name, version, None, [f"the receipt in {entry} is damaged"])
    lease(entry)
    has_files = receipt.root == TREE or receipt.is_solved
    with events.task(f"Verifying {name} {version}"):
        problems = changed_files(files_entry(entry, receipt)) if has_files else []
        problems = problems or list(filter(None, [why_damaged(entry, receipt)]))
        result = None
        if not problems:  # a program that loads changed files is not run
            try:
                result = _test(Library(entry, receipt, []), settings)
            except SmokeTestError as error:
                problems.append(error.message)
        problems += [
            f"its compiled code in {folder} is damaged"
            for folder in builds
            if read_build(folder) is None
        ]
    return Verdict(entry, name, version, result, problems)


def _test(library: Library, settings: Settings) -> SmokeState:
    if library.receipt.smoke:
        return smoke.run(library, library.receipt.smoke.wants_gpu, settings)[0]
    opening.require_opens(library, settings)
    return "loaded"


def installed_as(session: Session, spec: Spec) -> dict[str, Receipt | None]:
    try:
        recipe = catalogue_of(session).find(spec).recipe
        return entries_of(session.store, recipe.name, by_library_version(recipe, spec), True)
    except RecipeError:
        # What was installed by a recipe's path is known here by its name alone.
        if entries := entries_of(session.store, spec.name, spec, True):
            return entries
        raise

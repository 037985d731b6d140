"""Load records: which entries some SPECs stood for, and the facts that decided it.

A record holds for as long as those facts are the same. It then gives what resolving would give,
without reading a recipe or searching the machine.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from extdeps import facts
from extdeps.errors import Error
from extdeps.loading.library import Library
from extdeps.loading.options import Options
from extdeps.recipe.needs import needs_first
from extdeps.recipe.spec import Spec
from extdeps.recipe.summary import RecipeSummary
from extdeps.settings import Settings
from extdeps.store.digests import digest_key, stamp_of
from extdeps.store.files import read_record, write_record
from extdeps.store.layout import Store
from extdeps.store.receipt import lease, read_receipt

_KEPT = 4  # for processes that share a store, and differ in their variables or packages
_LOADED = "platform.proc:loaded_libraries"


class Request(NamedTuple):
    """The libraries that a caller wants."""

    specs: tuple[Spec, ...]
    options: Options
    earlier: tuple[Spec, ...] = ()
    """What the same call has asked for before. The CUDA version and shared needs must fit it."""
    passed_over: Mapping[str, str] = {}
    """The entries that the caller cannot use, each with its reason."""


class Answer(NamedTuple):
    libraries: Sequence[Library | Error]
    """One for each SPEC."""
    warnings: tuple[str, ...] = ()
    is_final: bool = False
    """Whether an explicit install would have nothing to add, such as a smoke test to finish."""


class RecordedLibrary(NamedTuple):
    entry: str
    """Relative to the store, unless it lies in a base store."""
    needs: tuple[str, ...]
    recipe: RecipeSummary


class LoadRecord(NamedTuple):
    questions: Any
    """Each fact's name and arguments, with None for the Settings."""
    answers: str
    """One digest of them all."""
    libraries: tuple[RecordedLibrary, ...]
    """Each comes after what it needs."""
    roots: tuple[str, ...]
    warnings: tuple[str, ...]
    is_final: bool


def read_answer(request: Request, settings: Settings, store: Store) -> Answer | None:
    for record in read_record(tuple[LoadRecord, ...], _path(request, store)) or ():
        with suppress(Error, OSError, LookupError, TypeError, ImportError):  # it does not hold
            if answer := _open_if_it_holds(record, settings, store):
                return answer
    return None


def _open_if_it_holds(record: LoadRecord, settings: Settings, store: Store) -> Answer | None:
    with facts.watching() as watch:
        answers = [
            watch.ask(*(settings if word is None else word for word in question))
            for question in record.questions
        ]
    if digest_key(answers) != record.answers:
        # That the process has since loaded these very libraries changes nothing.
        own = {
            path for library in _libraries(record, store).values() for path in library.load_order
        }
        for at, question in enumerate(record.questions):
            if question[0] == _LOADED:
                answers[at] = [path for path in answers[at] if path not in own]
        if digest_key(answers) != record.answers:
            return None
    for library in record.libraries:
        lease(os.path.join(store.root, library.entry))
    libraries = _libraries(record, store)  # after the leases, since gc may have just taken one
    return Answer([libraries[entry] for entry in record.roots], record.warnings, record.is_final)


def _libraries(record: LoadRecord, store: Store) -> dict[str, Library]:
    """Without those whose receipt is gone."""
    libraries: dict[str, Library] = {}
    for name, needs, recipe in record.libraries:
        if receipt := read_receipt(entry := os.path.join(store.root, name)):
            libraries[name] = Library(entry, receipt, [libraries[need] for need in needs], recipe)
    return libraries


def write_answer(request: Request, answer: Answer, watch: facts.Watch, store: Store) -> None:
    """`watch` has seen all that led to the answer. A failure to write is passed over."""

    def name_of(library: Library) -> str:
        return library.entry.removeprefix(f"{store.root}/")

    roots = [library for library in answer.libraries if isinstance(library, Library)]
    if len(roots) < len(answer.libraries):
        return
    libraries = needs_first(roots, lambda library: library.needs, name_of)
    record = LoadRecord(
        [[word if type(word) is str else None for word in question] for question in watch.answers],
        digest_key(list(watch.answers.values())),
        tuple(
            RecordedLibrary(name_of(library), tuple(map(name_of, library.needs)), library.recipe)
            for library in libraries
        ),
        tuple(map(name_of, roots)),
        answer.warnings,
        answer.is_final,
    )
    with suppress(OSError, Error):
        earlier = read_record(tuple[LoadRecord, ...], path := _path(request, store)) or ()
        if record not in earlier and (store.bases or os.path.isdir(store.root)):
            os.makedirs(store.loads, exist_ok=True)
            write_record(path, [record, *earlier][:_KEPT])


def _path(request: Request, store: Store) -> str:
    """Each copy of extdeps has its own records, since it has its own rules and recipes."""
    options = request.options
    inputs = request.specs, request.earlier, options.source, options.lock
    roots = [layer.root for layer in store.library_layers]
    return os.path.join(store.loads, f"{digest_key([inputs, roots, stamp_of(__file__)])}.json")

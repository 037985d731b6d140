"""Which entries some SPECs stand for, and the load record that spares resolving them again."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from extdeps import facts
from extdeps.errors import Error
from extdeps.loading.library import Library, restore_libraries, save_libraries
from extdeps.loading.options import Options
from extdeps.loading.record import holding_record, new_record, record_path, write_record
from extdeps.recipe.spec import Spec
from extdeps.settings import Settings
from extdeps.store.files import unreadable
from extdeps.store.layout import Store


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


def read_answer(request: Request, settings: Settings, store: Store) -> Answer | None:
    if not (record := holding_record(path := _path(request, store), settings)):
        try:
            facts.size(store.loads)  # the long way would take a failing disk for an empty one
        except OSError as error:
            raise unreadable(error, path) from error
        return None
    libraries, warnings, is_final = record["result"]
    return Answer(restore_libraries(libraries), warnings, is_final)


def write_answer(request: Request, answer: Answer, watch: facts.Watch, store: Store) -> None:
    """`watch` has seen all that led to the answer."""
    roots = [library for library in answer.libraries if isinstance(library, Library)]
    if len(roots) == len(answer.libraries) and (store.bases or os.path.isdir(store.root)):
        saved, files = save_libraries(roots)
        result = saved, answer.warnings, answer.is_final
        write_record(_path(request, store), new_record(watch, result, files))


def _path(request: Request, store: Store) -> str:
    options, roots = request.options, [layer.root for layer in store.library_layers]
    inputs = request.specs, request.earlier, options.source, options.lock, roots
    return record_path(store.root, inputs)

"""Load records: a result, and the facts that decided it.

A record holds for as long as those facts are the same. It then gives what the long way would give,
without reading a recipe or searching the machine. Records are only a cache, in marshal's format,
which needs no import.
"""

from __future__ import annotations

import marshal
import os
import sys

from extdeps import facts
from extdeps.errors import Error
from extdeps.platform.leases import lease
from extdeps.settings import LOADS, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

_KEPT = 4  # for processes that share a store, and differ in their variables or packages
_LOADED = "platform.proc:loaded_libraries"
_HASH_LENGTH = 16


def record_path(store: str, key: object) -> str:
    """Each copy of extdeps has its own records, since it has its own rules and recipes."""
    name = facts.quick_hash(ascii([key, store, __file__, sys.version]).encode())
    return f"{store}/{LOADS}/{name}"


def read_records(path: str) -> list[dict[str, Any]]:
    """The latest first. There are none in a file that is missing or damaged."""
    try:
        with open(path, "rb") as file:
            expected, data = file.read(_HASH_LENGTH), file.read()
    except OSError:
        return []
    return marshal.loads(data) if facts.quick_hash(data).encode() == expected else []


def holding_record(path: str, settings: Settings) -> dict[str, Any] | None:
    """One whose facts are the same today. Its entries are leased."""
    for record in read_records(path):
        try:
            # gc may take an entry until it is leased.
            if _holds(record, settings) and all(map(lease, record["leases"])):
                return record
        except Error:  # which the long way reports
            pass
    return None


def _holds(record: dict[str, Any], settings: Settings) -> bool:
    if record["modules"] != _versions_of(record["modules"]):
        return False
    with facts.Watch() as watch:
        answers = [
            watch.answer(*[settings if word is None else word for word in question])
            for question in record["questions"]
        ]
    if _digest(answers) == record["answers"]:
        return True
    # That the process has since loaded these very libraries changes nothing.
    for at, question in enumerate(record["questions"]):
        if question[0] == _LOADED and isinstance(answers[at], list):
            answers[at] = [path for path in answers[at] if path not in record["libraries"]]
    return bool(_digest(answers) == record["answers"])


def new_record(watch: facts.Watch, result: object, libraries: Collection[str]) -> dict[str, Any]:
    """`watch` has seen all that led to the result. `libraries` are the files that it opens."""
    answers = {
        tuple(word if isinstance(word, str) else None for word in question): answer
        for question, answer in watch.answers.items()
    }
    ours = (module for name, module in sys.modules.copy().items() if name.startswith("extdeps."))
    return {
        "questions": [tuple(word and str.__str__(word) for word in asked) for asked in answers],
        "answers": _digest(list(answers.values())),
        "modules": _versions_of(sorted(module.__file__ or __file__ for module in ours)),
        "leases": list(watch.leases),
        "libraries": list(libraries),
        "result": result,
    }


def write_record(path: str, record: dict[str, Any]) -> None:
    """A failure is passed over."""
    from extdeps.store.files import write_atomically

    others = (other for other in read_records(path) if other["answers"] != record["answers"])
    data = marshal.dumps([record, *others][:_KEPT])
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write_atomically(path, facts.quick_hash(data).encode() + data)
    except OSError:
        pass


def _digest(answers: list[Any]) -> str:
    return facts.quick_hash(ascii(answers).encode())


def _versions_of(files: Collection[str]) -> dict[str, tuple[int, int]]:
    """Our own modules, told apart as Python's bytecode cache tells them."""
    try:
        return {file: ((now := os.stat(file)).st_size, int(now.st_mtime)) for file in files}
    except OSError:
        return {}

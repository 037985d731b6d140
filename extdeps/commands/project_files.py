"""Writing a project's files without losing what an editor or another command wrote meanwhile."""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from extdeps import events, records
from extdeps.errors import RecipeError
from extdeps.store.files import write_atomically

Result = TypeVar("Result")

_MOST_TRIES = 20


def update_files(
    paths: Sequence[str], work: Callable[[], tuple[Result, Mapping[str, str]]]
) -> Result:
    """Runs `work`, which reads those files of one folder, and writes the texts that it returns.

    If a file changed while it ran, nothing is written and it runs again. No lock is held over
    the work, since that may download for minutes and an editor would not wait for it.
    """
    for _ in range(_MOST_TRIES):
        with locked_folder(os.path.dirname(paths[0])):
            before = {path: _content(path) for path in paths}
        result, texts = work()
        with locked_folder(os.path.dirname(paths[0])):
            changed = [path for path in paths if _content(path) != before[path]]
            if not changed:
                _write_all(texts, before)
                return result
        events.note(f"{changed[0]} changed meanwhile, so it is read again")
    raise RecipeError(
        f"{changed[0]} keeps changing, so nothing was written",
        "Run the command again when nothing else is writing it.",
    )


@contextmanager
def locked_folder(folder: str) -> Iterator[None]:
    """The folder itself is locked, so that commands with different stores exclude each other."""
    with ExitStack() as cleanup:
        with suppress(OSError):  # some file systems have no locks
            cleanup.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _content(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except OSError:
        return None  # the work reads it too, and says why it cannot


def _write_all(texts: Mapping[str, str], before: Mapping[str, bytes | None]) -> None:
    with ExitStack() as undo:
        for path, text in texts.items():
            _write(path, text)
            if (old := before[path]) is None:
                undo.callback(os.unlink, os.path.realpath(path))
            else:
                undo.callback(_write, path, old.decode())
        undo.pop_all()


def _write(path: str, text: str) -> None:
    if len(text.encode(errors="surrogateescape")) > records.MAX_FILE_BYTES:
        raise RecipeError(
            f"{path} would be larger than the limit of {records.MAX_FILE_BYTES >> 20} MiB",
            "List fewer libraries or platforms in [tool.extdeps].",
        )
    try:
        write_atomically(os.path.realpath(path), text)  # so that a link stays one
    except OSError as error:
        raise RecipeError(
            f"cannot write {path}: {error.strerror}", "Check that you can write in its folder."
        ) from None

"""Attaching libraries to a Python environment: a copy of the hook, and a .pth file to start it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from extdeps import tasks
from extdeps.build.formats import RUN_PATH, SEARCH_PATH
from extdeps.commands.project_files import locked_folder
from extdeps.commands.python_environment import PythonEnvironment
from extdeps.errors import ExportError
from extdeps.export.folder import entries_used
from extdeps.export.hook_files import code_files, home_variables, program_files, record_file
from extdeps.loading.library import Library, with_needs
from extdeps.platform.swap import swap
from extdeps.prefix.merged import write_files
from extdeps.recipe.spec import Spec
from extdeps.session import Session
from extdeps.store.digests import digest_text
from extdeps.store.environments import SYNC_FILE, Synced, register
from extdeps.store.files import list_folder, remove_tree, write_atomically, write_record
from extdeps.store.receipt import lease

PACKAGE = "_extdeps_sync"
_START = f"""\
# Written by `extdeps sync`. `extdeps sync --remove` takes it away, with the folder of this name.
import {PACKAGE}; {PACKAGE}.attach(**%a)
"""
_REMEDY = "Run `extdeps sync`."


def hook_folder(environment: PythonEnvironment) -> str:
    return os.path.join(environment.site, PACKAGE)


def attach(
    environment: PythonEnvironment, specs: Sequence[Spec], session: Session
) -> list[Library]:
    """Installs what is missing, and replaces what was attached."""
    if environment.is_the_machines:
        raise ExportError(
            f"{environment.python} belongs to the machine, whose own programs run on it",
            "Make a virtual environment with `python3 -m venv .venv`, and sync that.",
        )
    RUN_PATH.check([session.store.root])
    SEARCH_PATH.check([folder := hook_folder(environment)])
    libraries = session.libraries(specs)
    for library in with_needs(libraries):
        lease(library.entry)  # until gc can see the environment
    files = code_files() | record_file(libraries, _REMEDY) | program_files(libraries, _REMEDY)
    shown = tuple(f"{library.name} {library.version}" for library in libraries)
    synced = Synced(environment.prefix, folder, shown, (*entries_used(libraries, session.store),))
    if lock := session.options.lock:
        synced = synced._replace(lock=lock.path, lock_digest=digest_text(lock.text or ""))
    with _changing(environment):
        write_files(new := f"{folder}.new", files)
        write_record(f"{new}/{SYNC_FILE}", synced)
        # Whoever starts that Python may not be allowed to write there.
        options = "-I", "-S", "-Xno_debug_ranges"  # the last makes the files smaller
        command = [environment.python, *options, "-m", "compileall", "-q", new]
        tasks.run(command, environ=session.settings.environ)
        os.makedirs(folder, exist_ok=True)
        swap(new, folder, f"{folder}.old")
        write_atomically(f"{folder}.pth", _START % home_variables(libraries))
        register(folder, session.store)
    return libraries


def detach(environment: PythonEnvironment) -> bool:
    """Whether anything was attached."""
    if not any(name.startswith(PACKAGE) for name in list_folder(environment.site)):
        return False
    with _changing(environment), suppress(FileNotFoundError):
        with suppress(FileNotFoundError):
            os.unlink(f"{hook_folder(environment)}.pth")
        os.rename(hook_folder(environment), f"{hook_folder(environment)}.old")
    return True


@contextmanager
def _changing(environment: PythonEnvironment) -> Iterator[None]:
    def clear() -> None:
        for suffix in ("new", "old"):
            remove_tree(f"{hook_folder(environment)}.{suffix}")

    with locked_folder(environment.site):
        clear()  # of a sync that was killed
        try:
            yield
        except OSError as error:
            raise ExportError(
                f"cannot write in {environment.site}: {error.strerror}",
                "Run it as the owner of that environment, or use `extdeps run`.",
            ) from None
        finally:
            clear()

"""Python programs in processes of their own, forked from one that has made the slow imports.

Importing takes most of the time of the command, and of the solver's child. A test of what these
import, or of how they start, uses `children.start` instead.
"""

import atexit
import multiprocessing
import multiprocessing.forkserver
import os
import runpy
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from subprocess import CompletedProcess
from unittest import mock

_context = multiprocessing.get_context("forkserver")
# None of these starts a thread, or reads a variable that a test sets.
_context.set_forkserver_preload(
    [
        *("asyncio", "rattler.package_streaming", "tomlkit", "platformdirs", __name__),
        *(f"extdeps.cli.{name}" for name in ("app", "exports", "install", "libraries", "projects")),
        *("extdeps.installing.pipeline", "extdeps.export.environment", "extdeps.commands.sync"),
    ]
)


@contextmanager
def serving():
    """It starts before any test has set a variable, and its children's time counts as ours."""
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        multiprocessing.forkserver.ensure_running()
    yield
    multiprocessing.forkserver._forkserver._stop()


def run_forked(arguments, environ, cwd=None, timeout=None):
    """`arguments` are those of `python`: -m and a module, or a program's path; and then its own."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        place = os.path.abspath(cwd or ".")
        child = _context.Process(target=_run, args=(arguments, environ, place, outputs))
        child.start()
        child.join(timeout)
        child.kill()
        child.join()
        texts = (path.read_text("utf-8") for path in outputs)
        return CompletedProcess(arguments, child.exitcode, *texts)


def _run(arguments, environ, cwd, outputs):
    for descriptor, path in enumerate(outputs, 1):
        with open(path, "ab") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    tempfile.tempdir = None
    sys.argv = arguments[1:] if arguments[0] == "-m" else arguments
    try:
        (runpy.run_module if arguments[0] == "-m" else runpy.run_path)(
            sys.argv[0], None, "__main__"
        )
    finally:
        atexit._run_exitfuncs()

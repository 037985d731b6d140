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
from types import SimpleNamespace
from unittest import mock

from extdeps import tasks
from extdeps.fetch import conda, wheels

_server = multiprocessing.forkserver._forkserver
_WAY_TO_SERVER = "_forkserver_address", "_forkserver_authkey"
_context = multiprocessing.get_context("forkserver")
# None of these starts a thread, or reads a variable that a test sets.
_context.set_forkserver_preload(
    [
        *("asyncio", "rattler.package_streaming", "tomlkit", "platformdirs", __name__),
        *("pip._internal.cli.main", "pip._internal.commands.install"),
        *("pip._internal.resolution.resolvelib.resolver", "pip._internal.commands.download"),
        "support.preloaded",
    ]
)


@contextmanager
def serving():
    """It starts before any test has set a variable, and its children's time counts as ours."""
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        multiprocessing.forkserver.ensure_running()
    yield
    _server._stop()


def run_forked(arguments, environ, cwd=None, timeout=None):
    """`arguments` are those of `python`: -c and code, -m and a module, or a path; and so on."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        place = os.path.abspath(cwd or ".")
        server = {name: getattr(_server, name, None) for name in _WAY_TO_SERVER}
        child = _context.Process(target=_run, args=(arguments, environ, place, outputs, server))
        child.start()
        child.join(timeout)
        child.kill()
        child.join()
        texts = (path.read_text("utf-8") for path in outputs)
        return CompletedProcess(arguments, child.exitcode, *texts)


def _run_solver(command, environ, timeout=None, **unused):
    ended = run_forked(command[2:], environ, timeout=timeout)
    return tasks.ProcessResult(ended.returncode, ended.stdout + ended.stderr, False)


def fork_solvers(set_attribute):
    """The same rattler and pip give the answers, each in a process of its own."""
    for module in (conda, wheels):
        set_attribute(module, "tasks", SimpleNamespace(run=_run_solver))


def _run(arguments, environ, cwd, outputs, server):
    # Its solvers come from the same server, which multiprocessing would start anew.
    vars(_server).update(server, ensure_running=lambda: None)
    fork_solvers(setattr)
    for descriptor, path in enumerate(outputs, 1):
        with open(path, "ab") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    tempfile.tempdir = None
    option, *rest = arguments
    try:
        if option == "-c":
            sys.argv = [option, *rest[1:]]
            exec(rest[0], {"__name__": "__main__"})
        elif option == "-m":
            sys.argv = rest
            runpy.run_module(rest[0], run_name="__main__")
        else:
            sys.argv = arguments
            runpy.run_path(option, run_name="__main__")
    finally:
        atexit._run_exitfuncs()

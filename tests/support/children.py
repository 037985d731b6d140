"""Running the command, or Python code, in another process.

Each function takes `env` (changes to this process's variables; None unsets one), `cwd`, `umask`,
and `unprivileged`, under which file modes bind the child even when the tests run as root.
"""

import ctypes
import os
import pty
import re
import subprocess
import sys
import sysconfig
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import extdeps
from support.fork_server import run_forked

COMMAND = (sys.executable, "-m", "extdeps")
DEBIAN_PYTHON = "/usr/bin/python3"
"""Unlike most, it holds the interpreter itself, and is linked with zlib and expat."""

_FIRST_ENVIRON = dict(os.environ)
_PATIENCE_SECONDS = 600
_PR_CAPBSET_DROP = 24
_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH = 1, 2


def _environ(env):
    environ = {**os.environ, **dict(env)}
    folders = [environ.get("PYTHONPATH"), Path(extdeps.__file__).parents[1]]
    environ["PYTHONPATH"] = os.pathsep.join(str(folder) for folder in folders if folder)
    return {name: str(value) for name, value in environ.items() if value is not None}


def start(command, env=(), unprivileged=False, **options):
    """A Popen whose standard output and error are text pipes, unless `options` say otherwise."""
    return subprocess.Popen(
        [str(word) for word in command],
        env=_environ(env),
        preexec_fn=_obey_file_modes if unprivileged and os.geteuid() == 0 else None,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options},
    )


def finish(child):
    """Waits for a child, and returns its CompletedProcess."""
    with child:
        try:
            output, errors = child.communicate(timeout=_PATIENCE_SECONDS)
        finally:
            child.kill()
    return subprocess.CompletedProcess(child.args, child.returncode, output, errors)


def _run(arguments, options):
    """From the fork server, unless that could make a difference."""
    changes = dict(options.get("env", {}))
    changed = {name for name, _ in os.environ.items() ^ _FIRST_ENVIRON.items()} | {*changes}
    # The loader and Python itself read their variables when a process starts.
    is_plain = not any(re.match("LD_|PYTHON|LC_|LANG", name) for name in changed)
    if is_plain and options.keys() <= {"env", "cwd"}:
        words = list(map(str, arguments))
        return run_forked(words, _environ(changes), options.get("cwd"), _PATIENCE_SECONDS)
    return finish(start([sys.executable, *arguments], **options))


def run_cli(*arguments, **options):
    return _run(["-m", "extdeps", *arguments], options)


def run_python(code, *arguments, python=sys.executable, warm=False, **options):
    """What `code` prints, stripped. It must succeed, and has `sys` and `extdeps` imported.

    A `warm` process is quicker, and has imported much more, such as ssl and zlib.
    """
    words = ["-c", f"import sys, extdeps\n{textwrap.dedent(code)}", *arguments]
    if python != sys.executable:
        options["env"] = {"PYTHONPATH": sysconfig.get_path("purelib"), **options.get("env", {})}
    result = _run(words, options) if warm else finish(start([python, *words], **options))
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def run_on_terminal(*arguments, env=(), **options):
    """Like `run_cli`, with standard error on a terminal."""
    ours, theirs = pty.openpty()
    plain = dict.fromkeys(("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"))
    env = {**plain, "TERM": "xterm-256color", "COLUMNS": "120", **dict(env)}
    child = start([*COMMAND, *arguments], env, stderr=theirs, **options)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # its end reads as EIO
        while data := terminal.read(1 << 16):
            shown += data
    result = finish(child)
    result.stderr = shown.decode()
    return result


@contextmanager
def read_only(folder):
    """Takes write access from a tree. Only an `unprivileged` child is sure to be bound by it."""
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


def _obey_file_modes():
    # Another user id might not be able to read this Python, so root gives up the privilege instead.
    for privilege in (_CAP_DAC_OVERRIDE, _CAP_DAC_READ_SEARCH):
        if ctypes.CDLL(None, use_errno=True).prctl(_PR_CAPBSET_DROP, privilege, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "cannot drop a privilege over file modes")

"""Shell scripts that stand in for the C++ compiler."""

import shlex
import shutil
from pathlib import Path

GXX = shutil.which("g++")


def script(path, body):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


class Wrapper:
    """g++ behind a script, which first runs the shell text `on_compile` if it is given -c.

    Set CXX to `str(wrapper)`. With `launcher`, it is like ccache: its first argument is g++.
    """

    def __init__(self, path, on_compile=":", launcher=False):
        self._log = Path(f"{path}.log")
        self.path = script(
            path,
            f'echo "$*" >> {shlex.quote(str(self._log))}\n'
            f'case " $* " in *" -c "*)\n{on_compile}\n;; esac\n'
            f'exec {"" if launcher else shlex.quote(GXX)} "$@"',
        )

    def __str__(self):
        return shlex.quote(str(self.path))

    @property
    def calls(self):
        return self._log.read_text(errors="replace").splitlines() if self._log.exists() else []

    @property
    def compiles(self):
        return [call for call in self.calls if " -c " in f" {call} "]

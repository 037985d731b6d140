"""Earlier releases, installed from this repository's history."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from support.children import finish, start

CHECKOUT = Path(__file__).parents[2]


@cache
def _installed(commit, base):
    folder = base / commit
    (source := folder / "source").mkdir(parents=True)
    archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, capture_output=True)
    assert archive.returncode == 0, f"{commit} is missing: run `git fetch --unshallow`"
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet"]  # with what it needed then
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    return source, folder / "site"


class Release:
    """A release, and a folder with its store. The working tree runs there, unless given `old`."""

    def __init__(self, commit, tmp_path_factory):
        self.source, site = _installed(commit, tmp_path_factory.getbasetemp())
        self.folder = tmp_path_factory.mktemp("release")
        self.settings = {"EXTDEPS_HOME": self.folder / "store"}
        self.old = {"PYTHONPATH": site}
        assert str(site) in self.run("-c", "import extdeps; print(extdeps.__file__)", **self.old)

    def attempt(self, *arguments, unprivileged=False, **settings):
        command = [sys.executable, *arguments]
        return finish(start(command, self.settings | settings, unprivileged, cwd=self.folder))

    def run(self, *arguments, **settings):
        result = self.attempt(*arguments, **settings)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def command(self, *words, **settings):
        return self.run("-m", "extdeps", *words, **settings)

    def write_project(self, *libraries):
        table = f'libraries = {list(libraries)}\nplatforms = ["{os.uname().machine}"]\n'
        (self.folder / "pyproject.toml").write_text(f"[tool.extdeps]\n{table}")

    def copy_of_store(self, folder):
        store = shutil.copytree(self.folder / "store", folder / "store", symlinks=True)
        return {"EXTDEPS_HOME": store, "EXTDEPS_OFFLINE": 1}


def libraries_in(store):
    return {path.name: path.stat().st_ino for path in store.glob("libraries-v1/*")}

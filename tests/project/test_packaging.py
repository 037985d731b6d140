"""The distribution, installed as a newcomer would, and used from outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

CHECKOUT = Path(__file__).parents[2]
FIRST_CALL = (
    "import extdeps, numpy as np; a = np.eye(3, dtype='f4'); "
    "print(extdeps.load('mkl').mkl_matmul(a, a)); print(extdeps.__file__)"
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_from_sdist(folder):
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", CHECKOUT)
    (wheel,) = (folder / "dist").glob("*-py3-none-any.whl")
    return wheel


def git_url(folder):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    repository = folder / "repository"
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in names.split("\0"):
        if (CHECKOUT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, repository / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "The working tree"]):
        run(*git, *arguments, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("make_requirement", [wheel_from_sdist, git_url])
def test_install_and_first_call(make_requirement, tmp_path):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/python", "-m", "pip", "install", "--no-compile", make_requirement(tmp_path))
    environ = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    del environ["EXTDEPS_HOME"]

    run(venv / "bin/extdeps", "install", "mkl", cwd=tmp_path, env=environ)
    output = run(venv / "bin/python", "-c", FIRST_CALL, cwd=tmp_path, env=environ)

    assert output.startswith(f"[[1. 0. 0.]\n [0. 1. 0.]\n [0. 0. 1.]]\n{venv}/")
    assert list((tmp_path / "cache/extdeps/libraries-v2").glob("mkl-*"))

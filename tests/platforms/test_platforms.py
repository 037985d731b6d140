"""The main job on each platform that extdeps claims, from a wheel and with an empty store."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from roots import entering
from setups import (
    CONDA_PLATFORM,
    MACHINE,
    conda_prefix,
    debian_root,
    glibc_root,
    install_from_debian,
    made_once,
    newest_conda_python,
    run,
)
from support.children import DEBIAN_PYTHON, run_cli

pytestmark = pytest.mark.platforms

HERE = Path(__file__).parent
GLIBC = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
PROJECT = '[tool.extdeps]\nlibraries = ["mkl", "conda:gsl", "conda:unixodbc"]\n'
# What an activated environment, or the developer, may have set.
_STEERING = re.compile(r"CONDA_|PYTHON|VIRTUAL_ENV|LD_|(CC|CXX|\w+FLAGS|TMPDIR)$")
_PATIENCE_SECONDS = 30 * 60


@pytest.fixture(scope="session")
def kept(tmp_path_factory):
    folder = Path(os.environ.get("TEST_PLATFORMS_DIR") or tmp_path_factory.mktemp("platforms"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, HERE.parents[1])
    return next(folder.glob("*.whl"))


@pytest.fixture
def main_job(wheel, tmp_path):
    """Runs it in a new virtual environment, and returns what it found the platform to be."""
    for file in (wheel, HERE / "main_job.py", HERE / "truth.h", HERE / "../support/references.py"):
        shutil.copy(file, tmp_path)

    def run_job(python, enter=(), **variables):
        environ = {name: text for name, text in os.environ.items() if not _STEERING.match(name)}
        environ |= {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "EXTDEPS_HOME": f"{tmp_path}/store"}
        options = {"env": environ | variables, "cwd": tmp_path, "timeout": _PATIENCE_SECONDS}
        inside = tmp_path / "venv/bin/python"
        for command in (
            [python, "-m", "venv", "venv"],
            [inside, "-m", "pip", "install", "-q", "--no-compile", wheel.name, "pyodbc"],
            [inside, "main_job.py"],
        ):
            assert subprocess.run([*enter, *command], **options).returncode == 0, command
        return json.loads((tmp_path / "platform.json").read_text())

    return run_job


def test_newest_conda_python_with_gcc_15(main_job, kept):
    newest = newest_conda_python()
    specs = f"python=={newest}", f"gxx_{CONDA_PLATFORM}=15"
    prefix = made_once(kept / "conda", conda_prefix, *specs)
    found = main_job(prefix / "bin/python", CXX=f"{prefix}/bin/{MACHINE}-conda-linux-gnu-g++")
    assert (found["processor"], found["glibc"]) == (MACHINE, GLIBC)
    assert (found["python"], found["python_prefix"]) == (newest, str(prefix))
    assert found["compiler"].startswith("gcc 15.") and not found["fetched_compiler"]


def test_debians_python_with_clang(main_job):
    install_from_debian("python3-venv", "clang", "libomp-dev")
    found = main_job(DEBIAN_PYTHON, CXX="clang++")
    assert (found["processor"], found["glibc"]) == (MACHINE, GLIBC)
    packaged = run("dpkg-query", "-W", "-f", "${Version}", "python3")
    assert found["python"] == packaged.partition("-")[0] and found["python_prefix"] == "/usr"
    assert found["compiler"].startswith("clang ") and not found["fetched_compiler"]


def test_glibc_2_28_from_this_machines_lock_file(main_job, kept, tmp_path):
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    locking = run_cli("lock", cwd=tmp_path)
    assert locking.returncode == 0, locking.stderr
    written = (tmp_path / "extdeps.lock").read_text()
    root = made_once(kept / "glibc", glibc_root, "2.28", "python=3.11", "libstdcxx-ng=8")
    found = main_job("/opt/conda/bin/python", entering(root, tmp_path))
    assert (found["processor"], found["glibc"]) == (MACHINE, "2.28")
    assert found["python"].startswith("3.11.")
    assert found["compiler"].startswith("gcc ") and found["fetched_compiler"]
    assert (tmp_path / "extdeps.lock").read_text() == written


@pytest.mark.parametrize("compiler", ["debians", "fetched"])
def test_aarch64(main_job, kept, tmp_path, compiler):
    qemu = ""
    if MACHINE != "aarch64":
        tools = made_once(kept / "qemu", debian_root, "amd64", "qemu-user-static")
        qemu = tools / "usr/bin/qemu-aarch64-static"
    packages = ["python3-venv", "dash", "coreutils", "libc-bin", "libstdc++6"]
    packages += ["g++"] if compiler == "debians" else []
    root = made_once(kept / f"aarch64-{compiler}", debian_root, "arm64", *packages)
    found = main_job(DEBIAN_PYTHON, entering(root, tmp_path, qemu))
    assert (found["processor"], found["glibc"]) == ("aarch64", "2.36")
    assert found["python"].startswith("3.11.") and found["python_prefix"] == "/usr"
    assert found["fetched_compiler"] == (compiler == "fetched")
    assert found["compiler"].startswith("gcc " if compiler == "fetched" else "gcc 12.")

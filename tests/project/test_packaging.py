"""The distribution, installed as a newcomer would, and used from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.bare_machine import on_a_bare_machine
from support.children import run_python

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


@pytest.fixture(scope="module")
def maintainer(tmp_path_factory):
    """The variables of whoever builds the wheels. Their store gets the fetched compiler."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return os.environ | {"EXTDEPS_HOME": str(tmp_path_factory.mktemp("maintainer")), "PATH": path}


def installed(wheel, folder, python=sys.executable):
    """The Python of a new environment, once auditwheel has agreed with the wheel's tag."""
    report = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    assert "manylinux_2_28" in wheel.name
    assert int(re.fullmatch(r"manylinux_2_(\d+)_\w+", report["overall_tag"])[1]) <= 28
    run(python, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/python", "-m", "pip", "install", "--no-compile", wheel)
    return folder / "venv/bin/python"


def test_our_own_wheel_gives_a_smoke_tested_result_without_a_compiler(maintainer, tmp_path, store):
    steps = "make", "--old-file", f"{sys.prefix}/.installed-test", "wheel", f"VENV={sys.prefix}"
    run(*steps, f"DIST={tmp_path}", cwd=CHECKOUT, env=maintainer)
    python = installed(*tmp_path.glob("*.whl"), tmp_path)
    code = f"{FIRST_CALL}; print(extdeps.load('mkl').library.smoke)"
    first = on_a_bare_machine(tmp_path / "0", python, "-I", "-c", code)
    assert first.stdout.startswith("[[1. 0. 0.]") and first.stdout.endswith("\nran\n")
    assert (
        "is ready"
        in on_a_bare_machine(tmp_path / "1", python, "-Im", "extdeps", "install", "mkl").stderr
    )
    assert not any(store.glob("libraries-v2/gxx-*")) and not (store / "builds-v1").exists()
    # With a compiler, the user's own op takes the runtime that came along.
    assert "as NumPy does" in run(python, CHECKOUT / "examples/op_with_a_library.py")
    assert [path.name.partition("-")[0] for path in store.glob("builds-v1/*")] == ["gram_ops"]


def test_the_published_example_runs_from_its_wheel_without_a_compiler(maintainer, tmp_path, store):
    git_url(tmp_path)
    example = tmp_path / "repository/examples/published"
    run(example / "build.sh", env=maintainer)
    python = installed(*example.glob("dist/*.whl"), tmp_path, "/usr/bin/python3")
    lock = run(python, "-c", "import airy; print(airy.LOCK)", cwd=tmp_path).strip()
    fetch = "fetch", "--lock", lock, "--dest", tmp_path / "mirror"
    run(python, "-m", "extdeps", *fetch, cwd=tmp_path, env=maintainer)
    offline = {"EXTDEPS_OFFLINE": 1, "EXTDEPS_MIRROR": tmp_path / "mirror"}
    result = on_a_bare_machine(tmp_path / "0", python, "-Im", "airy", env=offline)
    assert result.stdout == "[1.     0.3326 0.    ]\n" * 2 + "[255 147   0]\n"
    assert not (store / "builds-v1").exists()


def test_code_for_an_old_glibc_can_use_all_of_the_standard_library(maintainer, tmp_path, store):
    code = '''
header = "\\n".join(f"#include <{name}>" for name in "filesystem iostream sstream vector".split())
source = """std::stringstream text; text << std::filesystem::path("/a/42").filename().string();
    text >> @out(0); std::cout << std::vector<int>(@out(0)).size() << std::endl;
    throw std::filesystem::filesystem_error("thrown", std::error_code());"""
try:
    extdeps.code([1], "int32", [], cpu_header=header, cpu_src=source)
except extdeps.OpError as error:
    print("thrown" in error.message)'''
    record, built = tmp_path / "kernels.json", tmp_path / "built"
    assert run_python(code, env=maintainer | {"EXTDEPS_RECORD": record}) == "42\nTrue"
    build = "build", record, "--dest", built, "--glibc", "2.28"
    run(sys.executable, "-m", "extdeps", *build, env=maintainer, cwd=tmp_path)
    versions = run("readelf", "--version-info", *built.rglob("*.code"))
    for family, newest in {"GLIBC_2": 28, r"GLIBCXX_3\.4": 24, r"CXXABI_1\.3": 11}.items():
        assert max(map(int, re.findall(rf"{family}\.(\d+)", versions))) <= newest
    assert run_python(code, env={"EXTDEPS_BASE_STORES": built, "PATH": "/nowhere"}) == "42\nTrue"
    assert not (store / "builds-v1").exists()

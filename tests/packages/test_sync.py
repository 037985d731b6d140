"""What `sync` leaves in an environment, and how that fares afterwards."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.archives import File
from support.channel import package_files
from support.children import read_only, run_cli, run_python
from support.environments import Environment, extension, library
from support.libraries import header_text, source_text, write_tree

ASK = "import ctypes; print(ctypes.CDLL('libdemo.so.1').demo_answer())"
NO_ENVIRONMENT = {"VIRTUAL_ENV": None, "UV_PROJECT_ENVIRONMENT": None}


@pytest.fixture
def environment(channel, tmp_path):
    channel.add("demo", files=package_files("demo") | {"bin/demo": File(b"#!/bin/sh\n", 0o755)})
    return Environment(tmp_path / "it's a $venv é")


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_it_is_small_and_is_removed_cleanly(environment):
    environment.install("other", {"other.py": ""})
    before = files_in(environment.folder)
    environment.sync("conda:demo")
    assert environment.run(ASK, "-I") == "42"
    after = files_in(environment.folder)
    assert before.items() <= after.items()
    assert sum(len(data or "") for path, data in after.items() if path not in before) < 100_000
    assert "Removed" in environment.sync("--remove").stderr
    assert files_in(environment.folder) == before
    assert "Nothing was attached" in environment.sync("--remove").stderr


def test_it_replaces_what_it_attached_unless_it_fails(environment, channel):
    channel.add("other")
    environment.sync("conda:demo")
    assert run_cli("sync", "--python", environment.python, "conda:absent").returncode == 1
    assert environment.run(ASK) == "42"
    environment.sync("conda:other")
    assert "cannot open shared object file" in environment.start(ASK).stderr


def test_a_project_is_synced_with_its_own_environment_or_the_active_one(environment, channel):
    own = Environment(Path(".venv").absolute())
    assert run_cli("add", "conda:demo", "--platform", "x86_64").returncode == 0
    channel.add("demo", "2.0", files=package_files("demo", 2))
    os.mkdir("src")
    assert run_cli("sync", cwd="src", env=NO_ENVIRONMENT).returncode == 0
    assert (own.run(ASK), environment.start(ASK).returncode) == ("42", 1)
    assert run_cli("sync", env={"VIRTUAL_ENV": environment.folder}).returncode == 0
    assert environment.run(ASK) == run_python(f"extdeps.expose(offline=True); {ASK}") == "42"


def test_it_survives_uv_and_serves_uv_run(environment):
    Path("pyproject.toml").write_text(
        '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.9"\n'
    )
    uv = [sys.executable, "-m", "uv", "--offline", "--no-cache"]
    variables = os.environ | {
        "UV_PROJECT_ENVIRONMENT": str(environment.folder),
        "UV_PYTHON": sys.executable,
    }
    environment.install("extraneous", {"extraneous.py": ""})
    environment.sync("conda:demo")
    subprocess.run([*uv, "sync"], env=variables, check=True)
    assert not (environment.site / "extraneous.py").exists()
    assert subprocess.check_output([*uv, "run", "python", "-c", ASK], env=variables) == b"42\n"


def test_without_the_store_python_starts_and_the_error_says_what_to_do(environment, store):
    files = library("libdemo.so.1", source_text())
    native = extension("demo_answer()", header_text(), needs=[files])
    environment.install("user", {"user/native.abi3.so": native})
    environment.sync("conda:demo")
    write_tree(environment.machine, files)  # which must not stand in unnoticed
    shutil.rmtree(store)
    assert (
        environment.run("import ssl, ctypes.util; print(ctypes.CDLL('libm.so.6').abs(-1))") == "1"
    )
    finding, running = (
        "import ctypes.util as u; u.find_library('demo')",
        "import os; os.system('demo')",
    )
    for code in (ASK, "import user.native", finding, running):
        assert environment.start(code).stderr.endswith("is gone. Run `extdeps sync`.\n")
    doctor = run_cli("doctor", "--python", environment.folder, env={"EXTDEPS_NO_COMPILE": 1}).stdout
    assert "is synced with libraries that are gone\n  Run `extdeps sync`." in doctor
    environment.sync("conda:demo")
    assert environment.run("import user.native as n; print(n.answer())") == "42"


@pytest.mark.parametrize("is_linked", [True, False])
@pytest.mark.parametrize("end", ["deleted", "removed", "replaced"])
def test_gc_keeps_what_an_environment_uses_while_it_does(
    environment, channel, store, end, is_linked
):
    def kept():
        assert run_cli("gc", "--max-size", "0").returncode == 0
        return any(store.glob("libraries-v2/*demo*"))

    environment.sync("conda:demo")
    [record] = store.glob("environments-v1/*")
    if not is_linked:  # as on another file system
        shutil.copy(record, "copy")
        shutil.move("copy", record)
    assert kept() and environment.run(ASK) == "42"
    if end == "deleted":
        moved = environment.folder.rename(environment.folder.with_name("moved"))
        assert kept() == is_linked
        shutil.rmtree(moved)
    else:
        channel.add("other")
        environment.sync("--remove" if end == "removed" else "conda:other")
    assert not kept() and not record.exists()


def test_remove_names_an_environment_that_it_breaks(environment):
    environment.sync("conda:demo")
    assert f"{environment.folder} is synced with it" in run_cli("remove", "conda:demo").stderr


def test_a_running_python_outlives_the_removal(environment):
    environment.sync("conda:demo")
    code = f"import shutil; shutil.rmtree({str(environment.site)!r}); import ctypes"
    assert environment.run(f"{code}; print(ctypes.CDLL('libm.so.6').abs(-1))") == "1"


@pytest.mark.parametrize(
    ("python", "problem"),
    [
        ("absent", "is not a Python environment"),
        ("", "is not a Python environment"),
        ("/usr", "belongs to the machine|is not a Python environment"),
        ("/bin/true", "does not run as Python 3"),
        ("/usr/bin/python3", "belongs to the machine"),
    ],
)
def test_what_is_no_environment_of_the_users_is_refused(python, problem, store):
    result = run_cli("sync", "--python", python, "conda:demo")
    assert result.returncode == 1 and any(text in result.stderr for text in problem.split("|"))
    assert not store.exists()


def test_a_read_only_environment_is_refused(environment):
    with read_only(environment.folder):
        result = run_cli("sync", "--python", environment.folder, "conda:demo", unprivileged=True)
    assert "cannot write in" in result.stderr and not any(environment.site.iterdir())


def lacking(environment):
    variables = environment.variables | {"EXTDEPS_NO_COMPILE": 1}  # which spares its trial compiles
    result = run_cli("doctor", "--json", "--python", environment.folder, env=variables)
    lacks = json.loads(result.stdout)["environment"]["lacking"]
    return {lack["package"]: (lack["missing"], lack["specs"]) for lack in lacks}


@pytest.fixture
def needy(environment, channel):
    """With a package of the table's, one that needs a SONAME of the table's, and an unknown one."""
    for package, soname in (("zbar", "libzbar.so.0"), ("unixodbc", "libodbc.so.2")):
        channel.add(package, files=library(soname, source_text()))
    for name, soname in (("Odd.DB", "libodbc.so.2"), ("rare", "librare.so.3")):
        native = extension("1", "", needs=[library(soname, source_text())])
        environment.install(name, {f"{name.lower()[:3]}/native.abi3.so": native})
    environment.install("pyzbar", {"pyzbar.py": "raise SystemExit('it was imported')"})
    return environment


def test_doctor_names_what_packages_lack(needy):
    assert lacking(needy) == {
        "odd-db": (["libodbc.so.2"], ["conda:unixodbc"]),
        "pyzbar": (["libzbar.so.0"], ["conda:zbar"]),
        "rare": (["librare.so.3"], []),
    }
    write_tree(needy.machine, library("librare.so.3", source_text()))
    needy.sync("conda:zbar")
    assert [*lacking(needy)] == ["odd-db"]


def test_add_missing_adds_them_and_keeps_the_users_own_choice(needy):
    assert run_cli("add", "conda:zbar==1.0", "--platform", "x86_64").returncode == 0
    result = run_cli("add", "--missing", "--python", needy.folder)
    assert "rare 1.0 lacks librare.so.3. No SPEC is known" in result.stderr
    assert '["conda:zbar==1.0", "conda:unixodbc"]' in Path("pyproject.toml").read_text()
    needy.sync()
    assert [*lacking(needy)] == ["rare"]
    assert needy.run("import odd.native as n; print(n.answer())") == "1"
    assert run_cli("remove", "--project", "conda:zbar").returncode == 0
    doctor = run_cli("doctor", "--python", needy.folder, env={"EXTDEPS_NO_COMPILE": 1})
    assert "extdeps.lock has changed since" in doctor.stdout

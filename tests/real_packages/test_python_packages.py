"""Each row of recipes/python-packages.toml: it fails without extdeps, and works with it."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import slim_machine
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from steps import conda_prefix, locked, output_of
from support.children import COMMAND, finish, start, wait_until

from extdeps.recipe.python_packages import python_packages

SCRIPTS = Path(__file__).parent / "python_packages"
TABLE = python_packages()


@dataclass(frozen=True)
class Case:
    name: str
    """Its row in the table."""
    install: list[str]
    """From pip's index."""
    failure: str = ""
    """Some of what it says without extdeps. A package that lacks nothing has none."""
    script: str = ""
    """Its file is use_SCRIPT.py, if that is not named after the case."""
    add: list[str] = field(default_factory=list)
    """What only the user can choose: a database's driver, a font, or a graphics driver."""
    server: str = ""
    """The fixture that starts it."""
    ci: bool = False

    @property
    def module(self):
        return "use_" + (self.script or self.name).replace("-", "_")


CASES = {
    name: Case(name, **keys)
    for name, keys in tomllib.loads((SCRIPTS / "cases.toml").read_text()).items()
}


def cases(*, failing):
    return [
        pytest.param(case, id=case.name, marks=[pytest.mark.ci_sample] * case.ci)
        for case in CASES.values()
        if bool(case.failure) == failing
    ]


def test_every_row_has_a_case():
    assert CASES.keys() == TABLE.packages.keys()
    assert {case.module for case in CASES.values()} == {p.stem for p in SCRIPTS.glob("use_*.py")}
    for name, case in CASES.items():
        assert name in [canonicalize_name(Requirement(text).name) for text in case.install]
        row = TABLE.packages[name]
        assert bool(row.specs) == bool(case.failure), name
        assert row.specs or (row.optional and not row.opens and not row.runs), name
    tried = {spec for row in TABLE.packages.values() for spec in row.specs}
    assert {*TABLE.libraries.values()} <= tried


@pytest.mark.real_packages
@pytest.mark.parametrize("case", cases(failing=True))
def test_it_fails_and_then_works(case, user, request):
    user.install(case.install)
    server = request.getfixturevalue(case.server) if case.server else {}
    versions = user.work(None).stdout.splitlines()[-1]
    before = user.work(case.module, server)
    assert before.returncode != 0
    assert case.failure in before.stderr, before.stderr

    lacks = user.lacks()
    assert {*lacks[case.name]["specs"]} == {*TABLE.packages[case.name].specs}
    user.extdeps("add", "--missing", "--platform", os.uname().machine, *case.add)
    user.extdeps("sync")
    assert user.lacks() == {}

    # The whole machine has other copies of many of the libraries, which must not get mixed in.
    for slim in (True, False):
        after = user.work(case.module, server, slim=slim)
        assert after.returncode == 0, f"{slim=}\n{after.stdout}{after.stderr}"
        assert after.stdout.splitlines()[-1] == versions


@pytest.mark.real_packages
@pytest.mark.parametrize("case", cases(failing=False))
def test_what_works_is_not_reported(case, user):
    user.install(case.install)
    result = user.work(case.module)
    assert result.returncode == 0, result.stderr
    assert user.lacks() == {}


class User:
    """Has a new project, and a virtual environment that has no extdeps."""

    def __init__(self, folder, kept, slim):
        self.folder, self.kept, self.slim = folder, kept, slim
        self.venv = folder / "venv"
        for name in ("project", "home"):
            (folder / name).mkdir()

    def install(self, requirements):
        uv = [sys.executable, "-m", "uv", "--quiet", "--cache-dir", self.kept / "uv"]
        output_of([*uv, "venv", "--python", sys.executable, self.venv])
        # It does not read pip's settings, which may lead to a smaller build of torch.
        links = [f"--find-links={link}" for link in os.environ.get("PIP_FIND_LINKS", "").split()]
        output_of([*uv, "pip", "install", "--python", self.venv, *links, *requirements])

    def extdeps(self, *arguments):
        command = [*self.slim, *COMMAND, *arguments, "--python", self.venv]
        store = {"EXTDEPS_HOME": self.kept / "store"}
        return output_of(command, env=store, cwd=self.folder / "project")

    def lacks(self):
        report = json.loads(self.extdeps("doctor", "--json"))
        return {lack["package"]: lack for lack in report["environment"]["lacking"]}

    def work(self, module, variables=(), slim=True):
        """Under plain `python`, in an empty folder, with next to no variables."""
        shutil.rmtree(folder := self.folder / "elsewhere", ignore_errors=True)
        folder.mkdir()
        usual = {"HOME": self.folder / "home", "LANG": "C.UTF-8", "PATH": slim_machine.PATH}
        plain = [
            "env",
            "-i",
            *(f"{name}={value}" for name, value in (usual | dict(variables)).items()),
        ]
        python = [self.venv / "bin/python", "-B", SCRIPTS / "work.py", *filter(None, [module])]
        # Some packages wait for ever on a program that has failed.
        command = [*self.slim * slim, *plain, "timeout", "180", *python]
        return finish(start(command, cwd=folder, stdin=subprocess.DEVNULL, errors="replace"))


@pytest.fixture
def user(tmp_path, kept, slim):
    return User(tmp_path, kept, slim)


@pytest.fixture(scope="session")
def slim(tmp_path_factory):
    programs = {program for row in TABLE.packages.values() for program in row.runs}
    return slim_machine.make(tmp_path_factory.mktemp("slim"), programs)


@pytest.fixture
def postgresql(kept, tmp_path_factory):
    prefix = kept / "postgresql"
    with locked(kept / "postgresql.lock"):
        if not (prefix / "bin/postgres").exists():
            conda_prefix(["postgresql=17"], prefix, kept)
    folder = tmp_path_factory.mktemp("pg")  # a socket's path must be short
    not_root = ["unshare", "--map-user=65534", "--map-group=65534"]
    output_of([*not_root, prefix / "bin/initdb", "--no-sync", "-U", "ada", "-E", "UTF8", folder])
    with running([*not_root, prefix / "bin/postgres", "-D", folder, "-k", folder, "-h", ""]):
        wait_until(lambda: not subprocess.call([prefix / "bin/pg_isready", "-qh", folder]))
        yield {"PGHOST": folder}


@pytest.fixture
def xvfb():
    assert shutil.which("Xvfb"), "conda-forge has no X server. Run `apt-get install xvfb`."
    with running(["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]) as server:
        yield {"DISPLAY": f":{int(server.stdout.readline())}"}


@contextmanager
def running(command):
    with start(command, stderr=None) as server:
        try:
            yield server
        finally:
            server.terminate()

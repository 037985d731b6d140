"""What a failed install leaves for the next run, and for the person who looks into it."""

import shlex
import subprocess

import pytest
from support.compilers import Wrapper, script
from support.libraries import header_text, library_files, write_tree

import extdeps
from extdeps.recipe.spec import Spec
from extdeps.session import Session


def load(name):
    """Chooses as `extdeps.load` does, but maps nothing into the tests' process."""
    return Session().need(Spec(name))


def rerun(message):
    command = shlex.split(message.rpartition("To run it again: ")[2])
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


FAILURES = {
    "smoke compile": ({"files": {**library_files(), "include/demo.h": "#error broken\n"}}, None),
    "smoke link": ({}, "#include <demo.h>\nint broken();\nint main() { return broken(); }"),
    "library": (
        {
            "files": {"include/demo.h": header_text(), "demo.cc": "#include <demo.h>\nbroken;"},
            "build": [{"library": "demo", "sources": ["demo.cc"]}],
        },
        None,
    ),
    "step": (
        {"files": {"make.sh": "echo broken; exit 1"}, "build": [{"run": ["sh", "make.sh"]}]},
        None,
    ),
}


@pytest.mark.parametrize(("variant", "smoke"), FAILURES.values(), ids=FAILURES)
def test_the_command_of_a_failed_install_can_be_run_again(
    variant, smoke, recipes, refused, tmp_path, monkeypatch
):
    store = tmp_path / "it's a store"
    monkeypatch.setenv("EXTDEPS_HOME", str(store))
    recipes.write(variants=[recipes.variant(**variant)], smoke=smoke)
    for _ in range(2):
        message = refused(extdeps.Error)
    again = rerun(message)
    assert again.returncode == 1 and "broken" in again.stdout
    assert "No such file" not in again.stdout and "staging-v1" not in message
    assert len(list(store.glob("logs-v1/*/root"))) == 1


def test_a_failing_copy_is_not_tested_at_every_load(found_copy, compiler, caplog):
    failing, good = found_copy("failing", answer=0), found_copy("good")

    def compiles_to_choose(choose):
        before = len(compiler.compiles)
        assert choose("demo").root == str(good)
        return len(compiler.compiles) - before

    assert compiles_to_choose(extdeps.install) == 2 and "Passing over" in caplog.text
    assert compiles_to_choose(load) == 0
    assert compiles_to_choose(extdeps.install) == 1
    assert compiles_to_choose(load) == 0
    write_tree(failing, library_files(answer=1))
    assert load("demo").root == str(failing)


def test_a_failing_copy_is_tested_again_if_nothing_else_serves(found_copy, tmp_path, monkeypatch):
    found_copy("copy")
    flaky = script(
        tmp_path / "g++", f'[ -e {tmp_path}/well ] && exec g++ "$@"\nexec g++ "$@" -Dint='
    )
    monkeypatch.setenv("CXX", str(flaky))
    with pytest.raises(extdeps.NotFoundError, match="failed its smoke test"):
        load("demo")
    (tmp_path / "well").touch()
    assert load("demo").smoke == "ran"


@pytest.mark.parametrize("words", ["Read-only file system", "Stale file handle"])
def test_a_compiler_that_meets_a_failing_disk_does_not_blame_the_library(
    words, recipes, refused, tmp_path, monkeypatch
):
    recipes.write()
    failing = Wrapper(tmp_path / "g++", f"echo 'cc1plus: fatal error: a.d: {words}'; exit 1")
    monkeypatch.setenv("CXX", str(failing))
    assert words in refused(extdeps.StoreError)

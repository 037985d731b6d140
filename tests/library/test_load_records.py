"""A load record gives exactly what resolving gives, and resolving changes nothing."""

import os
import sys
from pathlib import Path

import pytest
from support.children import finish, run_cli, run_python, start

import extdeps
from extdeps.loading.record import read_records

STEPS = 40


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="its channel is for x86_64 processors")
@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
def test_after_any_changes_a_record_that_holds_is_right(seed, tmp_path):
    command = [sys.executable, Path(__file__).with_name("changing_world.py"), seed, STEPS, tmp_path]
    result = finish(start(command, {"PYTHONPATH": Path(__file__).parents[1]}))
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > STEPS


@pytest.mark.parametrize("specs", [["demo"], ["demo==1.0", "other"]])
def test_a_warm_load_imports_neither_of_the_other_steps(recipes, specs):
    recipes.write()
    recipes.write("other")
    run_cli("install", *specs)
    modules = run_python("extdeps.load('demo'); extdeps.load('demo'); print(*sys.modules)").split()
    steps = {"extdeps.resolving", "extdeps.installing", "extdeps.fetch", "extdeps.recipe.schema"}
    assert not steps.intersection(modules)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"demo", b"\0\xffmo")],
    ids=["empty", "cut short", "changed"],
)
def test_a_damaged_record_is_made_again(damage, recipes, store):
    recipes.write()
    entry = extdeps.install("demo").entry
    records = list(store.glob("loads-v1/*"))
    for record in records:
        record.write_bytes(damage(record.read_bytes()))
    assert records and not any(map(read_records, records))
    assert extdeps.install("demo").entry == entry
    assert all(map(read_records, records))


@pytest.mark.usefixtures("base_store")
def test_commands_that_only_resolve_leave_the_store_as_it_is(recipes, store, cli):
    def state():
        return {path: path.stat().st_mtime_ns for path in store.rglob("*")}

    recipes.write()
    recipes.write("top", needs=["demo"])
    extdeps.install("demo")
    before = state()
    for words in (["info", "top"], ["info", "demo"], ["sbom", "top"], ["doctor"], ["list"]):
        assert cli(*words).exit_code == 0
    assert state() == before

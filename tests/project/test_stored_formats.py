"""What is named by, or read through, the shape of our own records."""

import json
from pathlib import Path
from typing import NamedTuple

from support.children import run_cli, run_python
from support.libraries import Recipes

import extdeps
from extdeps import records
from extdeps.store.digests import digest_key


def test_a_record_with_a_key_of_a_later_release_is_whole(store, tmp_path, monkeypatch):
    monkeypatch.setenv("EXTDEPS_RECIPES", str(recipes := tmp_path / "recipes"))
    Recipes(recipes).write()
    path = Path(extdeps.install("demo").entry, "receipt.json")
    receipt = json.loads(path.read_text())
    receipt["later"] = receipt["libraries"][0]["later"] = {"a": 1}
    path.write_text(json.dumps(receipt))
    assert run_cli("gc").returncode == 0
    # In a new process, since this one may hold another test's libdemo.
    load = "print(extdeps.load('demo', install=False).library.cdll.demo_answer())"
    assert run_python(load) == "42"


def test_a_new_field_renames_only_what_sets_it():
    class Before(NamedTuple):
        headers: tuple[str, ...] = ()

    class After(NamedTuple):
        headers: tuple[str, ...] = ()
        modules: tuple[str, ...] = ()

    name = digest_key(Before(("a.h",)))
    assert digest_key(records.key_of(After(("a.h",)), released=1)) == name
    assert digest_key(records.key_of(After(("a.h",), ("a",)), released=1)) != name

"""`add` and `lock` change what they were asked to, and lose nothing that others wrote."""

import os
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.children import COMMAND, finish, start

from extdeps.commands import lock as lock_command
from extdeps.commands.pyproject_editing import with_library

PYPROJECT, LOCK = Path("pyproject.toml"), Path("extdeps.lock")
LISTS = [
    '["a"]',
    "'a'",
    '"""a"""',
    '[ "a", ]',
    '[\n  "a"\n]',
    '[\n  "a"  # one ]\n]',
    '[\n  "a"\n  # two\n  ,\n]',
    '[ # three\n  "b"\n  # four\n  , "a"\n  # five\n]',
    "[\n  # none\n]",
    "[]",
]
OURS = [
    "",
    "[tool.extdeps]\nlibraries = LIST  # ours",
    "[ tool . 'extdeps' ]\n\"libraries\"=LIST",
    "[tool.extdeps]  # empty",
    "[tool.extdeps]\ncuda = [\n  12,\n]",
    "[tool]\nextdeps.libraries = LIST",
    "[tool]\nextdeps.cuda = [\n  12,\n]",
    "[tool]\nextdeps = { cuda = 12, libraries = LIST }",
    "[tool]\nextdeps = {}",
    "[tool]\nblack.quiet = true",
]
AT_THE_TOP = [
    "tool.extdeps.libraries = LIST",
    "tool.extdeps.cuda = [\n  12,\n]",
    "tool.extdeps = { cuda = 12 }",
    "project.version = '1'\ntool.black.quiet = true",
]
ALONE = [
    "tool = { extdeps = { libraries = LIST } }",
    "tool = { extdeps.cuda = 12 }",
    "tool = { black = {} }",
    "tool = {}",
]
OTHERS = [
    "[tool.ruff]\nlimit = nan",
    '[metadata]\nnote = """\n[tool.extdeps]\nlibraries = ["a"]\n"""',
    "[tool.mypy]\n# libraries = [\nlibraries = ['a']",
    "[[tool.mypy.overrides]]\nmodule = 'x'",
    "[build-system]\nrequires = ['extdeps @ file:///x.whl']",
]


@st.composite
def documents(draw):
    ours = draw(st.sampled_from(OURS + AT_THE_TOP + ALONE))
    others = [] if ours in ALONE else draw(st.permutations(OTHERS))[: draw(st.integers(0, 5))]
    others.insert(draw(st.integers(0, len(others))) if ours in OURS else 0, ours)
    text = "\n".join(others).replace("LIST", draw(st.sampled_from(LISTS)))
    text += draw(st.sampled_from(["", "\n"]))
    return draw(st.sampled_from(["", "\ufeff"])) + text.replace("\n", draw(NEWLINES))


NEWLINES = st.sampled_from(["\n", "\r\n"])


@settings(max_examples=1000)
@given(documents(), st.booleans())
def test_any_shape_of_file_gets_the_spec_and_keeps_the_rest(text, is_replaced):
    meant = tomllib.loads(text.removeprefix("\ufeff"), parse_float=str)
    table = meant.setdefault("tool", {}).setdefault("extdeps", {})
    kept = list(table.get("libraries", []))  # the one string is "a"
    kept = kept[:-1] if is_replaced else kept
    table["libraries"] = [*kept, "new"]

    edited = with_library(text, "pyproject.toml", len(kept), "new")

    assert tomllib.loads(edited.removeprefix("\ufeff"), parse_float=str) == meant
    assert edited.count("#") == text.count("#")
    if not is_replaced:
        remaining = iter(edited)
        assert all(character in remaining for character in text), "something was taken out"
    if "\r\n" in text:
        assert edited.count("\n") == edited.count("\r\n")


def listed():
    return tomllib.loads(PYPROJECT.read_text())["tool"]["extdeps"]["libraries"]


def pinned():
    return {pin["name"] for pin in tomllib.loads(LOCK.read_text())["library"]}


def test_links_and_modes_stay(recipes, run, tmp_path):
    recipes.write()
    recipes.write("other")
    text = "[tool.ruff]\na = 1\n\n[project]\nname = 'p'\n\n[tool.mypy]\nb = 2\n"
    (real := tmp_path / "real.toml").write_text(text)
    real.chmod(0o640)
    PYPROJECT.symlink_to(real)
    run("add", "demo")
    LOCK.symlink_to(LOCK.rename(tmp_path / "real.lock"))
    run("add", "other")
    assert real.read_text() == text + '\n[tool.extdeps]\nlibraries = ["demo", "other"]\n'
    assert PYPROJECT.is_symlink() and LOCK.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert pinned() == {"demo", "other"}


def test_a_list_that_cannot_be_found_is_refused(recipes, run):
    recipes.write()
    PYPROJECT.write_text(text := '[tool.extdeps]\n"\\u006cibraries" = []\n')
    assert "yourself" in run("add", "demo", status=1).stderr
    assert PYPROJECT.read_text() == text and not LOCK.exists()


@pytest.fixture
def meanwhile(monkeypatch):
    """Does each of `actions` after the command has read the files, one in each of its tries."""

    def arrange(*actions):
        pending, plan = list(actions), lock_command.plan_project

        def interrupted(*arguments):
            if pending:
                pending.pop(0)()
            return plan(*arguments)

        monkeypatch.setattr(lock_command, "plan_project", interrupted)

    return arrange


@pytest.mark.parametrize("command", [["add", "demo"], ["lock"]])
def test_a_file_saved_meanwhile_is_kept(command, recipes, ask_for, run, meanwhile):
    recipes.write()
    recipes.write("other")
    ask_for("demo")
    saved = '# Saved.\n[tool.extdeps]\nlibraries = ["demo", "other"]\n'
    meanwhile(lambda: PYPROJECT.write_text(saved))
    run(*command)
    assert PYPROJECT.read_text() == saved and pinned() == {"demo", "other"}

    meanwhile(lambda: LOCK.write_text("<<<<<<< HEAD\n"))
    assert "merge conflict" in run(*command, status=1).stderr
    assert LOCK.read_text() == "<<<<<<< HEAD\n"


def test_a_file_that_keeps_changing_is_left_alone(ask_for, run, meanwhile):
    ask_for("tbb")
    meanwhile(*[lambda: PYPROJECT.write_text(PYPROJECT.read_text() + "# more\n")] * 100)
    assert "keeps changing" in run("lock", status=1).stderr
    assert os.listdir() == ["pyproject.toml"]


def test_adds_at_once_all_count(recipes, run, tmp_path):
    names = ["one", "two", "three"]
    for name in names:
        recipes.write(name)
    children = [start([*COMMAND, "add", name], {"EXTDEPS_HOME": tmp_path / name}) for name in names]
    assert [finish(child).returncode for child in children] == [0, 0, 0]
    assert sorted(listed()) == sorted(names) and pinned() == set(names)
    run("lock", "--check")

"""`add`, `remove` and `lock` change what they were asked to, and lose nothing that others wrote."""

import json
import os
import shutil
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.children import COMMAND, finish, start

from extdeps.commands import lock as lock_command
from extdeps.commands.pyproject_editing import listed as listed_in
from extdeps.commands.pyproject_editing import with_item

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

    edited = with_item(text, "pyproject.toml", "libraries", len(kept), "new")

    assert tomllib.loads(edited.removeprefix("\ufeff"), parse_float=str) == meant
    assert edited.count("#") == text.count("#")
    if not is_replaced:
        remaining = iter(edited)
        assert all(character in remaining for character in text), "something was taken out"
    if "\r\n" in text:
        assert edited.count("\n") == edited.count("\r\n")


@settings(max_examples=500)
@given(documents(), st.integers(0, 2))
def test_any_shape_of_file_loses_only_the_spec(text, index):
    for item in ("it's", 'a "#", b\\'):
        text = with_item(
            text, "pyproject.toml", "libraries", len(listed_in(text, "", "libraries")), item
        )
    meant = tomllib.loads(text.removeprefix("\ufeff"), parse_float=str)
    libraries = meant["tool"]["extdeps"]["libraries"]
    gone = libraries.pop(index := index % len(libraries))

    edited = with_item(text, "pyproject.toml", "libraries", index, None)

    assert tomllib.loads(edited.removeprefix("\ufeff"), parse_float=str) == meant
    assert edited.count("#") == text.count("#") - gone.count("#")
    remaining = iter(text)
    assert all(character in remaining for character in edited), "something was put in"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('["x"]', "[]"),
        ('"x"', "[]"),
        ('["x", "a"]', '["a"]'),
        ('[ "a", "x" ]', '[ "a" ]'),
        ("['a', 'x', 'b']", "['a', 'b']"),
        ('[\n  "a",\n  "x",\n]', '[\n  "a",\n]'),
        ('[\r\n  "x",\r\n  "a"\r\n]', '[\r\n  "a"\r\n]'),
        ('[\n  "a", "x",\n]', '[\n  "a",\n]'),
        ('[\n  "a",  # "x",\n  "x"\n]', '[\n  "a",  # "x",\n]'),
        ('[\n  "x",  # why\n  "a",\n]', '[\n  # why\n  "a",\n]'),
    ],
)
def test_a_list_keeps_its_layout_when_a_spec_goes(before, after):
    text = "[tool.extdeps]\nlibraries = {}  # ours\n".format
    index = listed_in(text(before), "", "libraries").index("x")
    assert with_item(text(before), "", "libraries", index, None) == text(after)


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


def test_remove_from_the_project_undoes_add_and_moves_no_pin(recipes, lock, run):
    recipes.write()
    recipes.write("other")
    lock("demo")
    before = PYPROJECT.read_bytes(), LOCK.read_bytes()
    run("add", "other==1.0")
    recipes.write(variants=[recipes.variant(version="2.0"), recipes.variant()])

    [removed] = json.loads(run("remove", "--project", "other", "--json").stdout)

    assert removed == {"spec": "other==1.0", "project": str(PYPROJECT.absolute())}
    assert (PYPROJECT.read_bytes(), LOCK.read_bytes()) == before
    assert json.loads(run("info", "other", "--json").stdout)["installed"]


def test_the_last_library_can_go_though_its_recipe_is_gone(recipes, lock, run):
    folder = recipes.write()
    lock("./recipes/demo")
    shutil.rmtree(folder)
    run("remove", "--project", "./recipes/demo")
    assert listed() == [] and "demo" not in LOCK.read_text()
    run("lock", "--check")


def test_a_library_that_is_not_listed_stops_the_whole_removal(recipes, lock, run):
    assert "pyproject.toml" in run("remove", "--project", "demo", status=1).stderr
    recipes.write()
    lock("demo")
    before = PYPROJECT.read_bytes(), LOCK.read_bytes()
    said = run("remove", "--project", "demo", "dmeo", status=1).stderr
    assert "does not list dmeo" in said and "Did you mean 'demo'?" in said
    assert (PYPROJECT.read_bytes(), LOCK.read_bytes()) == before


def test_a_plain_remove_only_says_that_the_project_lists_it(recipes, run):
    recipes.write()
    recipes.write("other")
    run("add", "./recipes/demo")
    before = PYPROJECT.read_bytes(), LOCK.read_bytes()
    assert "extdeps remove --project demo" in run("remove", "demo").stderr
    assert "project" not in run("remove", "other").stderr
    assert (PYPROJECT.read_bytes(), LOCK.read_bytes()) == before

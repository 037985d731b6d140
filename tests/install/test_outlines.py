"""The short way to a stored download must give what the whole search gives, or stand aside."""

import shutil
from pathlib import Path

import pytest
from support import demo_ops
from support.children import run_cli, run_python
from support.libraries import detection, library_files, smoke_text, write_tree

import extdeps
from extdeps.api.ready import find_ready
from extdeps.api.session import Session
from extdeps.library.policy import Policy
from extdeps.recipe.spec import parse_spec


def short_way(spec="demo", with_ops=True, **policy):
    return find_ready(parse_spec(spec), Policy(**policy), with_ops)


def comparable(ready):
    ops = ready.ops and (ready.ops.project.sources, ready.ops.project.recipe, *ready.ops[1:])
    return ready.library.entry, ready.library.receipt, ready.summary, ops


def outlines(store):
    return sorted(store.glob("outlines-v1/*"))


@pytest.fixture
def demo(recipes):
    """The folder of a recipe with two versions, of which the first is installed."""
    folder = recipes.write(variants=[recipes.variant(version=one) for one in ("1.0", "2.0")])
    extdeps.install("demo")
    assert short_way()
    return folder


def test_it_gives_what_a_session_gives(recipes, store, tmp_path, monkeypatch):
    variants = [recipes.variant(version=one) for one in ("1.0", "2.0")]
    folder = recipes.write(variants=variants, files=demo_ops.FILES)
    extdeps.install("demo", ops=False)
    assert short_way(with_ops=False)
    assert short_way() is None
    assert short_way("demo==2.0", with_ops=False) is None
    extdeps.install("demo"), extdeps.install("demo==2.0")
    monkeypatch.setenv("EXTDEPS_HOME", str(shutil.copytree(store, tmp_path / "copy", True)))
    for spec in ("demo", "demo==2.0", "demo>1", folder, folder / "recipe.toml"):
        for with_ops in (True, False):
            expected = Session().install(parse_spec(spec), with_ops)
            assert comparable(short_way(spec, with_ops)) == comparable(expected)
    assert short_way("demo==3") is None
    assert run_python(demo_ops.USE) == demo_ops.PRINTED  # a kernel is compiled afterwards
    with (folder / "ops/demo_add_op.cc").open("a") as source:
        source.write("// edited\n")
    assert short_way() is None


@pytest.mark.parametrize(
    "variable",
    [
        *("EXTDEPS_DEMO_ROOT", "use_demo", "demo_include_path", "demo_lib_path", "demo_path"),
        *("EXTDEPS_RECORD", "EXTDEPS_OFFLINE", "EXTDEPS_RECIPES"),
    ],
)
def test_a_setting_that_may_change_the_answer(variable, demo, monkeypatch):
    monkeypatch.setenv(variable, "something")
    assert short_way() is None


def test_a_policy_that_may_change_the_answer(demo):
    assert short_way(source="download") and short_way(install=False, require_gpu=True)
    for policy in ({"source": "system"}, {"source": "wrong"}, {"force": True}, {"lock": object()}):
        assert short_way(**policy) is None


def append(path, text):
    path.write_text(path.read_text() + text)


CHANGES = {
    "recipe": lambda folder, entry: append(folder / "recipe.toml", "wrong = 1\n"),
    "smoke source": lambda folder, entry: append(folder / "smoke.cc", "#error\n"),
    "no smoke source": lambda folder, entry: (folder / "smoke.cc").unlink(),
    "new ops": lambda folder, entry: write_tree(folder, demo_ops.FILES),
    "cut library": lambda folder, entry: (entry / "root/lib/libdemo.so.1").write_text(""),
    "lost header": lambda folder, entry: (entry / "root/include/demo.h").unlink(),
    "damaged receipt": lambda folder, entry: append(entry / "receipt.json", "}"),
    "removed": lambda folder, entry: shutil.rmtree(entry),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_file(change, demo):
    CHANGES[change](demo, Path(short_way().library.entry))
    assert short_way() is None


def test_a_smoke_test_that_lacked_a_gpu_is_left_to_a_session(recipes):
    recipes.write(smoke=smoke_text().replace("? 0", "? 77"), gpu=True)
    assert extdeps.install("demo").smoke == "built"
    assert short_way() is None


def test_a_folder_of_that_name_with_another_recipe(recipes):
    folder = recipes.write("other").rename(recipes.folder / "demo")
    extdeps.install(folder)
    assert short_way(folder)
    assert short_way("demo") is None


def test_a_recipe_with_needs_has_no_outline(recipes, store):
    recipes.write("base")
    recipes.write(needs=["base"])
    extdeps.install("demo")
    assert short_way("base")
    assert short_way("demo") is None
    assert len(outlines(store)) == 1


def test_a_wheel_that_is_installed_later_comes_first(recipes, tmp_path, monkeypatch):
    variant = recipes.variant(pins={"package": "Demo-Lib==1.0", "root": "demo-1.0"})
    variant["archive"][0]["file"] = "demo-1.0.tar.gz"
    recipes.write(variants=[variant], detect=detection())
    monkeypatch.setenv("EXTDEPS_MIRROR", str(recipes.archives))
    assert extdeps.install("demo", offline=True).origin == "download"
    site = write_tree(tmp_path / "site", {"demo_lib-1.1.dist-info/METADATA": ""})
    write_tree(site / "demo-1.0", library_files(version="1.1"))
    assert run_python("print(extdeps.install('demo').origin)", env={"PYTHONPATH": site}) == "python"


@pytest.mark.parametrize("text", ["", "{}", '{"name": 1}'])
def test_a_damaged_outline_is_passed_over_and_an_install_mends_it(text, demo, store):
    (outline,) = outlines(store)
    sound = outline.read_text()
    outline.write_text(text)
    assert run_python("print(extdeps.load('demo').library.version)") == "1.0"
    assert outline.read_text() == text
    extdeps.install("demo")
    assert outline.read_text() == sound


def test_an_outline_cannot_lead_to_another_version(demo, store):
    extdeps.install("demo==2.0")
    specs = "demo==1.0", "demo==2.0"
    (outline,) = outlines(store)
    outline.write_text(outline.read_text().replace(*(short_way(s).library.identity for s in specs)))
    assert short_way() is None


def test_gc_keeps_an_outline_as_long_as_its_library(recipes, store):
    recipes.write()
    for command, count in ((["install", "demo"], 1), (["gc"], 1), (["gc", "--max-size=0"], 0)):
        assert run_cli(*command).returncode == 0
        assert len(outlines(store)) == count


def test_the_command_answers_alike_without_click(demo):
    code = """
        from extdeps.cli import main
        sys.stderr, sys.argv = sys.stdout, ["extdeps", "install", *sys.argv[1:]]
        try:
            main()
        except SystemExit:
            pass
        print("click" in sys.modules)
    """
    line = f"demo 1.0 is ready (download): {short_way().library.root}"
    assert run_python(code, "demo") == f"{line}\nFalse"
    assert run_python(code, "demo", "--offline") == f"{line}\nTrue"
    assert run_python(code, "demo", "demo==2.0").count(line) == 1

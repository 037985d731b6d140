"""A library that has been loaded before is checked again at every load."""

import pytest
from support.children import run_python
from support.libraries import detection, library_files, write_tree

import extdeps


def append(path, text):
    path.write_text(path.read_text() + text)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda folder: append(folder / "recipe.toml", "wrong = 1\n"), extdeps.RecipeError),
        (lambda folder: append(folder / "smoke.cc", "#error\n"), extdeps.SmokeTestError),
        (lambda folder: (folder / "smoke.cc").unlink(), extdeps.RecipeError),
        (lambda folder: write_tree(folder, {"ops/a_op.h": ""}), extdeps.CompileError),
    ],
    ids=["recipe", "smoke source", "no smoke source", "new ops"],
)
@pytest.mark.usefixtures("base_store")
def test_a_change_to_its_recipe_is_noticed(change, error, recipes):
    folder = recipes.write()
    extdeps.install("demo")
    change(folder)
    with pytest.raises(error):
        extdeps.install("demo")


def test_a_wheel_that_is_installed_later_comes_first(recipes, tmp_path, monkeypatch):
    variant = recipes.variant(pins={"package": "Demo-Lib==1.0", "root": "demo-1.0"})
    variant["archive"][0]["file"] = "demo-1.0.tar.gz"
    recipes.write(variants=[variant], detect=detection())
    monkeypatch.setenv("EXTDEPS_MIRROR", str(recipes.archives))
    assert extdeps.install("demo", offline=True).origin == "download"
    site = write_tree(tmp_path / "site", {"demo_lib-1.1.dist-info/METADATA": ""})
    write_tree(site / "demo-1.0", library_files(version="1.1"))
    assert run_python("print(extdeps.install('demo').origin)", env={"PYTHONPATH": site}) == "python"

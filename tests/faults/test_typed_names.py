"""Names and paths as people type them."""

import shutil

import pytest
from support.compilers import Wrapper
from support.libraries import library_files, write_tree

import extdeps
from extdeps.recipe.catalogue import Catalogue
from extdeps.recipe.spec import parse_spec
from extdeps.settings import Settings


@pytest.mark.parametrize(
    ("typed", "name"),
    [("cuDNN", "cudnn"), (" cuBLAS\r", "cublas"), ("CUDA_crt", "cuda-crt"), ("MKL-DNN", "mkl")],
)
def test_a_vendors_spelling(typed, name):
    assert Catalogue(Settings()).find(parse_spec(typed)).name == name


def test_every_path_setting_may_start_with_a_tilde(recipes, tmp_path, monkeypatch):
    recipes.write()
    recipes.write("found", [])
    shutil.move(recipes.archives, tmp_path / "mirror")
    write_tree(tmp_path / "copy", library_files("found"))
    compiler = Wrapper(tmp_path / "my-g++")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name, value in {
        "EXTDEPS_RECIPES": "~/nowhere: ~/recipes",
        "EXTDEPS_MIRROR": "~/mirror/",
        "EXTDEPS_FOUND_ROOT": " ~/copy ",
        "EXTDEPS_RECORD": "~/kernels.json",
        "CXX": "~/my-g++",
    }.items():
        monkeypatch.setenv(name, value)
    assert extdeps.install("demo").origin == "download"
    assert extdeps.install("found").root == str(tmp_path / "copy")
    assert len(compiler.compiles) == 2 and '"demo"' in (tmp_path / "kernels.json").read_text()

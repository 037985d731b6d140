"""Installing and loading under a lock file."""

import json
import os
import sys

import pytest
from support.archives import Symlink, digests, wheel
from support.children import run_cli, run_python
from support.libraries import detection, library_files, write_tree

import extdeps
from extdeps.commands.planning import task_of
from extdeps.loading.options import Options, read_lock_text
from extdeps.resolving.resolver import machine_cuda
from extdeps.session import Session

LOAD = """
try:
    print(extdeps.load("demo", lock=True).library.cdll.demo_answer())
except extdeps.Error as error:
    print(type(error).__name__, error)
"""


def test_a_bare_install_gives_the_pinned_builds_and_no_other(
    lock, recipes, run, tmp_path, monkeypatch
):
    old = recipes.variant()
    recipes.write("base")
    recipes.write(variants=[old], needs=["base"], detect=detection())
    lock("demo")
    newer = [recipes.variant(version="2.0"), old]
    recipes.write(variants=newer, needs=["base"], detect=detection())
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(write_tree(tmp_path / "usr", library_files())))
    [report] = json.loads(run("install", "--json").stdout)
    assert (report["version"], report["origin"]) == ("1.0", "download")
    listed = json.loads(run("list", "--json").stdout)
    assert [one["name"] for one in listed if one["installed"]] == ["base", "demo"]
    assert extdeps.install("demo").origin == "system"
    with pytest.raises(extdeps.NotFoundError, match=r"usr .*extdeps\.lock pins demo 1\.0"):
        extdeps.install("demo", source="system", lock=True)


def test_python_is_held_to_a_lock(lock, recipes, project, tmp_path, monkeypatch):
    recipes.write(variants=[recipes.variant(version=version) for version in ("2.0", "1.0")])
    path = lock("./recipes/demo==1.0")
    monkeypatch.delenv("EXTDEPS_RECIPES")
    assert run_python(LOAD, warm=True) == "42"
    monkeypatch.chdir(tmp_path)
    for where in (path, str(project), project / "pyproject.toml"):
        assert extdeps.install("demo", lock=where).version == "1.0"
    (project / "pyproject.toml").unlink()
    assert extdeps.install("demo", lock=path).version == "1.0"
    with pytest.raises(extdeps.RecipeError, match=r"pins demo 1\.0, not ==2\.0"):
        extdeps.load("demo==2.0", lock=path)
    for unpinned in ("mkl", "cub"):  # cub lies within nvcc
        with pytest.raises(extdeps.RecipeError, match=f"does not pin {unpinned}"):
            extdeps.load(unpinned, lock=path)
    text = (project / "recipes/demo/recipe.toml").read_text().replace("MIT", "Zlib")
    impostor = write_tree(tmp_path / "impostor", {"recipe.toml": text, "smoke.cc": ""})
    with pytest.raises(extdeps.RecipeError, match="not that of"):
        extdeps.load(impostor, lock=path)
    with pytest.raises(extdeps.ArgumentTypeError):
        extdeps.load("demo", lock=3)


def test_a_digest_that_only_the_lock_has_is_enforced(lock, recipes, run, store):
    variant = recipes.variant()
    sha256 = variant["archive"][0].pop("sha256")
    recipes.write(variants=[variant])
    path = lock("demo")
    text = path.read_text()
    unlocked = extdeps.install("demo")
    path.write_text(text.replace(sha256, "0" * 64))
    assert "its digest is wrong" in run("install", status=1).stderr
    path.write_text(text)
    assert "MD5 alone" not in run("install").stderr
    store.joinpath("libraries-v2", unlocked.identity).rename(store / "elsewhere")
    assert json.loads(run("info", "demo", "--json").stdout)["installed"]


def test_a_conflicting_override_or_mapped_copy_is_an_error(lock, recipes, tmp_path, monkeypatch):
    recipes.write(variants=[recipes.variant(version=version) for version in ("2.0", "1.0")])
    path = lock("demo")
    prefix = write_tree(tmp_path / "usr", library_files(version="2.0"))
    claim = f"{path} pins demo 2.0 from demo-2.0.tar.gz"
    for first, held in (
        (f"import ctypes; ctypes.CDLL('{prefix}/lib/libdemo.so')", f"{prefix}/lib/libdemo.so.1"),
        ("extdeps.load('demo==1.0')", "libraries-v2/demo-1.0-"),
    ):
        said = run_python(first + LOAD, warm=True)
        assert said.startswith("LoadError")
        assert held in said
        assert claim in said
    assert run_python("extdeps.load('demo')" + LOAD) == "42"
    root = extdeps.install("demo", lock=True).root
    monkeypatch.setenv("EXTDEPS_DEMO_ROOT", str(prefix))
    with pytest.raises(extdeps.SettingsError, match="Unset EXTDEPS_DEMO_ROOT") as caught:
        extdeps.install("demo", lock=True)
    assert str(prefix) in caught.value.message
    assert claim in caught.value.message
    monkeypatch.setenv("EXTDEPS_DEMO_ROOT", root)
    assert extdeps.install("demo", lock=True).root == root


def test_a_wheel_counts_only_at_the_pinned_version(lock, recipes, tmp_path, monkeypatch):
    files = {f"vendor/{k}": v for k, v in library_files().items() if not isinstance(v, Symlink)}
    file, data = wheel("vendor-demo", "1.0", files)
    archive = {"package": "vendor-demo==1.0", "file": file, "root": "vendor", **digests(data)}
    recipes.write(variants=[{"version": "1.0", "archive": [archive]}], detect=detection())
    lock("demo")
    monkeypatch.setenv("EXTDEPS_MIRROR", str(write_tree(tmp_path / "mirror", {file: data})))
    site = write_tree(tmp_path / "site", {**files, "vendor_demo-1.0.dist-info/RECORD": ""})
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])
    assert extdeps.install("demo", lock=True).origin == "python"
    preload = f"import ctypes; ctypes.CDLL('{site}/vendor/lib/libdemo.so.1')"
    assert run_python(preload + LOAD, env={"PYTHONPATH": site}) == "42"
    (site / "vendor_demo-1.0.dist-info").rename(site / "vendor_demo-1.0.1.dist-info")
    assert extdeps.install("demo").origin == "python"
    assert extdeps.install("demo", lock=True).origin == "download"


def test_a_library_that_can_only_be_found_is_pinned_by_version(
    lock, recipes, run, tmp_path, monkeypatch
):
    recipes.write(variants=[], detect=detection())
    prefixes = [write_tree(tmp_path / v, library_files(version=v)) for v in ("1.0", "2.0")]
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefixes[0]))
    path = lock("demo")
    text = path.read_text()
    monkeypatch.setenv("CMAKE_PREFIX_PATH", f"{prefixes[1]}:{prefixes[0]}")
    assert extdeps.install("demo", lock=True).version == "1.0"
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefixes[1]))
    assert "it is a copy of 2.0" in run("install", status=1).stderr
    monkeypatch.delenv("CMAKE_PREFIX_PATH")
    assert lock("demo").read_text() == text


def test_the_lock_decides_the_cuda_major(lock, monkeypatch):
    lock("cuda", cuda=["12"])
    assert machine_cuda(task_of(Session(Options(lock=read_lock_text(True))))).major == "12"
    monkeypatch.setenv("EXTDEPS_CUDA", "13")
    with pytest.raises(extdeps.LoadError, match=r"pins only CUDA 12.*EXTDEPS_CUDA"):
        extdeps.install("cuda", lock=True)


def test_a_platform_that_is_not_pinned_is_named(lock, run):
    here = os.uname().machine
    [other] = {"x86_64", "aarch64"} - {here}
    lock("mkl", platforms=[other])
    assert f"pins mkl for {other}, and not for {here}" in run("install", status=1).stderr


def test_a_warm_load_under_a_lock_file_resolves_nothing(recipes, lock):
    recipes.write()
    lock("demo")
    assert run_cli("install").returncode == 0
    modules = run_python("extdeps.load('demo', lock=True); print(*sys.modules)").split()
    assert not {"extdeps.resolving", "extdeps.installing", "tomllib"}.intersection(modules)

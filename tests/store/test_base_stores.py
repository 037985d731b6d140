"""Stores that are only read, under the user's own."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import demo_ops
from support.channel import PLACEHOLDER, Channel, package_files
from support.children import run_cli, run_python
from support.libraries import Recipes, shared_object
from support.server import Reply

import extdeps

INLINE = """
    import numpy
    source = "@out(0) = demo_answer() + %d;"
    print(extdeps.code([1], "int32", [], cpu_header="#include <demo.h>", cpu_src=source,
                       needs=["demo"])[0])
"""


def state_of(folder):
    """Changes with any write, also a new link or a changed mode."""
    statuses = {path: path.lstat() for path in (folder, *folder.rglob("*"))}
    return {path: (status.st_ctime_ns, status.st_nlink) for path, status in statuses.items()}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, fill):
    """A store that has the library, its op with one kernel, and one piece of inline code."""
    folder = tmp_path_factory.mktemp("cluster")
    recipes = Recipes(folder / "recipes")
    recipes.write(files=demo_ops.FILES)
    recipes.write("other")
    settings = {"EXTDEPS_HOME": folder / "base", "EXTDEPS_RECIPES": recipes.folder}
    fill(folder / "base")
    run_python(demo_ops.USE, env=settings)
    run_python(INLINE % 1, env=settings)
    return folder


@pytest.fixture
def base(cluster, tmp_path, monkeypatch):
    """A copy for each test. It can be written, so that any write would show."""
    folder = Path(shutil.copytree(cluster / "base", tmp_path / "a base", symlinks=True))
    monkeypatch.setenv("EXTDEPS_RECIPES", str(cluster / "recipes"))
    monkeypatch.setenv("EXTDEPS_BASE_STORES", f"{tmp_path}/absent::{folder}")
    return folder


def built_in(store):
    return sorted(path.name.rpartition("-")[0] for path in store.glob("builds-v1/*"))


def test_what_it_has_is_used_where_it_lies_and_the_rest_goes_into_the_users(base, store, compiler):
    before = state_of(base)
    assert run_python(demo_ops.USE, warm=True) == demo_ops.PRINTED
    assert run_python(INLINE % 1) == "43"
    assert compiler.calls == [] and not (store / "libraries-v2").exists()
    assert run_python(demo_ops.USE.replace("i4", "f8")) == "[42. 43.]"
    assert run_python(INLINE % 2, warm=True) == "44"
    assert built_in(store) == ["code", "demo_add"]
    assert extdeps.install("other").root.startswith(f"{store}/")
    for words in (["install", "demo"], ["verify"], ["run", "--with", "demo", "true"], ["gc"]):
        assert run_cli(*words).returncode == 0
    assert built_in(store) == ["code", "demo_add"]
    assert "stays, since a base store is never changed" in run_cli("remove", "demo").stderr
    assert extdeps.install("demo", force=True, ops=False).root.startswith(f"{store}/")
    assert run_cli("gc", "--max-size", "0").returncode == 0
    assert state_of(base) == before


def test_the_commands_say_where_each_thing_is(base):
    extdeps.install("other")
    listed = {row["name"]: row["copies"] for row in json.loads(run_cli("list", "--json").stdout)}
    assert [listed[name][0]["base_store"] for name in ("demo", "other")] == [str(base), None]
    info = json.loads(run_cli("info", "demo", "--json").stdout)
    assert info["base_store"] == str(base) and info["op_library"].startswith(f"{base}/")
    wide = {"COLUMNS": 300}
    for words in (["list"], ["info", "demo"], ["verify"], ["doctor"]):
        assert str(base) in (output := run_cli(*words, env=wide).stdout), words
    assert "/absent is missing" in output


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("libraries-v2/demo-*/root/lib/libdemo.so.1", "has 1 bytes"),
        ("libraries-v2/demo-*/receipt.json", "is damaged"),
        ("builds-v1/demo_add_ops-*/*/*.so", "its build is damaged"),
        ("builds-v1/bridge-*/*/manifest.json", "its build is damaged"),
    ],
)
def test_what_is_damaged_is_a_miss(base, pattern, reason):
    [path] = base.glob(pattern)
    path.write_text("{")
    before, result = state_of(base), run_cli("-v", "install", "demo")
    assert result.returncode == 0 and reason in result.stderr
    assert "Passing over the base store" in result.stderr
    assert run_python(demo_ops.USE, warm=True) == demo_ops.PRINTED
    assert state_of(base) == before


def test_what_cannot_be_read_is_a_miss(base, store):
    for path in base.glob("libraries-v2/*/receipt.json"):
        path.chmod(0)
    result = run_cli("-v", "install", "--no-ops", "demo", unprivileged=True)
    assert "it cannot be read" in result.stderr and any(store.glob("libraries-v2/demo-*"))


def change_manifests(base, pattern, change):
    for path in base.glob(f"builds-v1/{pattern}/*/manifest.json"):
        change(manifest := json.loads(path.read_text()))
        path.write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda manifest: manifest.update(versions=["GLIBC_2.99"]), "it needs GLIBC_2.99"),
        (
            lambda manifest: manifest["toolchain"]["extdeps:__init__.py"].update(
                stamp="1", sha256="0"
            ),
            "another release",
        ),
    ],
)
def test_code_that_does_not_fit_is_a_miss(base, store, change, reason):
    change_manifests(base, "demo_add_ops-*", change)
    assert reason in run_cli("-v", "install", "demo").stderr
    assert built_in(store) == ["demo_add_ops"]


def test_the_users_own_code_outlives_the_base(base, shared_base, monkeypatch):
    monkeypatch.setenv("EXTDEPS_BASE_STORES", f"{base}:{shared_base}")
    assert run_python(INLINE % 2, warm=True) == "44"
    shutil.rmtree(base)
    assert run_python(INLINE % 2, warm=True) == "44"


def test_add_base_store_is_like_the_variable(base, store, monkeypatch):
    monkeypatch.delenv("EXTDEPS_BASE_STORES")
    code = f"extdeps.add_base_store(sys.argv[1]); {demo_ops.USE}"
    assert run_python(code, base, env={"EXTDEPS_NO_COMPILE": 1}) == demo_ops.PRINTED
    with pytest.raises(extdeps.ArgumentTypeError):
        extdeps.add_base_store(None)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="its packages are for that processor")
def test_a_package_in_a_moved_base_needs_no_network_and_finds_its_data(server, tmp_path, store):
    source = f"""#include <stdio.h>
        char path[] = "{PLACEHOLDER}/share/answer";
        extern "C" int demo_answer() {{ return getc(fopen(path, "r")); }}"""
    files = {"lib/libdemo.so.1": shared_object(source, "libdemo.so.1", "-lc"), "share/answer": "*"}
    channel = Channel(server)
    path = channel.add(
        "demo", files=package_files("demo") | files, prefixed={"lib/libdemo.so.1": "binary"}
    )
    channel.add("more", depends=["demo"], version="2")
    settings = {"EXTDEPS_CONDA_CHANNEL": channel.url, "XDG_CACHE_HOME": tmp_path / "cache"}
    assert not run_cli(
        "install", "conda:demo", env=settings | {"EXTDEPS_HOME": tmp_path / "old"}
    ).returncode
    before = state_of(base := (tmp_path / "old").rename(tmp_path / "base"))
    settings["EXTDEPS_BASE_STORES"] = base
    code = "print(extdeps.load('conda:demo', offline=True).library.cdll.demo_answer())"
    assert [run_python(code, env=settings) for _ in range(2)] == ["42", "42"]
    server.serve(path, Reply(status=404))
    assert not (store / "libraries-v2").exists()
    assert run_cli("install", "conda:more", env=settings).returncode == 0
    assert state_of(base) == before

"""Writing a lock file, and telling when it is stale."""

import os
import re
import tomllib

import pytest
from support.archives import digests, pack, wheel
from support.children import read_only, run_cli

ARCH = os.uname().machine


def pins(path):
    libraries = tomllib.loads(path.read_text())["library"]
    return {(one["name"], one["platform"], one.get("cuda")): one for one in libraries}


def test_shipped_recipes_are_pinned_in_full_without_the_network(lock, store, monkeypatch):
    monkeypatch.setenv("EXTDEPS_OFFLINE", "1")
    path = lock("mkl", "cudnn", "cutt")
    pinned = pins(path)
    assert list(pinned) == sorted(pinned)
    assert pinned["mkl", "x86_64", None]["version"] == "3.2.0"
    for arch in ("x86_64", "aarch64"):
        for major in ("12", "13"):
            names = {name for name, *where in pinned if where == [arch, major]}
            assert names >= {"cudnn", "cublas", "cuda", "cccl", "cutt", "nvcc"}
    assert "archive" not in pinned["nvcc", "aarch64", "12"]
    inner = pinned["mkl", "aarch64", None]["archive"][0]
    archives = [archive for one in pinned.values() for archive in one.get("archive", ())]
    for file in (inner["inside"], *archives):
        assert (len(file["md5"]), len(file["sha256"])) == (32, 64)
    assert "://" not in path.read_text()
    assert not store.exists()


def test_nvcc_is_pinned_only_where_it_is_used(lock, recipes):
    assert "nvcc" not in {name for name, *_ in pins(lock("cublas"))}
    kernel = {"ops/twice_op.h": "", "ops/twice_op.cc": "__global__ void twice() {}"}
    recipes.write(files=kernel)
    assert {"nvcc", "cuda"} <= {name for name, *_ in pins(lock("demo"))}


def test_the_file_does_not_depend_on_order_or_spelling(lock):
    first = lock("mkl>=2,<4", "curand", cuda=["13", "12"]).read_bytes()
    assert lock("cuRAND", " onednn >=2, <4", "curand", cuda=[12, 13]).read_bytes() == first


def test_platforms_and_cuda_can_be_narrowed(lock):
    assert {key[1:] for key in pins(lock("cuda", platforms="arm64", cuda=12))} == {
        ("aarch64", "12")
    }


def test_digests_that_a_recipe_lacks_come_from_the_files(lock, recipes, server, store, monkeypatch):
    inner = pack({"demo/include/demo.h": ""})
    file, outer = wheel("carrier", "1.0", {"demo.tar.gz": inner})
    monkeypatch.setenv("EXTDEPS_MIRROR", server.url)
    server.serve(f"/{file}", outer)
    container = {"package": "carrier==1.0", "file": file, "path": "demo.tar.gz"}
    container["sha256"] = digests(outer)["sha256"]
    archive = {"md5": digests(inner)["md5"], "inside": container}
    recipes.write(variants=[{"version": "1.0", "archive": [archive]}])
    [pinned] = pins(lock("demo"))["demo", ARCH, None]["archive"]
    assert pinned.items() >= digests(inner).items()
    assert pinned["inside"].items() >= digests(outer).items()
    assert not list(store.glob("downloads-v1/*"))
    server.requests.clear()
    lock("demo", "mkl")
    assert server.requests == []


def test_no_credential_or_absolute_path_is_written(lock, recipes, project, run):
    url = "https://me:hunter2@example.org/demo.tar.gz?token=hunter3"
    recipes.write(variants=[recipes.variant(pins={"urls": [url]})])
    text = lock("recipes/demo/", str(recipes.write("other"))).read_text()
    assert "hunter" not in text
    assert str(project) not in text
    assert tomllib.loads(text)["libraries"] == ["./recipes/demo", "other"]


def test_the_nearest_project_is_locked_and_can_move(lock, recipes, project, run, monkeypatch):
    recipes.write()
    monkeypatch.delenv("EXTDEPS_RECIPES")
    monkeypatch.chdir(project / "recipes")
    assert lock("./recipes/demo").exists()
    project.rename(project.with_name("moved"))
    run("lock", "--check")


def test_a_version_must_suit_all_who_ask(lock, recipes, ask_for, run):
    recipes.write("base", [recipes.variant("base", version) for version in ("2.0", "1.0")])
    recipes.write(needs=["base<2"])
    assert pins(lock("base", "demo"))["base", ARCH, None]["version"] == "1.0"
    ask_for("base==2.0", "demo")
    assert "no version of base fits <2,==2.0" in run("lock", status=1).stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("added", "libraries: other is new"),
        ("removed", "libraries: demo is no longer listed"),
        ("narrowed", "cuda: 12 is no longer listed"),
        ("digest", "the sha256 of demo-1.0.tar.gz was"),
        ("version", "was 1.0 from demo-1.0.tar.gz, and is now 2.0"),
        ("patch", "patches"),
        ("needs", "other (aarch64, x86_64): not pinned before"),
    ],
)
def test_a_stale_lock_is_refused_and_nothing_changes(
    lock, recipes, ask_for, run, store, change, words
):
    recipes.write()
    recipes.write("other")
    path = lock("demo")
    before = path.read_bytes()
    patch = [{"file": "include/demo.h", "old": "1.0", "new": "1.1"}]
    {
        "added": lambda: ask_for("demo", "other"),
        "removed": ask_for,
        "narrowed": lambda: ask_for("demo", cuda=["13"]),
        "digest": lambda: recipes.write(variants=[recipes.variant(files={"other": ""})]),
        "version": lambda: recipes.write(variants=[recipes.variant(version="2.0")]),
        "patch": lambda: recipes.write(variants=[recipes.variant(patch=patch)]),
        "needs": lambda: recipes.write(needs=["other"]),
    }[change]()
    for command in (["install"], ["lock", "--check"], ["fetch", "--dest", "mirror"]):
        message = run(*command, status=1).stderr
        assert f"{path} is stale" in message
        assert words in message
        assert "run `extdeps lock`" in message
    assert path.read_bytes() == before
    assert not store.exists()
    assert not os.path.exists("mirror")
    assert words in run("lock").stderr
    run("lock", "--check")


def test_a_new_url_or_summary_leaves_it_fresh(lock, recipes, run):
    variant = recipes.variant()
    recipes.write(variants=[variant])
    lock("demo")
    variant["archive"][0]["urls"] = ["https://example.org/demo-1.0.tar.gz"]
    recipes.write(variants=[variant], summary="Reworded")
    assert "up to date" in run("lock", "--check").stderr


def test_it_reads_the_same_as_people_save_it(lock, run):
    path = lock("mkl")
    text = re.sub(r'"([0-9a-f]{24,})"', lambda found: f'" {found[1].upper()} "', path.read_text())
    saved = ("\ufeff" + text.replace("\n", " \r\n")).encode()
    path.write_bytes(saved)
    run("lock", "--check")
    run("lock")
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("schema = 3", "schema = 4", "Upgrade extdeps"),
        ("schema = 3", "<<<<<<< HEAD", "merge conflict"),
        ("md5 = ", "md6 = ", "Did you mean 'md5'?"),
        ('platform = "aarch64"', 'platform = "x86_64"', "pins mkl twice for x86_64"),
    ],
)
def test_a_malformed_lock_is_refused_and_left_as_it_is(lock, run, old, new, words):
    path = lock("mkl")
    text = path.read_text()
    path.write_text(text.replace(old, new))
    for command in (["install"], ["lock"], ["lock", "--upgrade"], ["add", "tbb"]):
        said = run(*command, status=1).stderr
        assert words in said and "restore it from version control" in said
        assert path.read_text() == text.replace(old, new)
    path.unlink()
    run("lock")
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[project]", "has no [tool.extdeps] table"),
        ("[tool.extdeps]\nlibrary = []", "tool.extdeps.library: unknown key"),
        ("[tool.extdeps]\nlibraries = ['mkll']", "Did you mean 'mkl'?"),
        ("[tool.extdeps]\nlibraries = ['mkl==']", "pyproject.toml: libraries:"),
        ("[tool.extdeps]\nlibraries = ['cutt==9']", "no version of cutt fits ==9"),
        ("[tool.extdeps]\nlibraries = ['mkl']\ncuda = [11]", "'11' is not one of"),
        ("[tool.extdeps]\nlibraries = ['mkl']\nplatforms = []", "platforms: is empty"),
    ],
)
def test_a_bad_project_is_named(project, run, text, words):
    (project / "pyproject.toml").write_text(text)
    assert words in run("lock", status=1).stderr
    assert os.listdir(project) == ["pyproject.toml"]


def test_what_is_missing_is_named(run, ask_for, project):
    assert "no pyproject.toml" in run("lock", status=1).stderr
    assert "Give a SPEC" in run("install", status=2).stderr
    ask_for("mkl")
    assert "there is no lock file" in run("install", status=1).stderr
    with read_only(project):
        assert "cannot write" in run_cli("lock", unprivileged=True).stderr

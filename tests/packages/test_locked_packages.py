"""Packages in a project: its lock file, `add`, upgrades and mirrors."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from support.channel import package_files
from support.children import run_python

import extdeps

X86 = {"platforms": ["x86_64"]}


def pinned_packages():
    libraries = tomllib.loads(Path("extdeps.lock").read_text())["library"]
    return {one["package"] for library in libraries for one in library["archive"]}


def test_a_lock_pins_each_package_and_installs_without_solving(
    channel, lock, run, store, monkeypatch
):
    for subdir in ("linux-64", "linux-aarch64"):
        channel.add("base", subdir=subdir, md5=None)
        channel.add("top", "2", depends=["base"], subdir=subdir)
    text = lock("conda:top").read_text()
    assert "://" not in text
    assert "127.0.0.1" not in text
    for library in tomllib.loads(text)["library"]:
        assert [one["file"] for one in library["archive"]] == ["top-2-0.conda", "base-1.0-0.conda"]
        assert all(one["md5"] and one["sha256"] and one["channel"] for one in library["archive"])
    channel.add("top", "3")
    channel.server.requests.clear()
    run("lock")
    run("lock", "--check")
    run("fetch", "--dest", "mirror")
    assert sorted(one.path.rpartition(".")[2] for one in channel.server.requests) == ["conda"] * 2
    shutil.rmtree(store)
    monkeypatch.delenv("EXTDEPS_CONDA_CHANNEL")
    assert "Set EXTDEPS_CONDA_CHANNEL" in run("install", status=1).stderr
    monkeypatch.setenv("EXTDEPS_MIRROR", "mirror")
    run("install", "--offline")
    assert extdeps.load("conda:top", lock=True, install=False).library.version == "2"


def test_a_mirror_serves_a_spec_without_a_lock_file(channel, run, monkeypatch):
    channel.add("demo")
    run("fetch", "conda:demo", "--dest", "mirror")
    monkeypatch.setenv("EXTDEPS_MIRROR", "mirror")
    assert extdeps.install("conda:demo", offline=True).smoke == "ran"


def test_only_an_upgrade_moves_a_pin(channel, lock, run):
    def publish(version):
        for name, depends in {"base": [], "one": ["base"], "two": [], "late": ["base"]}.items():
            channel.add(name, version, package_files("demo"), depends)

    publish("1")
    lock("conda:one", "conda:two", **X86)
    publish("2")
    lock("conda:one", "conda:two", "conda:late", **X86)
    assert pinned_packages() == {"base==1", "one==1", "two==1", "late==2"}
    assert "base was base-1-0.conda" in run("lock", "--upgrade", "base").stderr
    assert pinned_packages() == {"base==2", "one==1", "two==1", "late==2"}
    run("lock", "--upgrade", "conda:two")
    assert pinned_packages() == {"base==2", "one==1", "two==2", "late==2"}
    run("lock", "--upgrade")
    assert pinned_packages() == {"base==2", "one==2", "two==2", "late==2"}
    assert "pins no three" in run("lock", "--upgrade", "three", status=1).stderr


def test_a_platform_that_cannot_be_solved_is_named_with_the_setting(channel, ask_for, run):
    channel.add("demo")
    ask_for("conda:demo")
    said = run("lock", status=1).stderr
    assert "cannot solve for aarch64" in said
    assert 'platforms = ["x86_64"]' in said


PROJECT = """\
# Ours.
[project]
name = "p"  # its name

[tool.extdeps]
platforms = ["x86_64"]
libraries = [
    "conda:one==1",  # needed first
]

[tool.other]
a = 1
"""


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_add_keeps_the_file_as_it_was_written(channel, run, start, newline):
    for name, version in (("one", "1"), ("one", "2"), ("two", "1")):
        channel.add(name, version)
    channel.add("bad", files={"include/bad.h": "no C"})
    path = Path("pyproject.toml")
    path.write_text(start + PROJECT, newline=newline)
    run("add", "conda:two", "conda:one==2")
    expected = PROJECT.replace("one==1", "one==2").replace("first\n", 'first\n    "conda:two",\n')
    assert path.read_bytes() == (start + expected.replace("\n", newline)).encode()
    assert extdeps.load("conda:one", lock=True, install=False).library.version == "2"
    before = path.read_bytes(), Path("extdeps.lock").read_bytes()
    for spec in ("conda:bad", "conda:absent"):
        run("add", spec, status=1)
        assert (path.read_bytes(), Path("extdeps.lock").read_bytes()) == before


def test_a_projects_own_recipes_go_by_their_names_inside_it(recipes, run, monkeypatch, tmp_path):
    recipes.write("inner")
    recipes.write("outer", needs=["inner"])
    monkeypatch.delenv("EXTDEPS_RECIPES")
    run("add", "./recipes/inner")
    monkeypatch.chdir("recipes")
    run("add", "./outer", "inner==1")
    listed = tomllib.loads(Path("../pyproject.toml").read_text())["tool"]["extdeps"]["libraries"]
    assert listed == ["./recipes/inner==1", "./recipes/outer"]
    assert json.loads(run("info", "--json", "outer").stdout)["installed"]
    assert extdeps.load("outer").library.cdll.outer_answer() == 42
    monkeypatch.chdir(tmp_path)
    run("info", "outer", status=1)


def test_a_download_that_a_recipe_gains_leaves_a_lock_valid(recipes, lock, run):
    recipes.write(variants=[])
    lock("demo")
    recipes.write()
    run("lock", "--check")


@pytest.mark.parametrize(("first", "said"), [("conda:demo", "42"), ("demo==1.0", "LoadError True")])
def test_a_copy_deleted_from_the_store_is_in_the_way_only_if_it_was(
    channel, lock, recipes, store, first, said
):
    channel.add("demo")
    recipes.write(variants=[recipes.variant(version=version) for version in ("2.0", "1.0")])
    lock("demo")
    program = """
        import shutil
        extdeps.load(sys.argv[1]).library.cdll.demo_answer()
        shutil.rmtree(sys.argv[2])
        try: print(extdeps.load("demo", lock=True).library.cdll.demo_answer())
        except extdeps.LoadError as error: print("LoadError", "demo-1.0-" in error.message)
    """
    assert run_python(program, first, store) == said


def test_a_lock_file_cut_at_any_table_is_refused(channel, lock, run):
    channel.add("base")
    channel.add("one", depends=["base"])
    channel.add("two")
    path = lock("conda:one", "conda:two", **X86)
    text = path.read_text()
    cuts = [0, len(text) // 2, *(found.start() for found in re.finditer(r"^\[\[", text, re.M))]
    assert len(cuts) == 7
    for cut in cuts:
        path.write_text(text[:cut])
        assert "restore it from version control" in run("lock", status=1).stderr
        assert path.read_text() == text[:cut]


def test_add_names_the_flag_that_leaves_out_a_platform(channel, run):
    channel.add("demo")
    channel.add("demo2", subdir="linux-aarch64")
    said = run("add", "conda:demo", status=1).stderr
    assert "--platform x86_64" in said and "demo2" not in said
    assert "leaves out x86_64" in run("add", "conda:demo", "--platform=arm64", status=1).stderr
    assert "sparc" in run("add", "conda:demo", "--platform", "sparc", status=2).stderr
    assert not Path("pyproject.toml").exists()

    def platforms_after(*names):
        said = run("add", "conda:demo", *(f"--platform={name}" for name in names)).stderr
        run("lock", "--check")
        return tomllib.loads(Path("pyproject.toml").read_text())["tool"]["extdeps"][
            "platforms"
        ], said

    assert platforms_after("x86_64")[0] == platforms_after()[0] == ["x86_64"]
    channel.add("demo", subdir="linux-aarch64")
    assert platforms_after("aarch64", "x86_64")[0] == ["x86_64", "aarch64"]
    platforms, said = platforms_after("x86_64")
    assert platforms == ["x86_64"] and "aarch64 is no longer listed" in said


def test_removing_a_package_needs_no_network_and_moves_no_other(channel, lock, run):
    for name, depends in {
        "base": [],
        "extra": [],
        "one": ["base"],
        "two": ["base <2", "extra"],
    }.items():
        channel.add(name, "1", package_files("demo"), depends)
    channel.add("base", "2", package_files("demo"))
    lock("conda:one", "conda:two", **X86)
    assert "Did you mean 'conda:two'?" in run("remove", "--project", "two", status=1).stderr
    channel.server.requests.clear()
    run("remove", "--project", "conda:two")
    assert pinned_packages() == {"base==1", "one==1"} and not channel.server.requests
    run("install")


def test_lock_says_what_it_pinned_and_where_platforms_differ(channel, ask_for, run):
    for subdir, version in {"linux-64": "2", "linux-aarch64": "1"}.items():
        channel.add("even", "3", subdir=subdir)
        channel.add("odd", version, subdir=subdir)
    ask_for("conda:even", "conda:odd")
    said = run("lock").stderr
    assert ":\n  conda:even 3\n  conda:odd 1 for aarch64; 2 for x86_64\n" in said
    assert re.findall("warning: .*different versions of (.*): ", said) == ["conda:odd"]
    assert "warning" not in run("remove", "--project", "conda:even").stderr


def test_versions_that_follow_cuda_are_no_surprise(ask_for, run):
    ask_for("cuda")
    said = run("lock", "--offline").stderr
    assert re.search(r"  cuda 12[\d.]+ for CUDA 12; 13[\d.]+ for CUDA 13\n", said)
    assert "different versions" not in said


def test_a_check_says_that_a_changed_package_is_to_be_solved(channel, lock, ask_for, run):
    for version in ("1.0", "2.0"):
        channel.add("demo", version)
    lock("conda:demo==1.0", platforms=["x86_64"])
    ask_for("conda:demo==2.0", platforms=["x86_64"])
    assert "and is now to be solved again" in run("lock", "--check", status=1).stderr

import os
from pathlib import Path

import pytest
from export_support import ODD_NAME, recorded_uses, shell
from support.archives import File
from support.children import run_cli
from support.compilers import script
from support.libraries import detection, library_files, write_tree

WITH_PROGRAM = {"headers": ["demo.h"], "libraries": ["demo"], "programs": ["demo-tool"]}
TOOL = {"bin/demo-tool": File(b'#!/bin/sh\necho "$0" "$@"\n', 0o755)}


@pytest.fixture
def github(tmp_path, monkeypatch):
    files = {name: tmp_path / name for name in ("GITHUB_ENV", "GITHUB_PATH")}
    for name, path in files.items():
        path.write_text("EARLIER=1")
        monkeypatch.setenv(name, str(path))
    return lambda: [path.read_text().splitlines() for path in files.values()]


def test_lines_keep_what_the_lists_hold_when_they_run(recipes, store):
    path = os.environ["PATH"]
    shell("extdeps env demo > lines")
    shown = shell(
        '. ./lines; printf "%s\\n" "$PKG_CONFIG_PATH" "$CMAKE_PREFIX_PATH" "$PATH"',
        env={"PKG_CONFIG_PATH": "/old $x"},
    )
    (folder,) = store.glob("exports-v1/*")
    assert shown.splitlines() == [f"{folder}/lib/pkgconfig:/old $x", str(folder), path]
    assert recorded_uses(store) == [["demo"]]


def test_a_downloaded_program_is_on_the_path(recipes, tmp_path, work):
    variant = recipes.variant(files=library_files() | TOOL)
    recipes.write(variants=[variant], provides=WITH_PROGRAM)
    store = tmp_path / ODD_NAME
    shown = shell('eval "$(extdeps env demo)"; command -v demo-tool', env={"EXTDEPS_HOME": store})
    assert Path(shown.strip()).is_relative_to(store / "libraries-v2")
    assert not (work / "ran").exists()
    assert recorded_uses(store) == [["demo"]]


def test_a_found_program_comes_without_its_neighbours(recipes, tmp_path):
    prefix = write_tree(tmp_path / "u s'r", library_files() | TOOL)
    script(prefix / "bin/neighbour", "true")
    recipes.write(variants=[], provides=WITH_PROGRAM, detect=detection(prefixes=[str(prefix)]))
    shown = shell('eval "$(extdeps env demo)"; command -v neighbour || demo-tool "a b"')
    assert shown == f"{prefix}/bin/demo-tool a b\n"


def test_github_files_get_plain_lines_once(recipes, store, github):
    recipes.write(variants=[recipes.variant(files=library_files() | TOOL)], provides=WITH_PROGRAM)
    assert shell("extdeps env demo --github", env={"CMAKE_PREFIX_PATH": "/a 'b' $c"}) == ""
    (folder,) = store.glob("exports-v1/*")
    prefixes = f"{folder}:/a 'b' $c"
    variables, programs = github()
    lib, own_lib = folder / "lib", next(store.glob("libraries-v2/*/root/lib"))
    assert [line.partition("=")[0] for line in variables[1:3]] == ["PIP_CACHE_DIR", "UV_CACHE_DIR"]
    assert variables[-1].startswith(f"PYTHONPATH={folder}/python-hook:")
    assert [variables[0], *variables[3:-1]] == [
        "EARLIER=1",
        f"PKG_CONFIG_PATH={folder}/lib/pkgconfig",
        f"CMAKE_PREFIX_PATH={prefixes}",
        f"CPATH={folder}/include",
        f"LIBRARY_PATH={lib}",
        f"LD_RUN_PATH={own_lib}:{lib}",
        f"LDFLAGS=-L{lib} -Wl,-rpath,{own_lib}:{lib} -Wl,--allow-shlib-undefined,-rpath-link,{lib}",
    ]
    assert programs == ["EARLIER=1", str(next(store.glob("libraries-v2/*/root/bin")))]
    shell("extdeps env demo --github", env={"CMAKE_PREFIX_PATH": prefixes})
    assert github()[0].count(f"CMAKE_PREFIX_PATH={prefixes}") == 2


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"GITHUB_PATH": None}, "GITHUB_PATH names, and it is not set"),
        ({"GITHUB_PATH": "missing/file"}, "cannot append to"),
        ({"PKG_CONFIG_PATH": "/a\nOTHER=1"}, "cannot hold a line break"),
        ({"PKG_CONFIG_PATH": "/a\udcff"}, "cannot hold '\\udcff'"),
    ],
)
def test_github_files_stay_as_they_were_after_a_refusal(recipes, github, env, words):
    result = run_cli("env", "demo", "--github", env=env)
    assert result.returncode == 1 and words in result.stderr
    assert github() == [["EARLIER=1"], ["EARLIER=1"]]

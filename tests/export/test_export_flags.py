import shlex
from pathlib import Path

import pytest
from export_support import ODD_NAME, ODD_TEXT, OUTPUT, greet, recorded_uses, shell, write_upper
from support.children import read_only, run_cli
from support.libraries import library_files, write_tree

BUILD_AND_RUN = 'flags=$(extdeps flags demo); eval "g++ main.cc $flags -o main"; ./main'


def test_a_program_finds_its_own_copy_whatever_the_loader_is_told(recipes, tmp_path):
    assert shell(BUILD_AND_RUN) == OUTPUT
    decoy = write_tree(tmp_path / "decoy", library_files(answer=1))
    assert shell("./main", env={"LD_LIBRARY_PATH": decoy / "lib"}) == OUTPUT


def test_compiling_and_linking_apart_with_what_is_needed(recipes, store):
    write_upper(recipes)
    cflags, libs, both = (
        shell(f"extdeps flags upper {option}") for option in ("--cflags", "--libs", "")
    )
    assert both == f"{cflags.strip()} {libs}"
    assert all(flag.startswith("-I") for flag in shlex.split(cflags))
    assert shell(f"g++ -c main.cc {cflags}g++ main.o -o main {libs}./main") == OUTPUT
    assert recorded_uses(store) == [["demo", "upper"]]

    ours = Path(shlex.split(cflags)[-1][2:])
    assert [path.name for path in ours.rglob("*.h")] == ["op_abi.h"]


def test_no_ops_are_compiled(recipes, store):
    recipes.write(files={"ops/broken_op.h": "not C++", "ops/broken_op.cc": "not C++"})
    assert "-ldemo" in shell("extdeps flags demo --libs").split()
    assert recorded_uses(store) == [["demo"]]


def test_paths_and_recipe_text_stay_text(recipes, tmp_path, work):
    greet(recipes, ODD_TEXT)
    assert shell(BUILD_AND_RUN, env={"EXTDEPS_HOME": tmp_path / ODD_NAME}) == OUTPUT + ODD_TEXT
    assert not (work / "ran").exists()


@pytest.mark.parametrize(
    ("command", "name", "words"),
    [
        ("flags", "a:b", "a run path cannot hold a colon"),
        ("flags", "$ORIGIN", "a run path cannot hold '$ORIGIN'"),
        ("flags", "a\nb", "a line of flags cannot hold a line break"),
        ("env", "a:b", "cannot hold a colon"),
        ("env", "a\nb", "a pkg-config file cannot hold a line break"),
    ],
)
def test_a_store_that_cannot_be_named_is_refused(recipes, tmp_path, command, name, words):
    result = run_cli(command, "demo", env={"EXTDEPS_HOME": tmp_path / name})
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr and "EXTDEPS_HOME" in result.stderr
    assert not (tmp_path / name).exists()


def test_compiler_flags_can_hold_a_colon(recipes, tmp_path):
    script = "g++ -fsyntax-only main.cc $(extdeps flags demo --cflags) && echo compiled"
    assert shell(script, env={"EXTDEPS_HOME": tmp_path / "a:b"}) == "compiled\n"


@pytest.mark.parametrize("command", ["flags", "env"])
def test_a_line_break_in_a_recipes_flag_is_refused(recipes, store, command):
    recipes.write(provides={"headers": ["demo.h"], "libraries": ["demo"], "cflags": ["-DA=1\n"]})
    result = run_cli(command, "demo")
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot hold a line break, and '-DA=1\\n' has one" in result.stderr
    assert recorded_uses(store) == []


@pytest.mark.parametrize("before", ["install", "flags"])
def test_a_moved_read_only_store(recipes, store, tmp_path, before):
    shell(f"extdeps {before} demo")
    moved = store.rename(tmp_path / "moved")
    with read_only(moved):
        assert shell(BUILD_AND_RUN, env={"EXTDEPS_HOME": moved}, unprivileged=True) == OUTPUT
    assert (tmp_path / "cache").exists() == (before == "install")


def test_a_damaged_export_is_written_again(recipes, store):
    shell("extdeps flags demo")
    next(store.glob("exports-v1/*/include/extdeps/op_abi.h")).write_text("#error cut")
    assert shell(BUILD_AND_RUN) == OUTPUT


def test_remove_takes_only_its_own_exports(recipes, store):
    write_upper(recipes)
    shell("extdeps flags demo; extdeps flags upper; extdeps env upper; extdeps remove upper")
    assert recorded_uses(store) == [["demo"]]


def test_gc_spares_what_flags_point_at(recipes, store):
    recipes.write("other")
    shell(f"extdeps install other; {BUILD_AND_RUN}; extdeps gc --max-size 0")
    assert [path.name.split("-")[0] for path in store.glob("libraries-v2/*")] == ["demo"]
    assert shell("./main") == OUTPUT


def test_source_and_offline_are_obeyed(recipes, store):
    result = run_cli("flags", "demo", "--source", "system")
    assert result.returncode == 1 and "no usable copy of demo" in result.stderr
    result = run_cli("env", "mkl", "--offline")
    assert result.returncode == 1 and "offline" in result.stderr.lower()
    assert recorded_uses(store) == []


def test_without_a_spec_the_lock_file_decides(recipes, work):
    assert run_cli("flags").returncode == 2
    (work / "pyproject.toml").write_text('[tool.extdeps]\nlibraries = ["demo"]\n')
    assert shell("extdeps lock -q; extdeps flags") == shell("extdeps flags demo")
    assert shell("extdeps env") == shell("extdeps env demo")

    recipes.write(variants=[recipes.variant(version="2.0")])
    result = run_cli("flags")
    assert (result.returncode, result.stdout) == (1, "") and "is stale" in result.stderr

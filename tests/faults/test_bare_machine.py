"""Machines without a compiler."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import demo_ops
from support.bare_machine import on_a_bare_machine
from support.children import COMMAND, run_cli, run_python
from support.environments import Environment
from support.libraries import Recipes, library_files, shared_object, write_tree

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def recipes(store, tmp_path, monkeypatch):
    monkeypatch.setenv("EXTDEPS_RECIPES", str(tmp_path / "recipes"))
    return Recipes(tmp_path / "recipes")


def test_without_compiling_a_library_is_only_loaded_until_there_is_a_compiler(recipes):
    recipes.write(files=demo_ops.FILES)
    slim = {"EXTDEPS_NO_COMPILE": "1"}
    result = run_cli("install", "--json", "demo", env=slim)
    [report] = json.loads(result.stdout)
    assert (report["smoke"], report["op_library"]) == ("loaded", None)
    assert "is ready" not in result.stderr
    assert "not run" in run_cli("verify", env=slim).stdout
    assert json.loads(run_cli("install", "--json", "--no-ops", "demo").stdout)[0]["smoke"] == "ran"


def test_loaded_is_refused_to_a_library_that_does_not_load(recipes):
    unbound = shared_object('extern "C" int lost(); int demo() { return lost(); }', "libdemo.so.1")
    recipes.write(variants=[recipes.variant(files=library_files() | {"lib/libdemo.so.1": unbound})])
    assert (
        "undefined symbol: lost" in run_cli("install", "demo", env={"EXTDEPS_NO_COMPILE": 1}).stderr
    )


def test_a_compiler_that_cannot_be_fetched_is_told_with_both_remedies(recipes):
    recipes.write()
    result = run_cli("install", "--offline", "demo", env={"PATH": "/nowhere"})
    assert result.returncode == 1
    assert all(words in result.stderr for words in ("none could be fetched", "apt install g++"))
    assert "being fetched" not in result.stderr


def test_only_an_explicit_install_fetches_a_compiler_for_a_smoke_test(recipes, store, tmp_path):
    recipes.write()
    bare = {"PATH": "/nowhere", "EXTDEPS_OFFLINE": 1}
    environment = Environment(tmp_path / "venv")
    for number, words in enumerate(
        [
            ("run", "--with", "demo", "/bin/true"),
            ("sync", "demo", "--python", environment.folder),
            ("add", "demo"),
        ]
    ):
        result = run_cli(*words, env=bare | {"EXTDEPS_HOME": f"{store}{number}"}, cwd=tmp_path)
        assert result.returncode == 0 and "g++" not in result.stderr, result.stderr
    code = "extdeps.expose('demo'); print(extdeps.load('demo').library.smoke)"
    assert run_python(code, env=bare) == "loaded"
    assert "none could be fetched" in run_cli("install", "demo", env=bare).stderr


@pytest.mark.tools
def test_the_demo_runs_where_there_is_no_compiler_no_header_and_no_openmp(store, tmp_path):
    slim = on_a_bare_machine(
        tmp_path / "0", *COMMAND, "install", "mkl", env={"EXTDEPS_NO_COMPILE": 1}
    )
    assert "without a compiler" in slim.stderr
    first = on_a_bare_machine(tmp_path / "1", *COMMAND, "install", "mkl")
    assert first.stderr.count("g++ is being fetched") == 1
    assert "mkl 3.2.0 is ready" in first.stderr
    assert first.stderr.count("Compiling the op runtime") == 1
    again = on_a_bare_machine(tmp_path / "again", *COMMAND, "install", "mkl")
    assert "Compiling" not in again.stderr
    env = {"EXTDEPS_OFFLINE": 1, "EXTDEPS_HOME": store.rename(tmp_path / "moved")}
    for name in ("matmul_and_conv.py", "inline_code.py"):
        assert on_a_bare_machine(tmp_path / name, sys.executable, EXAMPLES / name, env=env).stdout
    main = write_tree(
        tmp_path, {"main.c": "#include <dnnl.h>\nint main() { return !dnnl_version(); }"}
    )
    script = 'cc "$0" -ldnnl'
    build = "run", "--with", "gxx", "--with", "mkl", "--", "/bin/sh", "-c", script, main / "main.c"
    on_a_bare_machine(tmp_path / "2", *COMMAND, *build, env=env)
    assert subprocess.run([os.fspath(tmp_path / "2/a.out")]).returncode == 0
    streams = """import numpy, extdeps
source = "std::stringstream text; text << 4 << 2; text >> @out(0);"
print(extdeps.code([1], "int32", [], cpu_header="#include <sstream>", cpu_src=source)[0])"""
    assert (
        on_a_bare_machine(tmp_path / "3", sys.executable, "-c", streams, env=env).stdout == "42\n"
    )
    source = '#include <iostream>\nextern "C" void say() { std::cout << 42 << std::endl; }'
    module = write_tree(tmp_path, {"module.cc": source}) / "module.cc"
    build = "run", "--with", "gxx", "--", "g++", "-shared", "-fPIC", module
    on_a_bare_machine(tmp_path / "4", *COMMAND, *build, env=env)
    say = "import numpy, ctypes; ctypes.CDLL(sys.argv[1]).say()"
    assert run_python(say, tmp_path / "4/a.out") == "42"

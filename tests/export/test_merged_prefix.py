"""The prefix that `env` and `run` give, with small libraries of our own."""

import os
import signal

import pytest
from export_support import OUTPUT, attempt, shell, write_upper
from support.children import COMMAND, finish, run_cli, start
from support.libraries import detection, library_files, write_tree

import extdeps

OTHER_COPY = library_files(version="9.0", answer=9) | {"include/demo.h": "#error the other copy"}


def test_a_plain_compile_finds_them_and_its_program_runs_outside(recipes):
    write_upper(recipes)
    assert shell("extdeps run --with upper -- g++ main.cc -lupper -ldemo; ./a.out") == OUTPUT
    assert "LD_LIBRARY_PATH" not in shell("extdeps run --with demo env")


def test_run_takes_the_project_and_more(recipes, work):
    recipes.write("other")
    write_tree(work, {"pyproject.toml": '[tool.extdeps]\nlibraries = ["demo"]'})
    listing = "sh -c 'ls \"$CMAKE_PREFIX_PATH/include\"'"
    assert shell(f"extdeps lock; extdeps run {listing}").split() == ["demo.h", "extdeps"]
    assert "other.h" in shell(f"extdeps run --with other {listing}")
    assert "pins demo 1.0" in attempt("extdeps run --with demo==2 true").stderr


def test_run_becomes_the_command(recipes):
    def status(*words):
        return run_cli("run", "--with", "demo", "--", *words).returncode

    assert [status("sh", "-c", "exit 7"), status("no-such-program"), status("./main.cc")] == [
        7,
        127,
        126,
    ]
    assert status("sh", "-c", "kill -PIPE $$") == -signal.SIGPIPE
    child = start([*COMMAND, "run", "--with", "demo", "sh", "-c", "echo $$; exec sleep 600"])
    assert int(child.stdout.readline()) == child.pid
    child.terminate()
    assert finish(child).returncode == -signal.SIGTERM


def test_a_recipes_own_variables_name_the_prefix(recipes):
    recipes.write(detect=detection(variables=["DEMO_ROOT", "OTHER_HOME"]))
    assert shell(
        'eval "$(extdeps env demo)"; ls "$DEMO_ROOT/lib/libdemo.so"; echo "${OTHER_HOME-unset}"'
    ).endswith("libdemo.so\nunset\n")


def test_our_own_builds_are_the_same_inside_that_environment(work):
    program = "import extdeps; print(extdeps.code([1], 'int32', [], cpu_src='@out(0) = 5;'))"
    write_tree(work, {"use.py": program})
    python = COMMAND[0]
    script = f'{python} use.py; eval "$(extdeps env mkl)"; EXTDEPS_NO_COMPILE=1 {python} use.py'
    assert shell(script) == "[5]\n[5]\n"


def test_a_system_copy_does_not_put_its_folder_in_the_run_path(recipes):
    provides = {"headers": ["math.h"], "libraries": ["gomp"]}
    recipes.write("system", variants=[], provides=provides, smoke="int main() {}")
    library = extdeps.install("system")
    assert library.lib_dirs[0].startswith("/usr/lib")
    assert [flag for flag in library.ldflags if "rpath" in flag] == [
        f"-Wl,-rpath,{library.entry}/links"
    ]
    merged = shell("extdeps run --with system sh -c 'cd \"$CMAKE_PREFIX_PATH\"; ls include lib'")
    assert "math.h" in merged
    assert "stdio.h" not in merged
    assert "libc.so" not in merged


def test_no_as_needed_ends_with_our_libraries(recipes):
    link = "g++ main.cc -Wl,--as-needed $(extdeps flags demo) -lgomp; readelf -d a.out"
    assert ("libdemo" in shell(link), "libgomp" in shell(link)) == (True, False)


@pytest.mark.tools
def test_a_vendors_pc_file_is_made_right_and_a_missing_one_is_written(recipes, tmp_path):
    text = "prefix=/build\nlibdir=/build/lib\nName: d\nDescription: d\nVersion: 7\n"
    text += "Cflags: -I${prefix}/include\nLibs: -L${libdir} -ldemo\n"
    recipes.write(
        variants=[recipes.variant(files=library_files() | {"lib/pkgconfig/vendor.pc": text})]
    )
    write_tree(".", {"plain.cc": "#include <demo.h>\nint main() { return demo_answer(); }"})
    for name in ("vendor", "demo"):
        flags = f"$(extdeps run --with demo pkg-config --cflags --libs {name})"
        script = f'eval "g++ plain.cc {flags}"; ./a.out'
        assert attempt(script, env={"EXTDEPS_HOME": tmp_path / "a b"}).returncode == 42


@pytest.mark.tools
def test_the_cmake_target_wins_over_another_copy_and_passes_through_a_static_library(recipes, work):
    other = write_tree(work / "other", OTHER_COPY)
    project = """cmake_minimum_required(VERSION 3.16)
        project(user CXX)
        find_package(extdeps REQUIRED)
        add_library(inner STATIC main.cc)
        target_link_libraries(inner PRIVATE extdeps::demo)
        add_executable(main empty.cc)
        target_link_libraries(main inner)"""
    write_tree(work, {"CMakeLists.txt": project, "empty.cc": ""})
    script = f"""eval "$(extdeps env demo)"; export CPATH={other}/include LDFLAGS=-L{other}/lib
        unset LIBRARY_PATH LD_RUN_PATH; {{ cmake -B out; cmake --build out; }} >&2; out/main"""
    assert shell(script) == OUTPUT


def test_a_tool_install_looks_for_wheels_in_the_active_environment(tmp_path, monkeypatch):
    from extdeps.platform.machine import sites_with

    write_tree(
        tmp_path,
        {"tool/uv-receipt.toml": "", "env/lib/python3.13/site-packages/tbb-9.dist-info/x": ""},
    )
    monkeypatch.setattr("sys.prefix", os.fspath(tmp_path / "tool"))
    monkeypatch.setenv("VIRTUAL_ENV", os.fspath(tmp_path / "env"))
    assert list(sites_with("tbb").values()) == ["9"]


def test_a_build_that_takes_the_prefix_for_a_system_folder(recipes, tmp_path):
    """As CMake's find modules do. The compiler then searches the rest of CPATH before it."""
    recipes.write()
    other = write_tree(tmp_path / "other", {"demo.h": '#define DEMO_VERSION "2.0"'})
    source = write_tree(tmp_path, {"version.cc": "#include <demo.h>\nDEMO_VERSION"}) / "version.cc"
    script = f'g++ -E -P -isystem "${{CMAKE_PREFIX_PATH%%:*}}/include" {source}'
    result = run_cli("run", "--with", "demo", "--", "sh", "-c", script, env={"CPATH": other})
    assert result.stdout.split()[-1] == '"1.0"', result.stderr

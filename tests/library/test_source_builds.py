"""Libraries that are built from their sources."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.archives import digests, pack
from support.children import run_cli, run_python
from support.libraries import header_text, library_files, source_text, write_tree

import extdeps

SOURCE = "#include <demo.h>\n" + source_text("top", "demo_answer() + 1")
FILES = {"include/top.h": header_text("top"), "top.cc": SOURCE}
ANSWER = "print(extdeps.load('top', offline=True).library.cdll.top_answer())"


def write_top(recipes, steps, files=FILES, server=None, **keys):
    variant = recipes.variant(
        "top", files=files, server=server, build=[{"run": one} for one in steps]
    )
    recipes.write("top", [variant], needs=["demo"], **keys)


def test_a_step_sees_its_needs_and_is_run_again_when_they_or_the_compiler_change(
    recipes, server, monkeypatch, compiler
):
    recipes.write()
    line = "mkdir lib && $CXX -shared -fPIC top.cc -ldemo -o lib/libtop.so"
    write_top(recipes, [["sh", "-c", line]], server=server)
    first = extdeps.install("top").entry
    assert (extdeps.install("top").entry, run_python(ANSWER, warm=True)) == (first, "43")
    recipes.write(variants=[recipes.variant(files=library_files(answer=1))])
    second = extdeps.install("top").entry
    monkeypatch.delenv("CXX")
    assert len({first, second, extdeps.install("top", offline=True).entry}) == 3
    assert (run_python(ANSWER, warm=True), len(server.requests)) == ("2", 1)


def test_a_static_library_from_an_archive_beside_its_recipe(recipes, tmp_path):
    recipes.write()
    steps = [
        ["{cxx}", "-fPIC", "-c", "top.cc"],
        ["mkdir", "lib"],
        ["ar", "rc", "lib/libtop.a", "top.o"],
    ]
    data = pack({f"top/{name}": text for name, text in FILES.items()})
    variant = {"version": "1", "archive": [{"urls": ["./top #1.tgz"], **digests(data)}]}
    folder = recipes.write(
        "top",
        [variant | {"build": [{"run": step} for step in steps]}],
        needs=["demo"],
        provides={"headers": ["top.h"], "static_libraries": ["top"]},
        files={"top #1.tgz": data},
    )
    library = extdeps.install(shutil.move(folder, tmp_path / "moved"))
    write_tree(tmp_path, {"main.cc": "#include <top.h>\nint main() { return top_answer(); }"})
    subprocess.run(["g++", "main.cc", *library.cflags, *library.ldflags], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 43


def test_a_binary_finds_its_data_under_the_prefix_that_it_was_built_with(
    recipes, store, tmp_path, monkeypatch
):
    source = """
        #include <fstream>
        extern "C" int top_answer() {
            int answer = 1;
            std::ifstream(std::string(ROOT, sizeof ROOT - 1) + "/share/answer") >> answer;
            return answer;
        }"""
    files = {**FILES, "top.cc": source, "share/answer": "7", "lib/.keep": ""}
    recipes.write()
    step = ["{cxx}", "-shared", "-fPIC", '-DROOT="{root}"', "top.cc", "-o", "lib/libtop.so"]
    write_top(recipes, [step], files)
    assert run_python(ANSWER, warm=True) == "7"
    monkeypatch.setenv("EXTDEPS_HOME", str(store.rename(tmp_path / "a longer name than before")))
    assert run_python(ANSWER, warm=True) == "7"
    assert run_cli("verify").returncode == 0


def holders_of_staging(library):
    files = (
        path for path in Path(library.root).rglob("*") if path.suffix in (".pc", ".cmake", ".la")
    )
    texts = {path.name: path.read_text() for path in files}
    assert library.root in texts["top.pc"]
    return [name for name, text in texts.items() if "staging-v1" in text]


@pytest.mark.tools
def test_a_cmake_project_with_cmake_as_its_tool(recipes):
    project = """cmake_minimum_required(VERSION 3.31)
        project(top CXX)
        find_library(DEMO demo REQUIRED)
        add_library(top SHARED top.cc)
        target_link_libraries(top PUBLIC ${DEMO})
        install(TARGETS top EXPORT top)
        install(EXPORT top FILE top-config.cmake DESTINATION lib/cmake/top)
        file(WRITE ${CMAKE_INSTALL_PREFIX}/lib/pkgconfig/top.pc "prefix=${CMAKE_INSTALL_PREFIX}")"""
    steps = [
        ["cmake", "-B", "out", "-DCMAKE_INSTALL_PREFIX={root}", "-DCMAKE_INSTALL_LIBDIR=lib"],
        ["cmake", "--build", "out", "--target", "install"],
    ]
    recipes.write()
    write_top(recipes, steps, FILES | {"CMakeLists.txt": project}, tools=["conda:cmake>=3.31"])
    assert holders_of_staging(extdeps.install("top")) == []
    assert run_python(ANSWER, warm=True) == "43"


@pytest.mark.tools
def test_an_autotools_project(recipes):
    project = {
        "configure.ac": "AC_INIT([top], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CXX\nLT_INIT\n"
        "AC_CHECK_LIB([demo], [demo_answer], [], [AC_MSG_ERROR([no demo])])\n"
        "AC_CONFIG_FILES([Makefile top.pc])\nAC_OUTPUT\n",
        "Makefile.am": "lib_LTLIBRARIES = libtop.la\nlibtop_la_SOURCES = top.cc\n"
        "pcdir = $(libdir)/pkgconfig\npc_DATA = top.pc\n",
        "top.pc.in": "prefix=@prefix@\n",
    }
    steps = [["autoreconf", "-i"], ["./configure", "--prefix={root}"], ["make", "install"]]
    recipes.write()
    write_top(recipes, steps, FILES | project)
    assert holders_of_staging(extdeps.install("top")) == []
    assert run_python(ANSWER, warm=True) == "43"


def test_a_patch_changes_only_one_of_two_equal_large_files(recipes):
    twins = dict.fromkeys(("share/a", "share/longer"), b"Q" + bytes(1 << 20))
    patch = [{"file": "share/a", "old": "Q", "new": "Z"}]
    recipes.write(variants=[recipes.variant(files=library_files() | twins, patch=patch)])
    root = extdeps.install("demo").root
    assert [Path(root, name).read_bytes()[:1] for name in twins] == [b"Z", b"Q"]

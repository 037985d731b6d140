"""The compile cache notices what changes a build though the compiler does not list it as read."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.archives import Symlink
from support.children import run_python
from support.compilers import GXX, script
from support.libraries import detection, header_text, write_tree

TIMES = ("st_mtime_ns", "st_ctime_ns")
CALL = 'int extra(); extern "C" int value() { return extra(); }'


def returning(expression, *lines):
    return "\n".join([*lines, f'extern "C" int value() {{ return {expression}; }}\n'])


def archive(path, value, function="int extra()"):
    path.parent.mkdir(parents=True, exist_ok=True)
    source = f"{function} {{ return {value}; }}".encode()
    subprocess.run([GXX, "-xc++", "-", "-c", "-o", f"{path}.o"], input=source, check=True)
    subprocess.run(["ar", "rcs", path, f"{path}.o"], check=True)


@pytest.mark.parametrize(
    ("variable", "setting", "lines", "new"),
    [
        ("CXXFLAGS", "-I{0}/early -I{0}/late", "#include <k.h>", "early/k.h"),
        ("CXXFLAGS", "-I{0}/not/yet -I{0}/late", "#include <k.h>", "not/yet/k.h"),
        ("CXXFLAGS", "-I{0}/early -I{0}", "#include <late/k.h>", "early/late/k.h"),
        ("CXXFLAGS", "-I{0}/early -I{0}/late", "#define H(n) <n.h>\n#include H(k)", "early/k.h"),
        ("CXXFLAGS", "-I{0}/late -I{0}/early", "#include <outer.h>", "early/k.h"),
        (
            "CXXFLAGS",
            "-I{0}/early -I{0}/late",
            "#include <limits.h>\n#include <k.h>",
            "early/limits.h",
        ),
        ("CXXFLAGS", "-I{0}/early -I{0}/late -include k.h", "", "early/k.h"),
        ("CXXFLAGS", "@{0}/flags", "#include <k.h>", "early/k.h"),
        ("CPATH", "{0}/early:{0}/late", "#include <k.h>", "early/k.h"),
    ],
)
def test_a_header_that_hides_another(variable, setting, lines, new, project, tmp_path, monkeypatch):
    files = {"late/k.h": "#ifndef K\n#define K 1\n#endif", "early/outer.h": '#include "k.h"'}
    write_tree(tmp_path, {**files, "flags": f"-I{tmp_path}/early -I{tmp_path}/late"})
    monkeypatch.setenv(variable, setting.format(tmp_path))
    text = returning("K", lines)
    assert project.value(text) == 1
    write_tree(tmp_path, {"early/unrelated.h": ""})
    assert (project.value(text), project.builds) == (1, 1)
    write_tree(tmp_path, {new: "#define K 2"})
    assert "has appeared" in project.target(text).explain_miss()
    assert (project.value(text), project.value(text), project.builds) == (2, 2, 2)
    (tmp_path / new).unlink()
    assert project.value(text) == 1


@pytest.mark.parametrize(
    ("variable", "setting", "before", "after"),
    [
        ("CXXFLAGS", "-isystem {0}/current", {"current": "v1"}, {"current": "v2"}),
        ("CXXFLAGS", "-isystem {0}/own", {"own/k.h": "../v1/k.h"}, {"own/k.h": "../v2/k.h"}),
        ("CPATH", "{0}/current", {"current": "v1"}, {"current": "v2"}),
        ("CXXFLAGS", "-I{0}/own -I{0}/same -I{0}/v1", {"same": "own"}, {"same": "v2"}),
        ("CXXFLAGS", "-I{0}/own -I{0}/v1", {"own/k.h": "../later/k.h"}, {"later": "v2"}),
        ("CXXFLAGS", "-I{0}/own/link/../v1", {"own/link": "../v2"}, {"own/link": "../v2/v1"}),
        (
            "CXXFLAGS",
            "-I{0}/own -include {0}/v1/k.h",
            {"own/k.h": "../v1/k.h"},
            {"own/k.h": "../v2/k.h"},
        ),
    ],
)
def test_a_link_that_comes_to_lead_elsewhere(
    variable, setting, before, after, project, tmp_path, monkeypatch
):
    header = "#pragma once\n#undef K\n#define K {}".format
    files = {"v1/k.h": header(1), "v2/k.h": header(2), "v2/v1/k.h": header(2), "own/x.h": ""}
    write_tree(tmp_path, files)
    monkeypatch.setenv(variable, setting.format(tmp_path))
    for value, links in enumerate((before, after), 1):
        write_tree(tmp_path, {name: Symlink(target) for name, target in links.items()})
        assert [project.value(returning("K", "#include <k.h>")) for _ in range(2)] == [value] * 2
        assert project.builds == value


def test_a_header_in_the_place_of_a_folder(project, tmp_path, monkeypatch):
    write_tree(tmp_path, {"late/k": "#define K 1"})
    (tmp_path / "early/k").mkdir(parents=True)
    monkeypatch.setenv("CXXFLAGS", f"-I{tmp_path}/early -I{tmp_path}/late")
    text = returning("K", "#include <k>")
    assert project.value(text) == 1
    write_tree(tmp_path, {"early/k/unrelated.h": ""})
    assert (project.value(text), project.builds) == (1, 1)
    shutil.rmtree(tmp_path / "early/k")
    write_tree(tmp_path, {"early/k": "#define K 2"})
    assert project.value(text) == 2


@pytest.mark.parametrize("test", ["<sub/extra.h>", '"sub/extra.h"', "NAME"])
def test_a_header_that_is_only_tested_for(test, project):
    lines = ['#define NAME "sub/extra.h"', f"#if __has_include({test})", "#define K 2", "#else"]
    text = returning("K", *lines, "#define K 1", "#endif")
    assert project.value(text) == 1
    write_tree(project.folder, {"sub/extra.h": ""})
    assert project.value(text) == 2
    (project.folder / "sub/extra.h").unlink()
    assert project.value(text) == 1


def test_a_header_that_appears_during_the_compile(project, misbehave, tmp_path, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", f"-I{tmp_path}")
    new = tmp_path / "value.h"
    misbehave(f'[ -e {new} ] || {{ {GXX} "$@"; echo "#define VALUE 2" > {new}; exit; }}')
    assert [project.value() for _ in range(3)] == [1, 2, 2]
    assert project.builds == 2


def test_a_response_file_within_another(project, tmp_path, monkeypatch):
    project.define("K")
    monkeypatch.setenv("CXXFLAGS", f"@{tmp_path}/outer")
    for value in (1, 2, 2):
        write_tree(tmp_path, {"outer": f"@{tmp_path}/inner", "inner": f"-DK={value}"})
        assert project.value() == project.builds == value


@pytest.mark.parametrize(
    "flags", ["-Wl,--version-script={}", "-Xlinker --version-script -Xlinker {}"]
)
def test_a_linker_script(flags, project, tmp_path, monkeypatch):
    monkeypatch.setenv("LDFLAGS", flags.format(tmp_path / "exports"))
    write_tree(tmp_path, {"exports": "{ global: value; };"})
    assert project.value() == 1
    write_tree(tmp_path, {"exports": "{ local: value; };"})
    with pytest.raises(AttributeError, match="undefined symbol: value"):
        project.value()


def test_an_archive_in_the_linkers_own_folders(project, tmp_path, monkeypatch):
    monkeypatch.setenv("LIBRARY_PATH", f"{tmp_path}/early:{tmp_path}/late")
    monkeypatch.setenv("LDFLAGS", "-lextra")
    (tmp_path / "early").mkdir()
    for value, folder in enumerate(["late", "late", "early"], 1):
        archive(tmp_path / folder / "libextra.a", value)
        assert (project.value(CALL), project.value(CALL), project.builds) == (value,) * 3


def test_an_archive_that_a_script_names(project, tmp_path, monkeypatch):
    write_tree(tmp_path, {"libextra.so": f"INPUT({tmp_path}/real.a)"})
    monkeypatch.setenv("LDFLAGS", f"-L{tmp_path} -lextra")
    for value in (1, 2):
        archive(tmp_path / "real.a", value)
        assert project.value(CALL) == value


def test_the_archive_of_a_found_copy(recipes, base_store, tmp_path, monkeypatch):
    provides = {"headers": ["demo.h"], "static_libraries": ["demo"]}
    recipes.write(variants=[], detect=detection(), provides=provides)
    prefix = write_tree(tmp_path / "prefix", {"include/demo.h": header_text()})
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    program = """
        source = {"cpu_header": "#include <demo.h>", "cpu_src": "@out(0) = demo_answer();"}
        print(extdeps.code((1,), "int32", needs=["demo"], **source)[0])
    """
    for value in (1, 2):
        archive(prefix / "lib/libdemo.a", value, 'extern "C" int demo_answer()')
        assert run_python(program) == str(value)


def test_a_variable_that_a_wrapper_reads(project, tmp_path, store, monkeypatch):
    monkeypatch.setenv("CXX", str(script(tmp_path / "cxx", f'exec {GXX} ${{OUR_FLAGS}} "$@"')))
    project.define("K")
    for value in (1, 2, 2):
        monkeypatch.setenv("OUR_FLAGS", f"-DK={value} -DPASSWORD=hunter2")
        assert project.value() == project.builds == value
    assert not any("hunter2" in path.read_text() for path in store.rglob("*.json"))


def test_edits_within_one_tick_of_a_coarse_clock(project, monkeypatch):
    """Some file systems keep whole seconds, so two edits may leave the same size and times."""
    stat = os.stat

    def coarse(path, **keywords):
        status = stat(path, **keywords)
        if not str(path).endswith("value.h"):
            return status
        times = {name: getattr(status, name) // 10**9 * 10**9 for name in TIMES}
        return os.stat_result(tuple(status), times)

    monkeypatch.setattr(os, "stat", coarse)
    for value in (2, 3, 4):
        Path(project.folder, "value.h").write_text(f"#define VALUE {value}\n")
        assert project.value() == value


@pytest.fixture(params=["base store", "no compiler"])
def hand_over(request, store, tmp_path, monkeypatch):
    """From then on, what has been built is used where it cannot be built again."""

    def change():
        if request.param == "base store":
            monkeypatch.setenv("EXTDEPS_BASE_STORES", str(store))
            monkeypatch.setenv("EXTDEPS_HOME", str(tmp_path / "own"))
        else:
            monkeypatch.setenv("EXTDEPS_NO_COMPILE", "1")

    return change


@pytest.mark.parametrize("new", ["project/local.h", "project/detail/value.h", "early/k.h"])
def test_a_new_header_of_the_users_counts_anywhere(new, project, hand_over, tmp_path, monkeypatch):
    lines = '#if __has_include("local.h")', "#endif", "#if 0", '#include "gpu.h"', "#endif"
    text = returning("VALUE", *lines, '#include "detail/inner.h"', "#include <k.h>")
    write_tree(tmp_path, {"project/detail/inner.h": '#include "value.h"', "late/k.h": ""})
    write_tree(tmp_path, {"early/other.h": ""})
    monkeypatch.setenv("CXXFLAGS", f"-I{tmp_path}/early -I{tmp_path}/late")
    project.build(text)
    hand_over()
    write_tree(tmp_path, {"project/gpu.h": "", "early/unrelated.h": ""})
    assert project.target(text).find()
    write_tree(tmp_path, {new: ""})
    assert project.target(text).find() is None


@pytest.mark.parametrize("variable", ["CPATH", "CPLUS_INCLUDE_PATH"])
def test_a_header_that_a_variable_leads_to(variable, project, hand_over, tmp_path, monkeypatch):
    text = returning("K", "#include <k.h>")
    write_tree(tmp_path, {"v1/k.h": "#define K 1", "v2/k.h": "#define K 2"})
    monkeypatch.setenv(variable, f"{tmp_path}/v1")
    project.build(text)
    hand_over()
    assert project.target(text).find()
    monkeypatch.setenv(variable, f"{tmp_path}/v2")
    assert project.target(text).find() is None
    monkeypatch.delenv(variable)
    write_tree(tmp_path, {"v1/k.h": "#define K 3"})
    assert project.target(text).find() is None
    (tmp_path / "v1/k.h").unlink()  # as on a machine that only runs it
    assert project.target(text).find()


def test_an_empty_item_of_cpath_does_not_make_the_project_the_compilers(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("CPATH", "/nowhere:")
    assert list(project.build().manifest.inputs) == ["project:value.h"]


def test_a_variable_that_comes_to_hide_a_system_header(project, hand_over, tmp_path, monkeypatch):
    project.build(text := returning("EDOM", "#include <errno.h>"))
    hand_over()
    monkeypatch.setenv("CPATH", str(write_tree(tmp_path / "own", {"other.h": ""})))
    assert project.target(text).find()
    write_tree(tmp_path, {"own/errno.h": "#define EDOM 2"})
    assert project.target(text).find() is None


@pytest.mark.parametrize("changed", ["path", "early"])
def test_another_archive_counts_anywhere(changed, project, hand_over, tmp_path, monkeypatch):
    monkeypatch.setenv("LIBRARY_PATH", f"{tmp_path}/path")
    monkeypatch.setenv("LDFLAGS", f"-L{tmp_path}/early -lextra")
    archive(tmp_path / "path/libextra.a", 1)
    project.build(CALL)
    hand_over()
    assert project.target(CALL).find()
    archive(tmp_path / changed / "libextra.a", 2)
    assert project.target(CALL).find() is None


def test_a_flag_in_cxx_counts_anywhere(project, hand_over, monkeypatch):
    project.build()
    hand_over()
    monkeypatch.setenv("CXX", f"{GXX} -DOTHER")
    assert project.target().find() is None

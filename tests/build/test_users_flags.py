"""Flags mean what they mean to g++ in the current folder, however they are spelled."""

import subprocess

import pytest
from support.children import run_python
from support.compilers import GXX
from support.libraries import ANSWER, library_files, shared_object, source_text, write_tree

import extdeps
from extdeps.build.response_files import read_response

CALL = 'int extra(); extern "C" int value() { return extra(); }'
OPTIONAL = """
#if __has_include("k.h")
#include "k.h"
#endif
#ifndef K
#define K 0
#endif
extern "C" int value() { return K; }
"""


def shell(command, folder):
    subprocess.run(command, shell=True, cwd=folder, check=True)


def make_archives(folder, value):
    scripts = {"lib/libscript.a": "GROUP ( libextra.a )", "link.txt": "-L lib -lextra"}
    write_tree(
        folder, {**scripts, "extra.cc": f"int extra() {{ return {value}; }}", "static/x": ""}
    )
    shell(f"{GXX} -c extra.cc && ar rcs lib/libextra.a extra.o && ar rcsT thin.a extra.o", folder)


@pytest.mark.parametrize(
    "flags",
    [
        *("-isystemown", "-iquoteown", "-idirafterown", "-imacros own/k.h", "-includeown/k.h"),
        *("--include own/k.h", "--include=own/k.h", "--include-directory=own"),
        *("@flags.txt", "@{}/flags.txt", "@outer.txt"),
        *("-Wp,-Iown", "-Wp,-include,own/k.h", "-Wp,@flags.txt"),
        "-Xpreprocessor -I -Xpreprocessor own",
    ],
)
def test_a_relative_path_starts_at_the_current_folder(flags, project, tmp_path, monkeypatch):
    responses = {"flags.txt": "-I own\r\n-DOTHER\r\n", "outer.txt": "@flags.txt"}
    monkeypatch.setenv("CXXFLAGS", flags.format(write_tree(tmp_path, responses)))
    for value in (1, 2):
        files = {**responses, "own/k.h": f"#define K {value}"}
        monkeypatch.chdir(write_tree(tmp_path / str(value), files))
        assert project.value(OPTIONAL) == value


@pytest.mark.parametrize(
    "flags",
    [
        "-Wl,--whole-archive,lib/libextra.a,--no-whole-archive",
        "-Wl,--start-group,{}/lib/libextra.a,--end-group,--exclude-libs,libextra.a",
        *("-Wl,-Llib -lextra", "-Wl,-L -Wl,lib -Wl,-l:libextra.a", "-Blib -lextra"),
        "-Llib -Wl,-Bstatic,-lextra,-Bdynamic",
        "-Xlinker --library-path=lib -Xlinker --library -Xlinker extra",
        *("@link.txt", "-Wl,@link.txt", "thin.a", "-Llib -lscript"),
    ],
)
def test_an_archive_is_found_and_followed(flags, project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LDFLAGS", flags.format(tmp_path))
    for value in (1, 2):
        make_archives(tmp_path, value)
        assert (project.value(CALL), project.value(CALL), project.builds) == (value,) * 3


def test_a_relative_version_script(project, tmp_path, monkeypatch):
    monkeypatch.chdir(write_tree(tmp_path, {"exports": "{ local: value; };"}))
    monkeypatch.setenv("LDFLAGS", "-Wl,--version-script=exports")
    with pytest.raises(AttributeError, match="undefined symbol: value"):
        project.value()


@pytest.mark.parametrize(
    ("flags", "preparation"),
    [
        ("-include k.h", f"{GXX} -std=c++17 -O2 -fPIC -x c++-header k.h"),
        ("--write-user-dependencies -isystem .", "true"),
    ],
)
def test_a_header_that_the_compiler_would_not_list(
    flags, preparation, project, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CXXFLAGS", flags)
    text = OPTIONAL.replace('__has_include("k.h")', "!defined K")
    for value in (1, 2):
        shell(preparation, write_tree(tmp_path, {"k.h": f"#define K {value}\n"}))
        assert project.value(text) == value


def test_a_file_that_the_assembler_includes(project, tmp_path):
    text = rf"""
        asm(".data; .globl held; .hidden held; held: .incbin \"{tmp_path}/byte\"; .text");
        extern char held;
        extern "C" int value() {{ return held; }}
    """
    for value in (1, 2):
        write_tree(tmp_path, {"byte": bytes([value])})
        assert project.value(text) == value


def test_a_response_file_is_split_as_the_compiler_splits_it(tmp_path):
    text = r"""-DA='"x\ty"' "-DB=\"a b\"" -DC=a\ b -D'D'="it's" '-DE=\\n\'q\''""" + "\r\n\t-DF\n"
    path = write_tree(tmp_path, {"flags": text}) / "flags"
    command = [GXX, "-E", "-P", "-xc++", "-"]
    theirs, ours = (
        subprocess.run([*command, *flags], input=b"A B C D E F", capture_output=True, check=True)
        for flags in ([f"@{path}"], read_response(str(path)))
    )
    assert ours.stdout == theirs.stdout and b'"a b"' in ours.stdout


def test_a_response_file_that_names_itself(project, tmp_path, monkeypatch):
    monkeypatch.chdir(write_tree(tmp_path, {"flags.txt": "-Iown @flags.txt"}))
    monkeypatch.setenv("CXXFLAGS", "@flags.txt")
    with pytest.raises(extdeps.SettingsError, match=r"flags\.txt names itself"):
        project.value()


@pytest.mark.parametrize(
    ("variable", "setting"), [("CXXFLAGS", "@{}"), ("LDFLAGS", "@{}"), ("CXX", f"{GXX} -Ofast")]
)
def test_fast_math_is_kept_from_the_linker(variable, setting, project, tmp_path, monkeypatch):
    """Nothing is loaded, since a failure would change how the tests' process computes."""
    monkeypatch.setenv(variable, setting.format(write_tree(tmp_path, {"f": "-ffast-math"}) / "f"))
    with open(project.build(linking=["-shared"]).path, "rb") as file:
        assert b"set_fast_math" not in file.read()


@pytest.mark.slow
def test_a_needed_library_comes_before_another_version(recipes, base_store, tmp_path):
    recipes.write()
    other = write_tree(tmp_path / "other", library_files(version="2.0", answer=2))
    (other / "lib/libdemo.so").unlink()
    write_tree(other, {"lib/libdemo.so": shared_object(source_text(answer=2), "libdemo.so")})
    program = """
        source = {"cpu_header": "#include <demo.h>", "extra_flags": sys.argv[1]}
        source["cpu_src"] = "@out(0) = DEMO_VERSION[0] - '0'; @out(1) = demo_answer();"
        print(*extdeps.code((2,), "int32", needs=["demo"], **source))
    """
    flags = f"-L{other}/lib -Wl,-rpath,{other}/lib"
    assert run_python(program, flags, env={"CXXFLAGS": f"-I{other}/include"}) == f"1 {ANSWER}"


@pytest.mark.slow
def test_a_static_standard_library_beside_the_processs_own(base_store):
    program = """
        import ctypes
        ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)  # as torch does
        source = "std::ostringstream text; text << 1.5 << 22; @out() = text.str().size();"
        flags = "-static-libstdc++"
        print(extdeps.code((), "int32", [], source, [], "#include <sstream>", extra_flags=flags))
    """
    assert run_python(program) == "5"

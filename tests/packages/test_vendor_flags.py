"""The flags that a package gives in its .pc and CMake files."""

import shlex
import subprocess
from pathlib import Path

import pytest
from support.channel import PLACEHOLDER, package_files
from support.children import run_cli
from support.libraries import write_tree

import extdeps
from extdeps.prefix.cmake_reader import read_targets
from extdeps.prefix.pc_reader import read_pc_file
from extdeps.store.receipt import ROOT

HEADER = """
    #include <deep.h>
    #ifdef __cplusplus
    extern "C"
    #endif
    int base_answer(void);
    static inline int demo_sum(void) { return OWN + INHERITED + DEEP + base_answer(); }
"""
PC_FILES = (
    "Name: base\nCflags: -I${pcfiledir}/../../include/base -DINHERITED=20 -O0\nLibs: -lbase\n",
    f"prefix={PLACEHOLDER}\nName: demo # a comment\nRequires: base >= 1, absent\n"
    'CFlags: -DOWN=1 \\\n -DWHERE=\\"${prefix}/share\\" -I/build/gone\n'
    "Libs: -L${prefix}/lib -ldemo",
)
TARGETS = (
    """add_library(base::base SHARED IMPORTED)
    set_target_properties(base::base PROPERTIES # a comment (
      INTERFACE_COMPILE_DEFINITIONS "INHERITED=20;\\$<\\$<CONFIG:Debug>:OWN=9>"
      INTERFACE_INCLUDE_DIRECTORIES "${_IMPORT_PREFIX}/include/base"
      IMPORTED_LOCATION_RELEASE "${_IMPORT_PREFIX}/lib/libbase.so.1")""",
    """if(WIN32)
      set_property(TARGET demo::demo PROPERTY INTERFACE_COMPILE_OPTIONS -DOWN=7)
    endif()
    set_target_properties(demo::demo_static PROPERTIES INTERFACE_COMPILE_DEFINITIONS OWN=5
      IMPORTED_LOCATION "${_IMPORT_PREFIX}/lib/libdemo.a")
    set_target_properties(demo::shared PROPERTIES
      INTERFACE_COMPILE_DEFINITIONS "$<$<BOOL:ON>:OWN=1>;WHERE=\\"${_IMPORT_PREFIX}/share\\""
      INTERFACE_LINK_LIBRARIES "Threads::Threads;base::base"
      IMPORTED_LOCATION "${_IMPORT_PREFIX}/lib/libdemo.so.1")""",
)


@pytest.mark.parametrize("has_library", [True, False])
@pytest.mark.parametrize("kind", ["pc", "cmake"])
def test_they_hold_in_flags_bind_and_needs(channel, run, kind, has_library):
    names = {"pc": "lib/pkgconfig/{0}.pc", "cmake": "lib/cmake/{0}/{0}Config.cmake"}[kind]
    theirs, ours = PC_FILES if kind == "pc" else TARGETS
    base = {"include/base/deep.h": "#define DEEP 300\n", names.format("base"): theirs}
    channel.add("base", "5", package_files("base", 4000) | base)
    files = package_files("demo") if has_library else {}
    ours = ours if has_library else ours.replace("demo::shared", "demo::demo")
    files |= {"include/demo.h": HEADER, names.format("demo"): ours}
    channel.add("demo", files=files, depends=["base"], prefixed={names.format("demo"): "text"})
    demo = extdeps.bind("conda:demo", defines=["PLACE=WHERE"])
    assert demo.demo_sum() == 4321
    code = {"cpu_header": "#include <demo.h>", "cpu_src": "@out(0) = demo_sum();"}
    assert extdeps.code([1], "int32", [], needs=["conda:demo"], **code)[0] == 4321
    Path("main.c").write_text(
        '#include <stdio.h>\n#include <demo.h>\nint main() { printf("%d %s", demo_sum(), WHERE); }'
    )
    flags = shlex.split(run("flags", "conda:demo").stdout)
    subprocess.run(["gcc", "main.c", *flags], check=True)
    root = extdeps.install("conda:demo").root
    assert subprocess.check_output("./a.out", text=True) == f"4321 {root}/share"
    assert not {"-O0", "-I/build/gone"} & {*flags}


def test_another_flavours_flags_are_not_taken_and_an_add_ons_are(channel):
    files = package_files("demo") | package_files("demo64") | package_files("extra")
    for name, define in {"demo": "PLAIN", "demo64": "WIDE", "extra": "EXTRA"}.items():
        files[f"lib/pkgconfig/{name}.pc"] = f"Cflags: -D{define}\nLibs: -l{name}\n"
    channel.add("demo", files=files)
    flags = extdeps.install("conda:demo").cflags
    assert [flag for flag in flags if flag.startswith("-D")] == ["-DPLAIN", "-DEXTRA"]


@pytest.mark.tools
@pytest.mark.parametrize(
    "lines",
    [
        "a=1\nb = ${a}2 # not this\nCFlags: -DB=${b} -DC=\\#3",
        'Cflags: "-DA=x y" -DB=\'"z"\' -DC=a\\ b',
        "Cflags: -DA \\\n  -DB\r\n",
        "  Cflags :   -DA${undefined}   -isystem /opt/a",
    ],
)
def test_a_pc_file_is_read_as_pkg_config_reads_it(tmp_path, lines):
    write_tree(tmp_path, {"a.pc": f"Name: a\nDescription: a\nVersion: 1\n{lines}\n"})
    theirs = subprocess.check_output(["pkg-config", "--cflags", tmp_path / "a.pc"], text=True)
    assert sorted(read_pc_file(str(tmp_path), "a.pc").cflags) == sorted(shlex.split(theirs))


@pytest.mark.tools
def test_a_target_is_read_as_cmake_reads_it(tmp_path):
    definitions = (
        "A;$<$<CONFIG:Debug>:B>;$<$<NOT:$<PLATFORM_ID:Windows>>:C=1;D>;$<INSTALL_INTERFACE:E>;"
        '$<BUILD_INTERFACE:F>;$<IF:$<OR:$<BOOL:OFF>,$<C_COMPILER_ID:GNU,Clang>>,G,H>;I=\\"i j\\"'
    )
    project = f"""cmake_minimum_required(VERSION 3.18)
        project(p C)
        add_library(demo INTERFACE)
        target_compile_definitions(demo INTERFACE "{definitions}")
        install(TARGETS demo EXPORT demoConfig)
        install(EXPORT demoConfig NAMESPACE demo:: DESTINATION lib/cmake/demo)"""
    user = """cmake_minimum_required(VERSION 3.18)
        project(p C)
        find_package(demo REQUIRED)
        file(GENERATE OUTPUT out
            CONTENT "$<TARGET_PROPERTY:demo::demo,INTERFACE_COMPILE_DEFINITIONS>")"""
    write_tree(tmp_path, {"vendor/CMakeLists.txt": project, "user/CMakeLists.txt": user})
    script = """cmake -S vendor -B one && cmake --install one --prefix root &&
        cmake -S user -B two -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=$PWD/root"""
    subprocess.run(script, shell=True, check=True, cwd=tmp_path)
    theirs = [f"-D{item}" for item in (tmp_path / "two/out").read_text().split(";") if item]
    target = read_targets(str(tmp_path / "root"), ["lib/cmake/demo/demoConfig.cmake"])["demo::demo"]
    assert (list(target.cflags), len(theirs)) == (theirs, 6)


def test_a_wheels_pc_file_is_read_from_where_it_lies(tmp_path):
    write_tree(tmp_path, {"a/lib/pkgconfig/a.pc": "prefix=/gone\nCflags: -I${prefix}/include"})
    [flag] = read_pc_file(str(tmp_path), "a/lib/pkgconfig/a.pc").cflags
    assert flag == f"-I{ROOT}/a/lib/pkgconfig/../../include"


def test_a_header_may_be_c_that_is_not_cxx(channel):
    header = "_Bool demo_flag(int* restrict new);\nint demo_answer(void);\n"
    channel.add("demo", files=package_files("demo") | {"include/demo.h": header})
    assert extdeps.bind("conda:demo").demo_answer() == 42


@pytest.mark.tools
@pytest.mark.parametrize("folder", ["lib/cmake/Foo", "cmake", "share/Foo/cmake", "lib/foo-1"])
def test_cmake_finds_a_package_and_the_files_beside_it(channel, folder):
    config = {
        f"{folder}/FooConfig.cmake": 'include("${Foo_DIR}/Other.cmake")',
        f"{folder}/Other.cmake": 'message(STATUS "It is in ${CMAKE_CURRENT_LIST_DIR}.")',
    }
    channel.add("demo", files=package_files("demo") | config)
    project = "cmake_minimum_required(VERSION 3.18)\nproject(p NONE)\nfind_package(Foo REQUIRED)"
    Path("CMakeLists.txt").write_text(project)
    for _ in ("first", "again"):
        result = run_cli("run", "--with", "conda:demo", "cmake", "-B", "build")
        assert f"It is in {extdeps.install('conda:demo').root}/{folder}." in result.stdout

"""Builds with conda's g++, not activated. Its linker sees none of the machine's libraries."""

import os

import pytest
from export_support import OUTPUT, shell
from support.libraries import ANSWER, library_files, shared_object, write_tree

pytestmark = pytest.mark.tools

# OpenMP's runtime is not in the sysroot, and gettid is newer than its glibc 2.28.
SOURCE = f"""#include <omp.h>
#include <unistd.h>
extern "C" int demo_answer() {{ return omp_get_max_threads() && gettid() ? {ANSWER} : 0; }}
"""
VENDORS_PC = "Name: demo\nDescription: demo\nVersion: 1.0\nLibs: -ldemo\n"
PROJECT = """cmake_minimum_required(VERSION 3.18)
project(user CXX)
find_package(extdeps REQUIRED COMPONENTS demo)
add_executable(main main.cc)
target_link_libraries(main PRIVATE extdeps::demo)
"""
BUILDS = {
    "flags": "$CXX main.cc $(extdeps flags demo) -o main",
    "LDFLAGS": "$CXX main.cc $LDFLAGS -ldemo -o main",
    "our .pc file": "$CXX main.cc $(pkg-config --libs extdeps-demo) -o main",
    "the vendor's .pc file": "$CXX main.cc $(pkg-config --libs demo) -o main",
    "cmake": "LDFLAGS= cmake . >&2; cmake --build . >&2",
}


@pytest.mark.parametrize("build", BUILDS)
def test_a_library_may_need_the_machines_own(recipes, work, build):
    library = shared_object(SOURCE, "libdemo.so.1", "-lgomp", "-lc")
    files = library_files() | {"lib/libdemo.so.1": library, "lib/pkgconfig/demo.pc": VENDORS_PC}
    recipes.write(variants=[recipes.variant(files=files)])
    write_tree(work, {"CMakeLists.txt": PROJECT})
    script = f'extdeps install demo; eval "$(extdeps env demo)"; {BUILDS[build]}; ./main'
    assert shell(script, env={"CXX": f"{os.uname().machine}-conda-linux-gnu-g++"}) == OUTPUT

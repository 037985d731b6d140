"""Projects that never heard of extdeps, built against real libraries and run outside `run`."""

import sys

import pytest
from export_support import shell
from support.libraries import write_tree

pytestmark = pytest.mark.tools

DNNL = "#include <dnnl.h>\nint main() { return dnnl_version()->major - DNNL_VERSION_MAJOR; }"
TBB = """#include <tbb/parallel_for.h>
int main() { int x[9] = {}; tbb::parallel_for(0, 9, [&](int i) { x[i] = i; }); return x[8] - 8; }"""
HDF5 = """#include <hdf5.h>
int main() {
unsigned a, b, c; H5get_libversion(&a, &b, &c); return b != H5_VERS_MINOR || b != 14; }"""
FFTW = "#include <fftw3.h>\nint main() { return !fftw_malloc(8); }"
CUBLAS = """#include <cublas_v2.h>
int main() {
int major = 0; cublasGetProperty(MAJOR_VERSION, &major); return major - CUBLAS_VER_MAJOR; }"""


def cmake(specs, packages):
    """`packages` has a source and a target for each find_package."""
    lines = ["cmake_minimum_required(VERSION 3.18)", "project(user C CXX)"]
    for at, (package, (source, target)) in enumerate(packages.items()):
        write_tree(".", {f"{at}.cc": source})
        lines += [f"find_package({package} REQUIRED)", f"add_executable(p{at} {at}.cc)"]
        lines += [f"target_link_libraries(p{at} PRIVATE {target})", f"install(TARGETS p{at})"]
    write_tree(".", {"CMakeLists.txt": "\n".join(lines)})
    build = "cmake -B out && cmake --build out && cmake --install out --prefix installed"
    shell(f"extdeps run {specs} -- sh -c '{build}'")
    return shell("for program in installed/bin/*; do $program; echo ran; done")


def test_find_package():
    packages = {
        "dnnl": (DNNL, "DNNL::dnnl"),
        "TBB": (TBB, "TBB::tbb"),
        "HDF5": (HDF5, "HDF5::HDF5"),
    }
    assert cmake("--with mkl --with tbb --with hdf5", packages) == "ran\n" * 3


def test_meson_and_pkg_config(work):
    project = """project('user', 'cpp')
        executable('one', 'fftw.cc', dependencies: dependency('fftw3'))
        executable('two', 'dnnl.cc', dependencies: dependency('dnnl'))"""
    write_tree(work, {"meson.build": project, "fftw.cc": FFTW, "dnnl.cc": DNNL})
    tools = "--with conda:ninja --with conda:fftw --with mkl"
    meson = f"{sys.executable} -m mesonbuild.mesonmain"
    shell(f"extdeps run {tools} -- sh -c '{meson} setup out && {meson} compile -C out'")
    assert shell("out/one; out/two; echo ran") == "ran\n"


@pytest.mark.parametrize(
    ("spec", "package", "check"),
    [
        (
            "conda:libsodium",
            "pynacl",
            "import nacl.hash; print(nacl.hash.sha256(b'abc')[:4].decode())",
        ),
        ("conda:yaml", "pyyaml", "import yaml; print(yaml.load('ba78', yaml.CLoader))"),
    ],
)
def test_pip_builds_a_package_that_needs_native_headers(spec, package, check):
    pip = f"{sys.executable} -m pip install -q --no-cache-dir --no-binary {package} --target site"
    shell(
        f"SODIUM_INSTALL=system PYYAML_FORCE_LIBYAML=1 extdeps run --with {spec} -- {pip} {package}"
    )
    program = f"import ssl; {check}; print('/prefixes-v1/' in open('/proc/self/maps').read())"
    assert shell(f'cd site; {sys.executable} -c "{program}"') == "ba78\nTrue\n"


@pytest.mark.cuda
@pytest.mark.parametrize("source", ["auto", "download"])
def test_cuda_home_is_a_whole_toolkit(store, work, source):
    specs = f"--source {source} --with cublas"
    assert cmake(specs, {"CUDAToolkit": (CUBLAS, "CUDA::cublas")}) == "ran\n"
    makefile = (
        "all:\n\t$(CUDA_HOME)/bin/nvcc -I$(CUDA_HOME)/include k.cu -L$(CUDA_HOME)/lib64 -lcublas"
    )
    write_tree(work, {"Makefile": makefile, "k.cu": "__global__ void nothing() {}\n" + CUBLAS})
    flags = f"extdeps flags --nvcc --source {source} cublas"
    nvcc = f"$(extdeps run {specs} sh -c 'command -v nvcc')"
    shell(f"extdeps run {specs} make; ./a.out; rm a.out; {nvcc} k.cu $({flags}); ./a.out")

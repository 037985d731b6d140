"""Builds against NVIDIA's libraries. None of this needs a GPU."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from export_support import shell
from support.children import finish, run_python, start
from support.libraries import write_tree
from support.standins import SETTING_PREFIX
from test_export_setuptools import build, call, project

pytestmark = pytest.mark.cuda

EXAMPLE = Path(__file__).parents[2] / "examples/extension"
KERNEL = """#if !defined(FOR_NVCC) || !defined(FOR_ALL) || defined(FOR_CXX) || !defined(_OPENMP)
#error
#endif
#include "offset.h"
__global__ void fill(int* x) { *x = OFFSET; }
extern "C" int answer() { return sizeof(TEXT); }
extern "C" int last_arch() {
    const int archs[] = {__CUDA_ARCH_LIST__};
    return sizeof(archs) / sizeof(int) * 10000 + archs[sizeof(archs) / sizeof(int) - 1];
}
"""


@pytest.fixture(autouse=True)
def cuda_store(monkeypatch):
    if home := os.environ.get(f"{SETTING_PREFIX}EXTDEPS_HOME"):
        monkeypatch.setenv("EXTDEPS_HOME", home)


def pip_install(source, site):
    """Returns pip's log. With --no-index, the name extdeps is never looked up."""
    shutil.copytree(EXAMPLE, source, ignore=shutil.ignore_patterns("build", "*.egg-info"))
    options = ["--no-build-isolation", "--no-index", "--verbose", "--target", site]
    result = finish(start([sys.executable, "-m", "pip", "install", *options, source]))
    assert result.returncode == 0, result.stdout + result.stderr
    shutil.rmtree(source)
    return result.stdout + result.stderr


def test_the_example_installs_imports_and_is_cached(tmp_path):
    pip_install(tmp_path / "first", tmp_path / "first-site")
    log = pip_install(tmp_path / "second", tmp_path / "site")
    assert "Linking sparse_demo.gpu" in log and "Compiling src/" not in log

    code = """
        from sparse_demo import cpu, gpu
        problem = [0, 1, 2], [0, 1], [2, 3], [2, 2], [1, 2]
        print(cpu.residual(*problem), min(gpu.versions().values()) >= 12)
        try:
            print(gpu.residual(*problem))
        except RuntimeError as error:
            print(error)
    """
    on_cpu, on_gpu = run_python(code, cwd=tmp_path / "site").splitlines()
    assert on_cpu == "5.0 True"
    assert re.fullmatch(r"5\.0|CUDA driver version is insufficient.*|no CUDA-capable.*", on_gpu)
    (module,) = tmp_path.glob("site/sparse_demo/gpu.*.so")
    assert shell(f"nm -D --defined-only {module}").split()[2:] == ["PyInit_gpu"]


@pytest.mark.parametrize(
    ("arguments", "env", "count_and_last"),
    [
        ("cuda_archs=['7.5', '8.6+PTX']", {"TORCH_CUDA_ARCH_LIST": "9.0"}, "20860"),
        ("cuda_archs=['7.5', '8.6+PTX']", {"EXTDEPS_CUDA_ARCHS": "80"}, "10800"),
        ("nvcc_flags='-gencode arch=compute_89,code=sm_89'", {}, "10890"),
    ],
)
def test_flags_and_architectures_reach_nvcc(tmp_path, arguments, env, count_and_last):
    extension = f"""Extension('fast', ['fast.c', 'kernel.cu'], openmp=True, {arguments},
        define_macros=[('FOR_ALL', None), ('TEXT', '"a b,c"')],
        extra_compile_args={{'cxx': ['-DFOR_CXX'], 'nvcc': ['-O3', '-DFOR_NVCC', '-Iinclude',
            '--default-stream', 'per-thread', '--compiler-options', '-Wall']}})"""
    folder = project(tmp_path / "a b,c", extension)
    build(write_tree(folder, {"kernel.cu": KERNEL}), env=env)
    assert call(folder, expression="library.answer(), library.last_arch()") == f"6 {count_and_last}"


def test_env_gives_a_working_nvcc(work):
    write_tree(work, {"kernel.cu": "__global__ void nothing() {}"})
    shown = shell("""eval "$(extdeps env nvcc)"; nvcc -c kernel.cu; ls kernel.o
        "$CUDA_HOME/bin/nvcc" --version > one; nvcc --version | cmp - one; echo "${PATH%%:*}" """)
    assert re.fullmatch(r"kernel\.o\n.*/(exports|libraries)-v1/.*bin\n", shown)

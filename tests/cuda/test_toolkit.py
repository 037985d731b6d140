"""Ordinary CUDA projects compile and link with `cuda-toolkit`. None of this needs a GPU."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support.children import run_cli
from support.libraries import write_tree
from toolkit_builds import CMAKE_PROJECT, PLAIN_BUILDS, build_torch_extension, under_toolkit

pytestmark = pytest.mark.cuda

DRIVER = {"libcuda.so.1", "libnvidia-ml.so.1"}
# torch's CPU build has the CUDA headers, but neither their settings nor their libraries.
AS_IF_TORCH_HAD_CUDA = """
import torch
from torch.utils import cpp_extension
if not torch.version.cuda:
    import os
    cpp_extension.CUDA_HOME = cpp_extension._find_cuda_home()
    torch.version.cuda = os.environ["CUDA_MINOR"]
    real = cpp_extension.CUDAExtension
    def without_torch_cuda(*arguments, **options):
        extension = real(*arguments, **options)
        extension.libraries = [name for name in extension.libraries if "_cuda" not in name]
        extension.define_macros.append(("C10_CUDA_NO_CMAKE_CONFIGURE_FILE", None))
        return extension
    cpp_extension.CUDAExtension = without_torch_cuda
"""


@pytest.fixture(params=["12.6", "13.0"])
def minor(request):
    """12.6 is solved, and 13.0 is what the recipes pin."""
    return request.param


def dynamic(path, *tags):
    listing = subprocess.check_output(["readelf", "-d", path], text=True)
    values = re.findall(rf"\((?:{'|'.join(tags)})\).*\[(.*)\]", listing)
    return {part for value in values for part in value.split(":")}


def assert_loads_no_stub(path):
    """Under any name, since programs also open libcuda.so themselves."""
    folders = dynamic(path, "RPATH", "RUNPATH")
    assert folders
    names = [name for folder in folders for name in os.listdir(folder)]
    assert not [name for name in names if name.startswith(("libcuda.so", "libnvidia-ml.so"))]
    loaded = subprocess.check_output(["ldd", path], text=True)
    assert "stubs" not in loaded
    assert {*re.findall(r"(\S+) => not found", loaded)} <= DRIVER


@pytest.mark.tools
def test_a_cmake_project(minor, tmp_path):
    script = f"cmake -S {shlex.quote(str(CMAKE_PROJECT))} -B .; cmake --build . -j 2"
    under_toolkit(script, tmp_path, f"cuda-toolkit=={minor}")
    assert (tmp_path / "version.txt").read_text() == minor
    assert subprocess.check_output(tmp_path / "libraries", text=True).split() == [minor] * 3
    assert dynamic(tmp_path / "libdriver.so", "NEEDED") >= DRIVER
    assert "libstdc++.so.6" in dynamic(tmp_path / "libraries", "NEEDED")  # the compiler's own
    for name in ("kernels", "libraries", "libdriver.so", "indirect"):
        assert_loads_no_stub(tmp_path / name)


def test_plain_compilers(minor, tmp_path):
    script = f"""{PLAIN_BUILDS}
        nvcc "$sources/libraries.cc" -lcublas -lcufft -lcurand -lcusparse -lcusolver -lnvrtc -o all
        gcc -shared -fPIC "$sources/driver.c" -DCUDA_API_PER_THREAD_DEFAULT_STREAM -Wl,-z,defs \
            "$CUDA_HOME"/lib64/stubs/lib*.so -o libdriver.so
        nvcc $LDFLAGS "$sources/indirect.c" -L. -ldriver -o indirect
        nvcc --version
        cuobjdump -sass kernels
    """
    said = under_toolkit(script, tmp_path, env={"EXTDEPS_CUDA": minor})
    assert f"release {minor}," in said and "Function : _Z10double_allPi" in said
    assert subprocess.check_output(tmp_path / "all", text=True).split() == [minor] * 3
    assert dynamic(tmp_path / "driver", "NEEDED") >= DRIVER
    for name in ("kernels", "driver", "all", "libdriver.so"):
        assert_loads_no_stub(tmp_path / name)


@pytest.mark.torch
def test_a_torch_extension(minor, tmp_path):
    import torch

    if torch.version.cuda:  # which refuses another major version
        minor = torch.version.cuda
    env = {"TORCH_CUDA_ARCH_LIST": "8.0", "CUDA_MINOR": minor, "CXXFLAGS": "-O0 -g0"}
    spec = f"cuda-toolkit=={minor}"
    library = build_torch_extension(tmp_path, spec, env, AS_IF_TORCH_HAD_CUDA)
    major = minor.partition(".")[0]
    assert dynamic(library, "NEEDED") >= {f"libcudart.so.{major}", f"libcublas.so.{major}"}
    assert "sm_80" in under_toolkit(f"cuobjdump --list-elf {library.name}", tmp_path, spec)


def test_cub_and_thrust_are_only_those_of_nvcc(tmp_path):
    home = Path(under_toolkit('printf %s "$CUDA_HOME"', tmp_path, "cuda-toolkit==12.6"))
    nvcc_root = (home / "bin/nvcc").resolve().parents[1]
    for name in ("cub", "cuda", "thrust"):
        assert (home / "include" / name).resolve().is_relative_to(nvcc_root)


def test_a_lock_file_pins_every_part_for_both_processors(tmp_path):
    write_tree(tmp_path, {"pyproject.toml": '[tool.extdeps]\nlibraries = ["cuda-toolkit"]'})
    result = run_cli("lock", "--offline", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert sorted(re.findall(r"(\S+) has no download for (.*):", result.stderr)) == [
        ("cuobjdump", "aarch64 with CUDA 12"),
        ("nvcc", "aarch64 with CUDA 12"),
    ]

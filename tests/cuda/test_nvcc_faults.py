"""nvcc's refusals are told apart, and kernels serve the GPUs that they cover."""

import json
import shutil
import subprocess
import sys

import pytest
from support.children import run_cli, run_python
from support.compilers import GXX, script
from support.drivers import stub_driver
from support.libraries import write_tree

from extdeps.cuda.archs import cuda_needed

pytestmark = pytest.mark.cuda

# Without a GPU the kernel is compiled and loaded, and then the call fails.
CALL = """
    import numpy
    source = "__global__ static void mark(@ARGS_DEF) { out_p[0] = 7; } mark<<<1, 1>>>(@ARGS);"
    try:
        extdeps.code((1,), "int32", cuda_src=source)
    except extdeps.DeviceError:
        pass
    except extdeps.Error as error:
        print(type(error).__name__, error)
"""


@pytest.mark.parametrize(("arch", "remedy"), [("52", "EXTDEPS_CUDA=12"), ("990", "+PTX")])
def test_an_unsupported_architecture(arch, remedy):
    said = run_python(CALL, env={"EXTDEPS_CUDA_ARCHS": arch})
    assert said.startswith("ToolchainError") and f"architecture sm_{arch}" in said
    assert remedy in said


def test_a_host_compiler_that_nvcc_rejects(store, tmp_path):
    future = script(tmp_path / "g++", f'exec {GXX} -U__GNUC__ -D__GNUC__=99 -w "$@"')
    assert run_cli("install", "cuda").returncode == 0
    result = run_cli("install", "nvcc", env={"CXX": future})
    assert result.returncode == 1
    assert "does not support the host compiler" in result.stderr and "Set CXX" in result.stderr
    assert not list(store.glob("libraries-v2/nvcc-*"))


def test_a_kernel_serves_the_gpus_that_it_covers(store, tmp_path):
    assert run_python(CALL, env={"EXTDEPS_CUDA_ARCHS": "80"}) == ""
    moved = shutil.move(store, tmp_path / "moved")
    env = {"EXTDEPS_HOME": moved, "EXTDEPS_NO_COMPILE": "1"}
    assert run_python(CALL, env=env | stub_driver(tmp_path / "ampere", gpus=[86])) == ""
    said = run_python(CALL, env=env | stub_driver(tmp_path / "hopper", gpus=[90]))
    assert "it is for the GPU architectures 80, and not for 90" in said


@pytest.fixture(scope="module")
def nvcc_13_1(tmp_path_factory):
    """The variables under which a child process has an nvcc that is newer than a 13.0 driver."""
    site = tmp_path_factory.mktemp("site")
    parts = ["cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime", "cuda-cccl"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*pip, *(f"nvidia-{part}==13.1.*" for part in parts)], check=True)
    return {"PYTHONPATH": site}


def kernels_in(store):
    """The file of each, by its architectures."""
    manifests = {path: json.loads(path.read_text()) for path in store.glob("builds-*/*/*/*.json")}
    return {
        ";".join(manifest["cuda_archs"]): path.with_name(manifest["output"])
        for path, manifest in manifests.items()
        if manifest.get("cuda_archs")
    }


@pytest.mark.parametrize(("supported", "archs"), [(13000, "80+PTX;90"), (13010, "80+PTX")])
def test_machine_code_is_added_for_an_older_driver(store, tmp_path, nvcc_13_1, supported, archs):
    env = stub_driver(tmp_path / "driver", supported, [86, 90]) | {"EXTDEPS_CUDA_ARCHS": "80+PTX"}
    assert run_python(CALL, env=nvcc_13_1 | env) == ""
    assert {name: cuda_needed(file) for name, file in kernels_in(store).items()} == {archs: (13, 1)}


def test_ptx_serves_no_driver_that_is_older_than_its_nvcc(store, tmp_path, nvcc_13_1):
    env = nvcc_13_1 | {"EXTDEPS_CUDA_ARCHS": "80+PTX"}
    assert run_python(CALL, env=env | stub_driver(tmp_path / "ampere", gpus=[86])) == ""
    frozen, old = env | {"EXTDEPS_NO_COMPILE": "1"}, stub_driver(tmp_path / "old", 13000)
    assert run_python(CALL, env=frozen | stub_driver(tmp_path / "new", 13010)) == ""
    said = run_python(CALL, env=frozen | old)
    assert "only PTX, which needs a driver for CUDA 13.1, and this one supports 13.0" in said
    assert run_python(CALL, env=env | old) == ""
    assert set(kernels_in(store)) == {"80+PTX", "80+PTX;90"}


def test_each_spelling_of_a_header_flag_reaches_the_kernel(tmp_path):
    files = {"one.h": "#define ONE 1", "two.h": "#define TWO 1", "own/three.h": "#define THREE 1"}
    write_tree(tmp_path, files)
    flags = f"-imacros one.h --include {tmp_path}/two.h -isystemown"
    program = CALL.replace("= 7", "= ONE + TWO + THREE").replace(
        "cuda_src=source",
        "cuda_src=source, cuda_header='#include <three.h>', extra_flags=sys.argv[1]",
    )
    assert run_python(program, flags, cwd=tmp_path, env={"EXTDEPS_CUDA_ARCHS": "80"}) == ""

"""nvcc's refusals are told apart, and kernels serve the GPUs that they cover."""

import shutil

import pytest
from support.children import run_cli, run_python
from support.compilers import GXX, script
from support.drivers import stub_driver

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
    assert not list(store.glob("libraries-v1/nvcc-*"))


def test_a_kernel_serves_the_gpus_that_it_covers(store, tmp_path):
    assert run_python(CALL, env={"EXTDEPS_CUDA_ARCHS": "80"}) == ""
    moved = shutil.move(store, tmp_path / "moved")
    env = {"EXTDEPS_HOME": moved, "EXTDEPS_NO_COMPILE": "1"}
    assert run_python(CALL, env=env | stub_driver(tmp_path / "ampere", gpus=[86])) == ""
    said = run_python(CALL, env=env | stub_driver(tmp_path / "hopper", gpus=[90]))
    assert "it is for the GPU architectures 80, and not for 90" in said

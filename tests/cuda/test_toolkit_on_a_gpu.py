"""What `cuda-toolkit` builds runs on the real driver, and never on its stubs."""

import subprocess

import pytest
from support.children import run_python
from toolkit_builds import PLAIN_BUILDS, build_torch_extension, under_toolkit

pytestmark = pytest.mark.gpu


def test_programs_that_were_linked_with_the_stubs(real_gpu, tmp_path):
    under_toolkit(PLAIN_BUILDS, tmp_path)
    assert subprocess.check_output(tmp_path / "kernels", text=True) == "42\n"
    subprocess.run(tmp_path / "driver", check=True)


def test_a_torch_extension(torch_cuda, tmp_path):
    program = """
        import torch
        torch.ops.load_library(sys.argv[1])
        print(torch.ops.scaling.scale(torch.arange(4.0, device="cuda"), 1.5).tolist())
    """
    assert run_python(program, build_torch_extension(tmp_path)) == "[0.0, 1.5, 3.0, 4.5]"

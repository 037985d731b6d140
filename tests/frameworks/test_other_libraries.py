"""torch's and JAX's arrays on the CPU, and living in one process with torch."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support.children import finish, run_python, start

import extdeps

pytestmark = pytest.mark.torch

A = np.arange(16, dtype="f4").reshape(4, 4)


def test_tensors_come_back_as_tensors(matmul, torch):
    a = torch.from_numpy(A)
    negated = torch._neg_view(-a)
    for first, second in ((a, a), (a.t().contiguous().t(), A), (A, negated)):
        result = matmul(first, second)
        assert type(result) is torch.Tensor
        np.testing.assert_array_equal(result, A @ A)
    assert type(matmul(A, A, like=a)) is torch.Tensor
    assert type(matmul(a, a, like=A)) is np.ndarray


def test_a_tensor_as_out_may_be_an_input(matmul, torch):
    a = torch.tensor(A)
    version = a._version
    assert matmul(a, a, out=a) is a
    np.testing.assert_array_equal(a, A @ A)
    assert a._version > version


def test_tensors_that_ops_cannot_take(matmul, torch):
    a = torch.tensor(A)
    for given, words in (
        (a.to_sparse(), "sparse"),
        (a.to("meta"), "on cpu and on meta"),
        (a.to(torch.float8_e4m3fn), "dtype torch.float8"),
        (a.bfloat16(), "bfloat16"),
    ):
        with pytest.raises(extdeps.Error, match=words):
            matmul(a, given)
    with pytest.raises(ValueError, match="strided"):
        matmul(a, a, out=torch.empty(4, 4).t())


@pytest.mark.parametrize("checks", ["jax_checks.py", "jax_effect_checks.py"])
def test_jax(checks, matmul, shared_store, tmp_path):
    # In a child, since JAX's threads would warn at every later fork of this process.
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'jax'}"]
    command = [sys.executable, "-m", "pytest", *options, Path(__file__).with_name(checks)]
    result = finish(
        start(
            command,
            {"TEST_STORE": shared_store, "PYTEST_ADDOPTS": None, "PYTEST_XDIST_WORKER": None},
        )
    )
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("imports", ["import torch; mkl = load()", "mkl = load(); import torch"])
def test_loading_beside_torch_changes_nothing(imports):
    program = f"""
import extdeps, multiprocessing, numpy as np
load = lambda: extdeps.load("mkl")
{imports}
x, w = torch.rand(2, 16, 20, 20), torch.rand(16, 16, 3, 3)
assert torch.allclose(mkl.conv(x, w), torch.nn.functional.conv2d(x, w), rtol=1e-4)
assert np.float32(1e-40) * np.float32(1) > 0, "subnormals are flushed"
def work(_):
    return float(mkl.conv(x.numpy(), w.numpy()).sum())
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(work, range(2)).get(60) == [work(0)] * 2)
"""
    assert run_python(program) == "True"

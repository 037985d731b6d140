"""The mkl ops and inline code, built by other compilers than Debian's g++."""

import os
import shutil

import pytest
from support.children import run_python

pytestmark = pytest.mark.tools

COMPILERS = {
    "clang++, whose OpenMP is not oneDNN's": {"CXX": "clang++"},
    "g++ 11 for glibc 2.28": {"CXX": f"{os.uname().machine}-conda-linux-gnu-g++"},
}
PROGRAM = """
    import multiprocessing, os, numpy as np
    mkl = extdeps.load("mkl")

    def products(_):
        shapes = (300, 300, 300), (1, 2000, 900), (900, 2000, 1), (8, 1024, 1024), (20, 512, 512)
        ones = ((np.ones((m, k), "f4"), np.ones((k, n), "f4")) for m, k, n in shapes)
        return all((mkl.matmul(a, b) == len(b)).all() for a, b in ones)

    before = len(os.listdir("/proc/self/task"))
    assert products(0)
    added = len(os.listdir("/proc/self/task")) - before
    assert added <= 2 * 3, f"{added} threads: oneDNN started its own in each of ours"
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(products, [0]).get(60) == [True]
    x = np.float16([1.5])
    print(extdeps.code(x.shape, x.dtype, [x], cpu_src="@out(0) = @in0(0) * 3;"))
"""


@pytest.mark.parametrize("compiler", COMPILERS)
def test_ops_build_run_and_survive_a_fork(compiler):
    settings = COMPILERS[compiler]
    assert shutil.which(settings["CXX"]), "this compiler is missing: .ci/run installs it"
    assert run_python(PROGRAM, env={**settings, "OMP_NUM_THREADS": 4}) == "[4.5]"

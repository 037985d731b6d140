"""Our shapes and descriptors against the real cuDNN, whose descriptors work without a GPU."""

import os
from itertools import product
from pathlib import Path

import pytest
from support import children
from support.conv_problems import seeded

import extdeps

pytestmark = pytest.mark.cuda

HERE = Path(__file__).parent
DTYPES = "float16", "bfloat16", "float32", "float64"


def compare_shapes(count):
    ops = extdeps.compile_custom_ops(
        [HERE / "cudnn_shape_op.h", HERE / "cudnn_shape_op.cc"],
        extra_flags=[f"-I{HERE.parents[1] / 'recipes' / 'cudnn' / 'ops'}"],
        needs=["cudnn"],
    )
    for seed in range(count):
        problem = seeded(seed, rank=2 + seed % 2)
        numbers = *problem.stride, *problem.padding, *problem.dilation, problem.groups
        arguments = *problem.inputs("y"), numbers, *problem.formats
        for dtype, channels_last in product(DTYPES, [False, True]):
            ours, theirs = ops.cudnn_shape(*arguments, dtype, channels_last)
            assert ours.tolist() == theirs.tolist(), problem
    return count


def test_our_shapes_are_cudnns():
    # In a child, since a process that has loaded cuDNN is bound to that copy.
    code = "import test_cudnn_shapes; print(test_cudnn_shapes.compare_shapes(300))"
    folders = os.pathsep.join(map(str, (HERE, HERE.parent)))
    assert children.run_python(code, env={"PYTHONPATH": folders}) == "300"

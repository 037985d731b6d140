"""Without a GPU, a call compiles, links and loads its kernel before it fails."""

from functools import partial

import numpy as np
import pytest
from support import inline_cuda

import extdeps
from extdeps.cuda.driver import driver

pytestmark = pytest.mark.cuda

X = np.arange(6, dtype="float32").reshape(2, 3)
SQUARE = """
__device__ static float square(float value) { return value * value; }
__global__ static void kernel(@ARGS_DEF, float scale) {
    @PRECALC
    for (int j = threadIdx.x; j < min(1024, x_shape1); j += blockDim.x)
        @out(blockIdx.x, j) = scale * square(@x(blockIdx.x, j));
}
kernel<<<x_shape0, 32>>>(@ARGS, data["scale"]);
"""
GRADIENT = """
__global__ static void kernel(@ARGS_DEF) {
    @PRECALC
    int i = blockIdx.x, j = threadIdx.x;
    @out(i, j) = 2 * @dout(i, j) * @pout(i, j) / @x(i, j);
}
kernel<<<x_shape0, x_shape1>>>(@ARGS);
"""


@pytest.fixture(autouse=True)
def one_architecture(monkeypatch):
    if driver().version is None:
        monkeypatch.setenv("EXTDEPS_CUDA_ARCHS", "80")


def check(call, expected):
    if driver().version is None:
        with pytest.raises(extdeps.DeviceError, match=r"needs a GPU, and .*driver"):
            call()
    else:
        np.testing.assert_allclose(call(), expected, rtol=1e-6)


def test_lifted_kernels(compiled_kernels):
    snippet = {"cuda_src": SQUARE, "cuda_header": "@alias(x, in0)", "data": {"scale": 2}}
    check(lambda: extdeps.code(X.shape, X.dtype, [X], **snippet), 2 * X * X)
    assert ["cuda kernel code" in line for line in compiled_kernels()] == [True]


def test_launches_with_and_without_the_callers_stream():
    source = """
        __inline_static__ half one() { return half(1.0f); }
        __global__ void add(in0_type* x, out_type* y) { y[threadIdx.x] += x[threadIdx.x] + one(); }
        checkCudaErrors(cudaMemsetAsync(out_p, 0, out->size, stream));
        add<<<1, in0->num, 0, stream>>>(in0_p, out_p);
        add<<<1, in0->num>>>(in0_p, out_p);
    """
    x = X.astype("float16")
    check(lambda: extdeps.code(x.shape, x.dtype, [x], cuda_src=source), 2 * (x + 1))


@pytest.mark.torch
def test_a_gradient_source(monkeypatch, compiled_kernels):
    import torch

    x = torch.tensor(X + 1, requires_grad=True)
    monkeypatch.setenv("EXTDEPS_COMPILE_ALL", "1")  # without a GPU, no backward pass is reached
    snippet = {"cuda_src": SQUARE, "cuda_header": "@alias(x, in0)", "data": {"scale": 1}}
    forward = partial(extdeps.code, x.shape, x.dtype, [x], **snippet, cuda_grad_src=[GRADIENT])
    check(lambda: torch.autograd.grad(forward().sum(), x)[0], 2 * (X + 1))
    assert compiled_kernels()[-1].count("float32/2") == 5  # in0, dout, pout0, pout and out


def test_an_op_with_a_kernel_for_each_device(op_sources, compiled_kernels):
    axpy = extdeps.compile_custom_ops(list((op_sources / "cuda").glob("axpy_op.*"))).axpy
    np.testing.assert_array_equal(axpy(2, X, X, on_cpu=True), 3 * X)
    check(lambda: axpy(2, X, X), 3 * X)
    assert "cuda kernel axpy[T=float32]" in compiled_kernels()[-1]


def test_a_cu_file_is_linked_in(op_sources):
    files = [op_sources / "cuda" / name for name in ("iota_op.h", "iota_op.cc", "launch.cu")]
    iota = extdeps.compile_custom_ops(files).iota
    check(lambda: iota(5), range(5))


def test_thrust_and_curand_need_no_include_and_no_naming():
    check(lambda: inline_cuda.sort(X[0, ::-1].copy()), X[0])


def test_nvcc_reports_at_the_line_of_the_snippet():
    source = "__global__ void kernel(@ARGS_DEF) {\n@PRECALC\n@out(0) = nil;\n}"
    with pytest.raises(extdeps.CompileError, match=r'cuda_src\(3\): error: identifier "nil"'):
        extdeps.code([1], "int32", cuda_src=source)


def test_nvcc_reports_at_the_users_file_and_line(op_sources, tmp_path):
    for file in (op_sources / "cuda").glob("axpy_op.*"):
        (tmp_path / file.name).write_text(file.read_text().replace("a * x[i]", "nil"))
    axpy = extdeps.compile_custom_ops(tmp_path).axpy
    with pytest.raises(
        extdeps.CompileError, match=rf'{tmp_path}/axpy_op\.cc\(19\): error: .*"nil"'
    ):
        axpy(2, X, X)


def test_specifiers_beside_auto_parallel_and_arithmetic_in_device_code():
    count, lines = len(inline_cuda.HEADS), enumerate(inline_cuda.ARITHMETIC)
    source = inline_cuda.SPECIFIED + (
        "__global__ void compute(int* y, float rcount) {"
        + "".join(f"y[{at}] = 100 * float({text});" for at, text in lines)
        + f"}} compute<<<1, 1>>>(out_p + {count}, 0.25);"
        + "".join(f"set{at}(1, 0, out_p + {at});" for at in range(count))
    )
    expected = [*range(count), *(int(100 * value) for value in inline_cuda.ARITHMETIC.values())]
    check(lambda: extdeps.code([len(expected)], "int32", cuda_src=source), expected)


def test_a_source_uses_more_of_thrust_and_cub_than_it_includes():
    header = """struct DotOp : Op {
        Var *x, *y;
        DotOp(Var* x) : x(x), y(create_output({}, x->ns)) {
            flags.set(NodeFlags::_cuda), flags.set(NodeFlags::_cpu, 0);
        }
        const char* name() const override { return "dot"; }
        void run() override;
    };"""
    source = """
        #include <thrust/device_ptr.h>
        static_assert(sizeof(cub::DoubleBuffer<int>) > 0 && sizeof(cub::DeviceHistogram) > 0);
        void DotOp::run() {
            using namespace thrust;
            device_ptr<float> first(x->ptr<float>()), sum(y->ptr<float>());
            *sum = inner_product(first, first + x->num, make_constant_iterator(2.0f), 0.0f);
        }
    """
    check(lambda: extdeps.compile_custom_op(header, source, "dot")(X), 2 * X.sum())
    snippet = {"cuda_header": "#include <thrust/device_ptr.h>"}
    snippet["cuda_src"] = "thrust::sequence(thrust::device, out_p, out_p + 3);"
    check(lambda: extdeps.code([3], "int32", **snippet), range(3))

"""Inline CUDA for tests on a GPU and on the stand-ins."""

import math

import extdeps

_CONSTRUCT = "@python.jittor.auto_parallel(1)"
HEADS = [
    f"__inline_static__\n{_CONSTRUCT}\nvoid",
    f"{_CONSTRUCT} __inline_static__ void",
    f"static inline // a comment\n{_CONSTRUCT} void",
    f"template <class T = int>\n__inline_static__\n{_CONSTRUCT} void",
    f"__inline_static__ {_CONSTRUCT} template <int N = (2 > 1)> void",
    f"[[maybe_unused]] __attribute__((hot)) static {_CONSTRUCT} void __attribute__((hot))",
    f"#if 1 + 1\n__inline_static__\n#endif\n{_CONSTRUCT} void",
]
SPECIFIED = "".join(
    f"{head} set{at}(int n, int i, int* y) noexcept {{ y[i] = {at}; }}\n"
    for at, head in enumerate(HEADS)
)
ARITHMETIC = {
    "@expand_op(mean, float16, 1, int, 6, int)": 2.5,  # where rcount is 0.25
    "@expand_op(mean, int, 1, int, 8, int)": 3,
    "@expand_op(init_mean, float)": 0,
    "@expand_op(pow, int, 2, int, 10, int)": 1024,
    "@expand_op(less, bool, 1.25, float, float16(1.5f), float16)": 1,
    "@expand_op(not_equal, float16, 1LL << 60, int64, (1LL << 60) + 1, int64)": 1,
    "@expand_op(logical_and, int, 0.5, float, 2, int)": 1,
    "@expand_op(logical_xor, bool, 1, int, 2, int)": 0,
    "@expand_op(logical_not, bool, 0.5)": 0,
    "@expand_op(bitwise_and, uint8, @expand_op(init_bitwise_and, uint8), uint8, 130, int)": 130,
    "@expand_op(bitwise_not, bool, true)": 0,
    "@expand_op(bitwise_not, int, 5)": -6,
    "@expand_op(floor, int, -1.5)": -2,
    "@expand_op(ceil, float16, 1.25f)": 2,
    "@expand_op(abs, float, -2.5)": 2.5,
    "@expand_op(negative, int, @expand_op(cast, int, 2.5))": -2,
    "@expand_op(tanh, float64, 1)": math.tanh(1),
}


def gram(x):
    header = """
        #include <cublas_v2.h>
        namespace jittor { extern cublasHandle_t cublas_handle; }
    """
    source = """
        cublasHandle_t& handle = cublas_handle;
        float one = 1, zero = 0;
        index_t n = in0_shape0, k = in0_shape1;
        checkCudaErrors(cublasGemmEx_64(
            handle, CUBLAS_OP_T, CUBLAS_OP_N, n, n, k, &one, in0_p, CUDA_R_32F, k, in0_p,
            CUDA_R_32F, k, &zero, out_p, CUDA_R_32F, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    """
    return extdeps.code([x.shape[0]] * 2, "float32", [x], cuda_src=source, cuda_header=header)


def relu(x):
    source = """
        @python.jittor.auto_parallel(2, block_num=128)
        void relu(int rows, int row, int columns, int column, @ARGS_DEF) {
            @PRECALC
            auto least = numeric_min<float>() + float(@expand_op(init_maximum, float16));
            if (@in0(row, column) < least + @expand_op(log, float, 1)) return;
            @out(row, column) = @expand_op(maximum, float, @in0(row, column), float, 0, int);
        }
        (void)stream;
        relu(in0_shape0, 0, in0_shape1, 0, @ARGS);
    """
    header = '#include "misc/cuda_limits.h"'
    return extdeps.code(x.shape, "float32", [x], cuda_src=source, cuda_header=header)


def poke(at=-1, cleared=0):
    source = """__global__ void poke(@ARGS_DEF, int at) { @out(at) = 1; }
        if (data["at"] >= 0) poke<<<1, 1>>>(@ARGS, data["at"]);
        cudaMemset(out_p, 0, 4 * data["cleared"]);
    """
    return extdeps.code([3], "float32", cuda_src=source, data={"at": at, "cleared": cleared})


def sort(x):
    source = """
        static_assert(sizeof(curandState) > 0);
        cudaMemcpy(out_p, in0_p, in0->size, cudaMemcpyDefault);
        thrust::device_ptr<float> first(out_p);
        thrust::sort(thrust::device, first, first + out->num);
    """
    header = "#include <curand_kernel.h>"
    return extdeps.code(x.shape, "float32", [x], cuda_src=source, cuda_header=header)

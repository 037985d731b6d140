// cuBLAS's general products, by plain loops. Settings that would lose precision get a complaint.
#include <cublas_v2.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "elements.h"

struct cublasContext {
    int device = standin::current_device();
    cudaStream_t stream = nullptr;
    int math = CUBLAS_DEFAULT_MATH;
    void* workspace = nullptr;
    size_t workspace_bytes = 0;
    std::atomic<int> users{0};
};

namespace {

// A batch of column-major matrices: (rows, columns) once `operation` has been applied.
struct Matrices {
    const void* address;
    cudaDataType type;
    cublasOperation_t operation;
    int64_t rows, columns, leading, stride;

    bool is_transposed() const { return operation != CUBLAS_OP_N; }
    bool is_valid() const {
        return unsigned(operation) <= CUBLAS_OP_C && rows >= 0 && columns >= 0 &&
               leading >= std::max<int64_t>(1, is_transposed() ? columns : rows);
    }
    int64_t index(int64_t batch, int64_t row, int64_t column) const {
        return batch * stride + (is_transposed() ? row * leading + column : column * leading + row);
    }
    size_t span(int64_t count) const {
        return rows && columns ? index(count - 1, rows - 1, columns - 1) + 1 : 0;
    }
    bool is_held(const char* what, int64_t count) const {
        return standin::holds(what, address, span(count) * standin::element_size(type));
    }
    standin::Elements elements(const char* what, int64_t count) const {
        return {what, address, type, span(count)};
    }
};

bool is_supported(cudaDataType type, cublasComputeType_t compute) {
    if (compute == CUBLAS_COMPUTE_64F) return type == CUDA_R_64F;
    if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) return type == CUDA_R_32F;
    return compute == CUBLAS_COMPUTE_32F &&
           (type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF);
}

void check_precision(int math, cudaDataType type) {
    constexpr int no_reduction = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    int mode = math & ~no_reduction;
    if (mode != CUBLAS_DEFAULT_MATH && mode != CUBLAS_PEDANTIC_MATH) {
        standin::complain("this math mode narrows the inputs");
    }
    if (standin::element_size(type) == 2 && !(math & no_reduction)) {
        standin::complain("partial sums may be added in 16 bits");
    }
}

cublasStatus_t multiply(const char* call, cublasContext& handle, const void* alpha, Matrices a,
                        Matrices b, const void* beta, Matrices c, int64_t count,
                        cublasComputeType_t compute) {
    if (!a.is_valid() || !b.is_valid() || !c.is_valid() || count < 0 || !alpha || !beta) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    if (a.type != c.type || b.type != c.type || !is_supported(c.type, compute)) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    check_precision(handle.math, c.type);
    std::string line = call;
    for (int64_t size : {c.rows, c.columns, a.columns, count}) line += " " + std::to_string(size);
    if (!standin::queue(line, handle.device, handle.stream)) return CUBLAS_STATUS_EXECUTION_FAILED;
    if (handle.stream && !handle.workspace) {
        standin::complain("streams that share a handle's own workspace give varying results");
    }
    if (count == 0 || c.span(count) == 0) return CUBLAS_STATUS_SUCCESS;
    if (!a.is_held("A", count) || !b.is_held("B", count) || !c.is_held("C", count) ||
        (handle.workspace &&
         !standin::holds("the workspace", handle.workspace, handle.workspace_bytes))) {
        return CUBLAS_STATUS_EXECUTION_FAILED;
    }
    if (count > 1 && size_t(c.stride) < c.span(1)) standin::complain("a batch's results overlap");
    // A product this large is only logged.
    if (a.span(count) + b.span(count) > INT32_MAX) return CUBLAS_STATUS_SUCCESS;

    auto left = a.elements("A", count), right = b.elements("B", count),
         out = c.elements("C", count);
    standin::Range workspace = {handle.workspace, handle.workspace ? handle.workspace_bytes : 0};
    for (standin::Range input : {left.range(), right.range()}) {
        standin::require_apart("C and an input", out.range(), input);
        standin::require_apart("the workspace and an input", workspace, input);
    }
    standin::require_apart("the workspace and C", workspace, out.range());
    left.is_read_as_tf32 = right.is_read_as_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    double scale = standin::read_scalar(alpha, compute == CUBLAS_COMPUTE_64F);
    double kept = standin::read_scalar(beta, compute == CUBLAS_COMPUTE_64F);
    standin::perform(handle.stream, [=] {
        for (int64_t batch = 0; batch < count; batch++) {
            for (int64_t i = 0; i < c.rows; i++) {
                for (int64_t j = 0; j < c.columns; j++) {
                    double sum = 0;
                    for (int64_t k = 0; k < a.columns; k++) {
                        sum += left[a.index(batch, i, k)] * right[b.index(batch, k, j)];
                    }
                    out.blend(c.index(batch, i, j), scale * sum, kept);
                }
            }
        }
    });
    return CUBLAS_STATUS_SUCCESS;
}

template <class Work>
cublasStatus_t with(cublasHandle_t handle, Work work) {
    if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
    if (handle->users++) standin::complain("two threads use one cuBLAS handle at once");
    cublasStatus_t status = work();
    return handle->users--, status;
}

}  // namespace

size_t cublasGetCudartVersion() { return CUDART_VERSION; }

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
    const int parts[] = {CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH};
    return *value = parts[type], CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t) { return "the stand-in refused the call"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    standin::record("cublasCreate");
    standin::block("cublasCreate");
    return *handle = new cublasContext, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    standin::complain("cublasDestroy waits for the whole device");
    return delete handle, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    return with(handle, [&] {
        handle->stream = stream;
        handle->workspace = nullptr;
        return CUBLAS_STATUS_SUCCESS;
    });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
    return with(handle, [&] {
        if (uintptr_t(workspace) % 256) return CUBLAS_STATUS_INVALID_VALUE;
        if (bytes < 16 << 10) standin::complain("so small a workspace may make a product fail");
        handle->workspace = workspace;
        handle->workspace_bytes = bytes;
        return CUBLAS_STATUS_SUCCESS;
    });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
    return with(handle, [&] { return handle->math = math, CUBLAS_STATUS_SUCCESS; });
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t on_a,
                               cublasOperation_t on_b, int64_t m, int64_t n, int64_t k,
                               const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
                               const void* b, cudaDataType b_type, int64_t ldb, const void* beta,
                               void* c, cudaDataType c_type, int64_t ldc,
                               cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx_64(handle, on_a, on_b, m, n, k, alpha, a, a_type, lda, 0, b,
                                         b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute,
                                         algorithm);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int64_t ldc, long long c_stride, int64_t count,
    cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    if (algorithm != CUBLAS_GEMM_DEFAULT) return CUBLAS_STATUS_NOT_SUPPORTED;
    return with(handle, [&] {
        return multiply("cublasGemm", *handle, alpha, {a, a_type, on_a, m, k, lda, a_stride},
                        {b, b_type, on_b, k, n, ldb, b_stride}, beta,
                        {c, c_type, CUBLAS_OP_N, m, n, ldc, c_stride}, count, compute);
    });
}

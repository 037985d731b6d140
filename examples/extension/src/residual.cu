#include <cublas_v2.h>
#include <cusparse.h>

#include <memory>
#include <stdexcept>

#include "problem.h"

namespace {

void check(cudaError_t status) {
    if (status) throw std::runtime_error(cudaGetErrorString(status));
}
void check(cublasStatus_t status) {
    if (status) throw std::runtime_error(cublasGetStatusString(status));
}
void check(cusparseStatus_t status) {
    if (status) throw std::runtime_error(cusparseGetErrorString(status));
}

// Keeps what was made on the GPU, and frees it however the function ends.
class Resources {
public:
    ~Resources() {
        while (!held_.empty()) held_.pop_back();
    }

    template <class T, class Free>
    T* hold(T* resource, Free free) {
        held_.emplace_back(resource, free);
        return resource;
    }

    void* allocate(size_t bytes) {
        void* memory = nullptr;
        check(cudaMalloc(&memory, bytes));
        return hold(memory, cudaFree);
    }

    template <class T>
    T* upload(const std::vector<T>& host) {
        void* memory = allocate(host.size() * sizeof(T));
        check(cudaMemcpy(memory, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
        return static_cast<T*>(memory);
    }

    cusparseDnVecDescr_t vector(double* data, size_t size) {
        cusparseDnVecDescr_t described;
        check(cusparseCreateDnVec(&described, size, data, CUDA_R_64F));
        return hold(described, cusparseDestroyDnVec);
    }

private:
    std::vector<std::shared_ptr<void>> held_;
};

__global__ void subtract(double* y, const double* b, int size) {
    const int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < size) y[at] -= b[at];
}

void multiply(Resources& gpu, const Problem& problem, double* product) {
    cusparseSpMatDescr_t a;
    check(cusparseCreateCsr(&a, problem.rows(), problem.x.size(), problem.values.size(),
                            gpu.upload(problem.row_starts), gpu.upload(problem.columns),
                            gpu.upload(problem.values), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
    gpu.hold(a, cusparseDestroySpMat);
    cusparseHandle_t sparse;
    check(cusparseCreate(&sparse));
    gpu.hold(sparse, cusparseDestroy);
    const auto x = gpu.vector(gpu.upload(problem.x), problem.x.size());
    const auto y = gpu.vector(product, problem.rows());
    const double one = 1, zero = 0;
    size_t bytes = 0;
    check(cusparseSpMV_bufferSize(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a, x, &zero, y,
                                  CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes));
    check(cusparseSpMV(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a, x, &zero, y, CUDA_R_64F,
                       CUSPARSE_SPMV_ALG_DEFAULT, gpu.allocate(bytes)));
}

}  // namespace

double residual_on_gpu(const Problem& problem) {
    const int rows = problem.rows(), threads = 256;
    if (rows == 0) return 0;
    Resources gpu;
    double* gaps = gpu.upload(std::vector<double>(rows));
    multiply(gpu, problem, gaps);
    subtract<<<(rows + threads - 1) / threads, threads>>>(gaps, gpu.upload(problem.b), rows);
    check(cudaGetLastError());
    cublasHandle_t blas;
    check(cublasCreate(&blas));
    gpu.hold(blas, cublasDestroy);
    double norm = 0;
    check(cublasDnrm2(blas, rows, gaps, 1, &norm));
    return norm;
}

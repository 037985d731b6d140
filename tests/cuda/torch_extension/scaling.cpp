// torch's header includes cusparse.h, cublas_v2.h, cublasLt.h and cusolverDn.h.
#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

void launch_scale(float* values, int count, float factor, cudaStream_t stream);

// Each product is rounded to half precision.
at::Tensor scale(const at::Tensor& input, double factor) {
    at::Tensor result = input.contiguous().clone();
    launch_scale(result.data_ptr<float>(), result.numel(), factor,
                 c10::cuda::getCurrentCUDAStream());
    return result;
}

int64_t cublas_major() {
    int major = 0;
    TORCH_CHECK(cublasGetProperty(MAJOR_VERSION, &major) == CUBLAS_STATUS_SUCCESS);
    return major;
}

TORCH_LIBRARY(scaling, library) {
    library.def("scale", scale);
    library.def("cublas_major", cublas_major);
}

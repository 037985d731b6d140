// Calls each library in a way that needs no GPU, and prints CUDA's version as each part has it.
#include <cublas_v2.h>
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nvrtc.h>
#include <nvtx3/nvToolsExt.h>

#include <iostream>

int main() {
    int number = 0, runtime = 0, major = 0, minor = 0;
    nvtxMarkA("start");
    if (cublasGetProperty(MAJOR_VERSION, &number) || cufftGetVersion(&number) ||
        curandGetVersion(&number) || cusparseGetProperty(MAJOR_VERSION, &number) ||
        cusolverGetProperty(MAJOR_VERSION, &number) || cudaRuntimeGetVersion(&runtime)) {
        return 1;
    }
    // To compile, NVRTC must find a second library of its own.
    nvrtcProgram program;
    if (nvrtcCreateProgram(&program, "__global__ void nothing() {}", "a.cu", 0, nullptr, nullptr) ||
        nvrtcCompileProgram(program, 0, nullptr) || nvrtcVersion(&major, &minor)) {
        return 2;
    }
    std::cout << CUDART_VERSION / 1000 << '.' << CUDART_VERSION % 1000 / 10 << ' ' << runtime / 1000
              << '.' << runtime % 1000 / 10 << ' ' << major << '.' << minor << '\n';
}

#include <cublas_v2.h>
#include <cuda.h>
#include <stdio.h>

__device__ int twice(int value);

__global__ void double_all(int* values) { values[threadIdx.x] = twice(values[threadIdx.x]); }

int main() {
    int major = 0, *value = nullptr;
    if (cuInit(0) || cublasGetProperty(MAJOR_VERSION, &major)) return 1;
    if (cudaMallocManaged(&value, sizeof(int))) return 2;
    *value = 21;
    double_all<<<1, 1>>>(value);
    if (cudaDeviceSynchronize()) return 3;
    printf("%d\n", *value);
}

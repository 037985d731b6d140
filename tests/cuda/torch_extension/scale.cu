#include <c10/util/Half.h>
#include <cuda_runtime.h>

__global__ void scale_all(float* values, int count, float factor) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) values[index] = c10::Half(values[index] * factor);
}

void launch_scale(float* values, int count, float factor, cudaStream_t stream) {
    scale_all<<<(count + 255) / 256, 256, 0, stream>>>(values, count, factor);
}

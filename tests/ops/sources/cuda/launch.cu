__global__ void iota(int* values) { values[threadIdx.x] = threadIdx.x; }

void launch_iota(int* values, int count, cudaStream_t stream) { iota<<<1, count, 0, stream>>>(values); }

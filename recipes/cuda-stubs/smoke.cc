// A program that is linked with a stub starts only where there is a driver, so this one is not.
#include <cuda.h>
#include <nvml.h>

int main() { return NVML_API_VERSION == CUDA_VERSION / 1000 ? 0 : 1; }

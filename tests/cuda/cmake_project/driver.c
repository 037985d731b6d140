#include <cuda.h>
#include <cudaProfiler.h>
#include <nvml.h>

// The headers give several of these a suffix, which also depends on the default stream.
int use_the_driver(void) {
    CUdevice device;
    CUcontext context;
    CUdeviceptr memory;
    unsigned count = 0;
    return cuInit(0) || cuDeviceGet(&device, 0) || cuDevicePrimaryCtxRetain(&context, device) ||
           cuCtxSetCurrent(context) || cuMemAlloc(&memory, 4) || cuMemsetD8(memory, 0, 4) ||
           cuStreamSynchronize(0) || cuProfilerStop() || nvmlInit() || nvmlDeviceGetCount(&count) ||
           !nvmlErrorString(NVML_SUCCESS);
}

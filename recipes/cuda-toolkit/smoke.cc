// Each part has a test of its own. This one shows that they go into one program.
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nvml.h>
#include <nvrtc.h>
#include <nvtx3/nvToolsExt.h>

#include "extdeps/cuda_smoke.h"

int main() {
    cudaError_t (*volatile start_profiler)() = cudaProfilerStart;
    SMOKE_EXPECT(start_profiler, "the runtime has no cudaProfilerStart");
    int major = 0, minor = 0;
    SMOKE_CHECK(nvrtcVersion(&major, &minor));
    SMOKE_EXPECT(major == CUDA_VERSION / 1000,
                 "CUDA majors are mixed: NVRTC is %d, and the driver's header %d", major,
                 CUDA_VERSION);
}

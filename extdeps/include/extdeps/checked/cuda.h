// The checks of a checked build on a GPU. They wait for the stream, so a graph capture has none.
#pragma once
#include "extdeps/checked/guards.h"
#include "helper_cuda.h"

namespace extdeps {

struct DeviceMemory {
    static bool can_guard() { return !is_being_captured(); }
    static void fill(void* target, int byte, size_t bytes) {
        checkCudaErrors(cudaMemsetAsync(target, byte, bytes, current_stream()));
    }
    static void copy(void* target, const void* source, size_t bytes) {
        checkCudaErrors(
            cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, current_stream()));
    }
    static void wait() { checkCudaErrors(cudaStreamSynchronize(current_stream())); }
};

static inline void report_device_code() {
#ifdef __CUDACC__
    if (cudaPeekAtLastError() != cudaSuccess || !DeviceMemory::can_guard()) return;
    BadIndex bad;
    void* address;
    checkCudaErrors(cudaGetSymbolAddress(&address, bad_index_on_device));
    DeviceMemory::copy(&bad, address, sizeof bad);
    DeviceMemory::fill(address, 0, sizeof bad);
    DeviceMemory::wait();
    if (bad.line) report(bad);
#endif
}

template <class Step>
static void run_guarded_anywhere(Step step) {
    if (current_device().type != EXTDEPS_CUDA) return run_guarded<HostMemory>(step);
    run_guarded<DeviceMemory>([&] {
        step();
        report_device_code();
    });
}

}  // namespace extdeps

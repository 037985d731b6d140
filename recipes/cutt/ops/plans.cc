#include "plans.h"

#include <cutt.h>
#include <stdexcept>

#include "extdeps/plan_cache.h"
#include "extdeps/stream_relay.h"

// How cuTT gets memory for a plan's tables. It exports these, but cutt.h leaves them out.
extern void (*custom_cuda_malloc)(void** memory, size_t bytes, size_t& allocation);
extern void (*custom_cuda_free)(void* memory, size_t bytes, size_t& allocation);

namespace extdeps::cutt {
namespace {

// cuTT's table of plans has no lock, so we call it only while one of these lives. Meanwhile it
// allocates in stream order: its own cudaMalloc and cudaFree may wait for the whole device.
class Turn {
public:
    Turn() {
        int has_pools = 0;  // a virtual GPU may have none, and then no stream-ordered memory
        checkCudaErrors(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported,
                                               current_device().id));
        pthread_mutex_lock(&mutex_);
        former_allocate_ = custom_cuda_malloc;
        former_free_ = custom_cuda_free;
        if (!has_pools) return;
        custom_cuda_malloc = [](void** memory, size_t bytes, size_t&) {
            checkCudaErrors(cudaMallocAsync(memory, bytes, current_stream()));
        };
        custom_cuda_free = [](void* memory, size_t, size_t&) {
            cudaFreeAsync(memory, current_stream());  // a destructor calls this: it must not throw
        };
    }
    Turn(const Turn&) = delete;
    ~Turn() {
        custom_cuda_malloc = former_allocate_;
        custom_cuda_free = former_free_;
        pthread_mutex_unlock(&mutex_);
    }

private:
    static inline pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
    decltype(custom_cuda_malloc) former_allocate_;
    decltype(custom_cuda_free) former_free_;
};

class Plan {
public:
    explicit Plan(Transpose transpose) {
        tables_.use([&] {
            checkCudaErrors(cuttPlan(&handle_, transpose.rank, transpose.extents,
                                     transpose.permutation, transpose.word_bytes,
                                     current_stream()));
        });
    }
    // The plan's own stream may be gone, so the current one frees its tables.
    ~Plan() {
        tables_.catch_up();
        cuttDestroy(handle_);
    }

    void execute(void* input, void* output) {
        tables_.use([&] { checkCudaErrors(cuttExecute(handle_, input, output)); });
    }

private:
    cuttHandle handle_ = 0;
    StreamRelay tables_;
};

struct PlanKey {
    Transpose transpose;
    cudaStream_t stream;  // a plan runs on the stream that it was made for
};

// A cache for each device, so that a plan is dropped only while its device is current.
PlanCache<int, PlanCache<PlanKey, Plan, 256>, 64> plans_by_device;

}  // namespace

void execute(const Transpose& transpose, void* input, void* output) {
    refuse_graph_capture("the graph could outlive cuTT's plan");
    Turn turn;
    auto plans = plans_by_device.lease(current_device().id);
    try {
        plans->lease({transpose, current_stream()}, transpose)->execute(input, output);
    } catch (const std::runtime_error& error) {
        fail(EXTDEPS_DEVICE_ERROR, (Text("cuTT failed: ") << error.what()).c_str());
    }
}

}  // namespace extdeps::cutt

#pragma once
#include "helper_cuda.h"

namespace extdeps {

// Orders the uses of device memory that outlives a call, whichever streams they are on. The host
// does not wait. It belongs to the device that is current at its first use.
class StreamRelay {
public:
    StreamRelay() = default;
    StreamRelay(const StreamRelay&) = delete;
    ~StreamRelay() {
        if (last_use_) cudaEventDestroy(last_use_);
    }

    // `queue_work` queues its work on the current stream.
    template <class Work>
    void use(Work queue_work) {
        checkCudaErrors(catch_up());
        if (!last_use_) {
            checkCudaErrors(cudaEventCreateWithFlags(&last_use_, cudaEventDisableTiming));
        }
        queue_work();
        last_stream_ = current_stream();
        checkCudaErrors(cudaEventRecord(last_use_, last_stream_));
    }

    // Puts what the current stream does next after the last use.
    cudaError_t catch_up() const {
        cudaStream_t stream = current_stream();
        // cudaStreamPerThread names another stream in each thread.
        bool is_in_order = !last_use_ || (stream == last_stream_ && stream != cudaStreamPerThread);
        return is_in_order ? cudaSuccess : cudaStreamWaitEvent(stream, last_use_, 0);
    }

private:
    cudaEvent_t last_use_ = nullptr;
    cudaStream_t last_stream_ = nullptr;
};

}  // namespace extdeps

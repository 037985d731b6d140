#pragma once
#include <cuda_runtime.h>

#include "extdeps/graph_capture.h"
#include "op.h"

namespace extdeps {

// Where some code's work may go. ops/streams.py decides it.
enum class Streams { current, handed_on, any };

// Orders the default stream after the caller's, and the caller's after it again, around code
// that knows nothing of streams. The host does not wait.
class DefaultStreamFence {
public:
    explicit DefaultStreamFence(Streams streams) : caller_(current_stream()) {
        if (streams == Streams::current || caller_ == nullptr || caller_ == cudaStreamLegacy)
            return;
        // No fence can be captured, and this code was written to use the stream that it is given.
        if (streams == Streams::handed_on && is_being_captured()) return;
        refuse_graph_capture(
            "it may use the default stream; queue all its work on the caller's, and if it calls "
            "another library, say so with EXTDEPS_USES_ONLY_CURRENT_STREAM");
        checkCudaErrors(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
        cudaError_t status = order(caller_, cudaStreamLegacy);
        if (status != cudaSuccess) cudaEventDestroy(event_);
        checkCudaErrors(status);
        set_current_stream(cudaStreamLegacy);  // so that all the op's work is on one stream
    }
    DefaultStreamFence(const DefaultStreamFence&) = delete;
    DefaultStreamFence& operator=(const DefaultStreamFence&) = delete;
    ~DefaultStreamFence() {
        if (event_ == nullptr) return;
        set_current_stream(caller_);
        order(cudaStreamLegacy, caller_);  // a failure stays behind for cudaGetLastError
        cudaEventDestroy(event_);
    }

private:
    cudaError_t order(cudaStream_t first, cudaStream_t second) {
        cudaError_t status = cudaEventRecord(event_, first);
        return status == cudaSuccess ? cudaStreamWaitEvent(second, event_, 0) : status;
    }

    cudaStream_t caller_;
    cudaEvent_t event_ = nullptr;
};

// Runs `step` in order with the caller's stream, and reports the launches in it that failed.
template <Streams streams, class Step>
static void run_on_cuda(Step step) {
    if (current_device().type != EXTDEPS_CUDA) return step();
    cudaGetLastError();  // an earlier failure is not this op's
    {
        DefaultStreamFence fence(streams);
        step();
    }
    cudaError_t status = cudaGetLastError();
    if (status != cudaSuccess) fail(EXTDEPS_DEVICE_ERROR, cudaGetErrorString(status));
}

// For an op whose grad() may queue work itself.
template <Streams streams>
static jittor::VarPtr fenced_gradient(jittor::Op& op, jittor::Var* out, jittor::Var* dout,
                                      jittor::Var* input, int index) {
    DefaultStreamFence fence(current_device().type == EXTDEPS_CUDA ? streams : Streams::current);
    return op.grad(out, dout, input, index);
}

}  // namespace extdeps

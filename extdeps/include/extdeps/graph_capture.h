// For work that a CUDA graph cannot hold. Refusing it beforehand leaves the capture valid.
#pragma once
#include <cuda_runtime.h>

#include "common.h"

namespace extdeps {

inline bool is_being_captured() {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    checkCudaErrors(cudaStreamIsCapturing(current_stream(), &status));
    return status != cudaStreamCaptureStatusNone;
}

// Fails the call if the current stream is being captured.
inline void refuse_graph_capture(const char* reason) {
    if (!is_being_captured()) return;
    fail(EXTDEPS_OP_FAILED, (Text("it cannot be captured in a CUDA graph: ") << reason).c_str());
}

// A base for handles and plans. Making one may allocate or wait, which would spoil a capture.
struct MadeOutsideCapture {
    MadeOutsideCapture() { refuse_graph_capture("call it once, with these shapes, beforehand"); }
};

}  // namespace extdeps

// The pretended GPUs, as the libraries' stand-ins see them. cudart.cc defines all this.
//
// A device address is no host address: reading one directly kills the process.
#pragma once
#include <cuda_runtime_api.h>

#include <functional>
#include <string>

namespace standin {

// Records a mistake that a GPU might have let pass. The running test then fails.
void complain(const std::string& mistake);

// Adds a line to the log that tests read.
void record(const std::string& call, cudaStream_t stream = nullptr);

// Records work on `stream`. False, with a complaint, unless that stream and `device` (a handle's,
// say) are the current device's.
bool queue(const std::string& call, int device, cudaStream_t stream);

// Does the work now, or at each replay if the stream is being captured.
void perform(cudaStream_t stream, std::function<void()> work);

// Says that the call allocates or waits. During a capture that spoils it, with a complaint.
void block(const std::string& call);

int current_device();

bool is_on_device(const void* address);

struct Range {
    const void* start;
    size_t bytes;
};

// Complains if the two share a byte.
void require_apart(const char* what, Range first, Range second);

// Whether all the bytes lie in one live allocation of the current device. If not, it complains.
bool holds(const char* what, const void* address, size_t bytes);

// Where the host can reach those bytes, or null if `holds` is false. New memory is all ones.
void* memory(const char* what, const void* address, size_t bytes);

}  // namespace standin

// A strict CUDA runtime with two pretended devices. Work is done at once, on the host.
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "device.h"

namespace {

constexpr int device_count = 2;
constexpr size_t alignment = 256;

struct Allocation {
    size_t bytes;
    int device;
    std::unique_ptr<char[]> contents;  // made at first use, so that a huge one costs nothing
};

using Lock = std::lock_guard<std::recursive_mutex>;
std::recursive_mutex mutex;
std::map<uintptr_t, Allocation> allocations;
std::map<cudaStream_t, int> stream_devices;
std::string log_lines, complaints;
size_t largest_allocation = SIZE_MAX;

// Beyond any process's address space.
constexpr uintptr_t first_address = uintptr_t{0xde} << 48;
uintptr_t next_address = first_address;
std::map<size_t, std::vector<uintptr_t>> freed;  // by size; a pool hands the latest out again

thread_local int current = 0;
thread_local cudaError_t last_error = cudaSuccess;

cudaError_t failed(cudaError_t status) { return last_error = status; }

bool is_on_device(const void* address) { return uintptr_t(address) >= first_address; }

bool is_default(cudaStream_t stream) {
    return !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

std::pair<const uintptr_t, Allocation>* find(const char* what, const void* address, size_t bytes) {
    auto after = allocations.upper_bound(uintptr_t(address));
    auto* found = after == allocations.begin() ? nullptr : &*std::prev(after);
    size_t offset = found ? uintptr_t(address) - found->first : 0;
    const char* mistake = !is_on_device(address)                   ? "is not device memory"
                          : !found || offset > found->second.bytes ? "is not allocated"
                          : bytes > found->second.bytes - offset   ? "is out of bounds"
                          : found->second.device != current        ? "is on another device"
                                                                   : nullptr;
    if (mistake) standin::complain(std::string(what) + " " + mistake);
    return mistake ? nullptr : found;
}

cudaError_t allocate(const char* call, void** address, size_t bytes, cudaStream_t stream) {
    Lock lock(mutex);
    if (!standin::queue(call, current, stream)) return failed(cudaErrorInvalidResourceHandle);
    if (bytes > largest_allocation) return failed(cudaErrorMemoryAllocation);
    std::vector<uintptr_t>& pool = freed[bytes];
    if (pool.empty()) {
        pool.push_back(next_address);
        next_address += (bytes / alignment + 2) * alignment;
    }
    *address = reinterpret_cast<void*>(pool.back());
    allocations[pool.back()] = {bytes, current, nullptr};
    pool.pop_back();
    return cudaSuccess;
}

cudaError_t release(const char* call, void* address, cudaStream_t stream) {
    Lock lock(mutex);
    if (!standin::queue(call, current, stream)) return failed(cudaErrorInvalidResourceHandle);
    if (!address) return cudaSuccess;
    if (auto found = allocations.extract(uintptr_t(address))) {
        return freed[found.mapped().bytes].push_back(found.key()), cudaSuccess;
    }
    standin::complain(std::string(call) + " was not given a live allocation");
    return failed(cudaErrorInvalidValue);
}

const char* take(std::string& text) {
    thread_local std::string taken;
    Lock lock(mutex);
    taken = std::move(text);
    text.clear();
    return taken.c_str();
}

}  // namespace

namespace standin {

void complain(const std::string& mistake) {
    Lock lock(mutex);
    complaints += mistake + "\n";
}

void record(const std::string& call, cudaStream_t stream) {
    Lock lock(mutex);
    log_lines += std::to_string(current) + " " + std::to_string(uintptr_t(stream)) + " " + call;
    log_lines += "\n";
}

bool queue(const std::string& call, int device, cudaStream_t stream) {
    Lock lock(mutex);
    record(call, stream);
    auto known = stream_devices.find(stream);
    bool is_own = is_default(stream) || (known != stream_devices.end() && known->second == current);
    if (!is_own) complain(call + ": the stream is not the current device's");
    if (device != current) complain(call + ": the handle is not the current device's");
    return is_own && device == current;
}

int current_device() { return current; }

bool holds(const char* what, const void* address, size_t bytes) {
    Lock lock(mutex);
    return find(what, address, bytes);
}

void* memory(const char* what, const void* address, size_t bytes) {
    Lock lock(mutex);
    auto* found = find(what, address, bytes);
    if (!found) return nullptr;
    Allocation& allocation = found->second;
    if (!allocation.contents) {
        allocation.contents.reset(new char[allocation.bytes]);
        memset(allocation.contents.get(), 0xff, allocation.bytes);  // a NaN in every float type
    }
    return allocation.contents.get() + (uintptr_t(address) - found->first);
}

}  // namespace standin

extern "C" {

// For the tests themselves.
const char* standin_take_log() { return take(log_lines); }
const char* standin_take_complaints() { return take(complaints); }
void standin_limit_allocations(size_t bytes) { largest_allocation = bytes; }
size_t standin_allocation_count() { return Lock(mutex), allocations.size(); }

cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = device_count, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = current, cudaSuccess; }

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= device_count) return failed(cudaErrorInvalidDevice);
    return current = device, cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
    if (device < 0 || device >= device_count) return failed(cudaErrorInvalidDevice);
    if (attribute == cudaDevAttrComputeCapabilityMajor) return *value = 8 + device, cudaSuccess;
    if (attribute == cudaDevAttrComputeCapabilityMinor) return *value = 0, cudaSuccess;
    return failed(cudaErrorInvalidValue);
}

cudaError_t cudaGetLastError() {
    cudaError_t status = last_error;
    return last_error = cudaSuccess, status;
}

const char* cudaGetErrorString(cudaError_t status) {
    return status == cudaSuccess                 ? "no error"
           : status == cudaErrorMemoryAllocation ? "out of memory"
                                                 : "the stand-in refused the call";
}
const char* cudaGetErrorName(cudaError_t status) { return cudaGetErrorString(status); }

cudaError_t cudaMalloc(void** address, size_t bytes) {
    return allocate("cudaMalloc", address, bytes, nullptr);
}
cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t stream) {
    return allocate("cudaMallocAsync", address, bytes, stream);
}
cudaError_t cudaFree(void* address) {
    if (address) standin::complain("cudaFree waits for the whole device");
    return release("cudaFree", address, nullptr);
}
cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
    return release("cudaFreeAsync", address, stream);
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    if (!standin::queue("cudaMemcpyAsync", current, stream)) {
        return failed(cudaErrorInvalidResourceHandle);
    }
    if (bytes == 0) return cudaSuccess;
    bool to_device = is_on_device(target), from_device = is_on_device(source);
    if (kind != cudaMemcpyDefault && kind != to_device + 2 * from_device) {
        standin::complain("a copy's direction does not fit its addresses");
        return failed(cudaErrorInvalidMemcpyDirection);
    }
    if (to_device) target = standin::memory("a copy's target", target, bytes);
    if (from_device) source = standin::memory("a copy's source", source, bytes);
    if (!target || !source) return failed(cudaErrorInvalidValue);
    return memcpy(target, source, bytes), cudaSuccess;
}
cudaError_t cudaMemcpy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
    return cudaMemcpyAsync(target, source, bytes, kind, nullptr);
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
    if (!standin::queue("cudaMemsetAsync", current, stream)) {
        return failed(cudaErrorInvalidResourceHandle);
    }
    target = standin::memory("a fill's target", target, bytes);
    if (!target) return failed(cudaErrorInvalidValue);
    return memset(target, value, bytes), cudaSuccess;
}
cudaError_t cudaMemset(void* target, int value, size_t bytes) {
    return cudaMemsetAsync(target, value, bytes, nullptr);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
    static uintptr_t next_stream = 0x1000;
    Lock lock(mutex);
    *stream = reinterpret_cast<cudaStream_t>(next_stream += 0x10);
    return stream_devices[*stream] = current, cudaSuccess;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
    return cudaStreamCreate(stream);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    Lock lock(mutex);
    return stream_devices.erase(stream) ? cudaSuccess : failed(cudaErrorInvalidResourceHandle);
}

static cudaError_t queue_only(const char* call, cudaStream_t stream) {
    bool is_queued = standin::queue(call, current, stream);
    return is_queued ? cudaSuccess : failed(cudaErrorInvalidResourceHandle);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return queue_only("cudaStreamSynchronize", stream);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t, unsigned) {
    return queue_only("cudaStreamWaitEvent", stream);
}
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t stream) {
    return queue_only("cudaEventRecord", stream);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
    return *event = reinterpret_cast<cudaEvent_t>(new char), cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return delete reinterpret_cast<char*>(event), cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
    standin::complain("cudaDeviceSynchronize waits for the whole device");
    return cudaSuccess;
}

}  // extern "C"

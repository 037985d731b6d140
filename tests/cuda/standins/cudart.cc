// A strict CUDA runtime with two pretended devices. Work is done at once, on the host, unless it is
// captured in a graph.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "device.h"

struct CUgraph_st {
    std::vector<std::function<void()>> work;
    std::vector<std::shared_ptr<char[]>> memory;  // what was freed during the capture
    bool is_spoiled = false;
};

struct CUevent_st {
    int device;
    CUgraph_st* recorded_in = nullptr;
    bool is_recorded = false;
};

struct CUmemPoolHandle_st {
    int device;
    uint64_t threshold = 0, used = 0, mapped = 0;
};

namespace {

constexpr int device_count = 2;
constexpr size_t alignment = 256;

struct Allocation {
    size_t bytes;
    int device;
    cudaMemPool_t pool;
    CUgraph_st* graph;                 // the capture that it was allocated in
    std::shared_ptr<char[]> contents;  // made at first use, so that a huge one costs nothing
};

using Lock = std::lock_guard<std::recursive_mutex>;
std::recursive_mutex mutex;
std::map<uintptr_t, Allocation> allocations;
struct Stream {
    int device;
    bool blocks_legacy;
};
std::map<cudaStream_t, Stream> streams;
std::string log_lines, complaints;
size_t largest_allocation = SIZE_MAX;
bool has_pools = true;                             // a virtual GPU may have none
bool accepts_launches = false;                     // so that nvcc's smoke test expects no results
std::list<CUmemPoolHandle_st> pools = {{0}, {1}};  // the first are the devices' default ones

// One capture at a time, in the global mode.
cudaStream_t captured_stream = nullptr;
CUgraph_st* capture = nullptr;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

// Beyond any process's address space.
constexpr uintptr_t first_address = uintptr_t{0xde} << 48;
uintptr_t next_address = first_address;
std::map<size_t, std::vector<uintptr_t>> freed;  // by size; a pool hands the latest out again

struct Variable {
    size_t bytes;
    void* addresses[device_count];
};
std::map<const void*, Variable> variables;

thread_local std::tuple<dim3, dim3, size_t, cudaStream_t> launch;
thread_local int current = 0;
thread_local cudaError_t last_error = cudaSuccess;

cudaError_t failed(cudaError_t status) { return last_error = status; }

using standin::is_on_device;

bool is_default(cudaStream_t stream) {
    return !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

CUgraph_st* capture_of(cudaStream_t stream) {
    Lock lock(mutex);
    return stream == captured_stream ? capture : nullptr;
}

void spoil(const std::string& mistake) {
    Lock lock(mutex);
    standin::complain(mistake + " spoils a capture");
    if (capture) capture->is_spoiled = true;
}

// While a blocking stream is captured, the legacy stream of its device cannot be used.
bool waits_for_capture(cudaStream_t stream) {
    Lock lock(mutex);
    if (!capture || (stream && stream != cudaStreamLegacy)) return false;
    return streams[captured_stream].blocks_legacy && streams[captured_stream].device == current;
}

cudaMemPool_t default_pool() { return &*std::next(pools.begin(), current); }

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

cudaError_t allocate(const char* call, void** address, size_t bytes, cudaMemPool_t from,
                     cudaStream_t stream) {
    Lock lock(mutex);
    if (!standin::queue(call, from->device, stream)) return failed(cudaErrorInvalidResourceHandle);
    if (bytes > largest_allocation) return failed(cudaErrorMemoryAllocation);
    if (!capture_of(stream)) standin::block(call);
    if (bytes == 0) return *address = nullptr, cudaSuccess;
    from->mapped = std::max(from->mapped, from->used += bytes);
    std::vector<uintptr_t>& pool = freed[bytes];
    if (pool.empty()) {
        pool.push_back(next_address);
        next_address += (bytes / alignment + 2) * alignment;
    }
    *address = reinterpret_cast<void*>(pool.back());
    allocations[pool.back()] = {bytes, current, from, capture_of(stream), nullptr};
    pool.pop_back();
    return cudaSuccess;
}

cudaError_t release(const char* call, void* address, cudaStream_t stream) {
    Lock lock(mutex);
    if (!standin::queue(call, current, stream)) return failed(cudaErrorInvalidResourceHandle);
    if (!address) return cudaSuccess;
    if (auto found = allocations.extract(uintptr_t(address))) {
        found.mapped().pool->used -= found.mapped().bytes;
        if (capture_of(stream)) capture->memory.push_back(found.mapped().contents);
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
    auto known = streams.find(stream);
    bool is_own = is_default(stream) || (known != streams.end() && known->second.device == current);
    if (waits_for_capture(stream)) return spoil(call + " on the legacy stream"), false;
    if (!is_own) complain(call + ": the stream is not the current device's");
    if (device != current) complain(call + ": the handle is not the current device's");
    return is_own && device == current;
}

void perform(cudaStream_t stream, std::function<void()> work) {
    CUgraph_st* graph = capture_of(stream);
    graph ? graph->work.push_back(work) : work();
}

void block(const std::string& call) {
    Lock lock(mutex);
    if (capture && capture_mode != cudaStreamCaptureModeRelaxed) spoil(call);
}

int current_device() { return current; }

bool is_on_device(const void* address) { return uintptr_t(address) >= first_address; }

void require_apart(const char* what, Range first, Range second) {
    uintptr_t a = uintptr_t(first.start), b = uintptr_t(second.start);
    if (std::max(a, b) < std::min(a + first.bytes, b + second.bytes)) {
        complain(std::string(what) + " overlap");
    }
}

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
void standin_support_pools(bool is_supported) { has_pools = is_supported; }
// A framework's own pool takes any of its memory back, also during a capture.
cudaError_t standin_return_to_framework(void* address, cudaStream_t stream) {
    return release("cudaFreeAsync", address, stream);
}
void standin_accept_launches() { accepts_launches = true; }
size_t standin_allocation_count() { return Lock(mutex), allocations.size(); }
size_t standin_pool_count() { return Lock(mutex), pools.size(); }
size_t standin_idle_bytes() {
    Lock lock(mutex);
    size_t bytes = 0;
    for (auto& pool : pools) bytes += pool.device == current ? pool.mapped - pool.used : 0;
    return bytes;
}
cudaError_t standin_replay(cudaGraph_t graph) {
    for (auto& work : graph->work) work();
    return cudaSuccess;
}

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
    if (attribute == cudaDevAttrMemoryPoolsSupported) return *value = has_pools, cudaSuccess;
    if (attribute == cudaDevAttrComputeCapabilityMinor) return *value = 0, cudaSuccess;
    return failed(cudaErrorInvalidValue);
}

cudaError_t cudaGetLastError() {
    cudaError_t status = last_error;
    return last_error = cudaSuccess, status;
}

cudaError_t cudaPeekAtLastError() { return last_error; }

const char* cudaGetErrorString(cudaError_t status) {
    return status == cudaSuccess                 ? "no error"
           : status == cudaErrorMemoryAllocation ? "out of memory"
                                                 : "the stand-in refused the call";
}
const char* cudaGetErrorName(cudaError_t status) { return cudaGetErrorString(status); }

cudaError_t cudaMalloc(void** address, size_t bytes) {
    return allocate("cudaMalloc", address, bytes, default_pool(), nullptr);
}
cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t stream) {
    if (!has_pools) return failed(cudaErrorNotSupported);
    return allocate("cudaMallocAsync", address, bytes, default_pool(), stream);
}
cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
    return allocate("cudaMallocFromPoolAsync", address, bytes, pool, stream);
}
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* given) {
    if (!has_pools) return failed(cudaErrorNotSupported);
    if (unsigned(given->location.id) >= device_count) return failed(cudaErrorInvalidDevice);
    cudaMemPoolProps plain = {};
    plain.allocType = cudaMemAllocationTypePinned;
    plain.location = {cudaMemLocationTypeDevice, given->location.id};
    if (memcmp(given, &plain, sizeof plain) != 0) return failed(cudaErrorInvalidValue);
    Lock lock(mutex);
    standin::block("cudaMemPoolCreate");
    pools.push_back({plain.location.id});
    return *pool = &pools.back(), cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
    if (attribute != cudaMemPoolAttrReleaseThreshold) return failed(cudaErrorInvalidValue);
    return pool->threshold = *static_cast<uint64_t*>(value), cudaSuccess;
}
cudaError_t cudaFree(void* address) {
    if (address && has_pools) standin::complain("cudaFree waits for the whole device");
    standin::block("cudaFree");
    return release("cudaFree", address, nullptr);
}
cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
    if (!has_pools) return standin::complain("there are no pools"), failed(cudaErrorNotSupported);
    Lock lock(mutex);
    auto found = allocations.find(uintptr_t(address));
    if (found != allocations.end() && capture_of(stream) && found->second.graph != capture) {
        spoil("freeing what the graph did not allocate");
    }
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
    standin::require_apart("a copy's ends", {target, bytes}, {source, bytes});
    if (to_device) target = standin::memory("a copy's target", target, bytes);
    if (from_device) source = standin::memory("a copy's source", source, bytes);
    if (!target || !source) return failed(cudaErrorInvalidValue);
    return standin::perform(stream, [=] { memcpy(target, source, bytes); }), cudaSuccess;
}
cudaError_t cudaMemcpy(void* target, const void* source, size_t bytes, cudaMemcpyKind kind) {
    if (!is_on_device(target) || !is_on_device(source)) standin::block("cudaMemcpy");
    return cudaMemcpyAsync(target, source, bytes, kind, nullptr);
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
    if (!standin::queue("cudaMemsetAsync", current, stream)) {
        return failed(cudaErrorInvalidResourceHandle);
    }
    if (bytes == 0) return cudaSuccess;
    target = standin::memory("a fill's target", target, bytes);
    if (!target) return failed(cudaErrorInvalidValue);
    return standin::perform(stream, [=] { memset(target, value, bytes); }), cudaSuccess;
}
cudaError_t cudaMemset(void* target, int value, size_t bytes) {
    return cudaMemsetAsync(target, value, bytes, nullptr);
}

// A destroyed stream's handle is given out again.
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    if (flags > cudaStreamNonBlocking) return failed(cudaErrorInvalidValue);
    Lock lock(mutex);
    uintptr_t handle = 0x1000;
    while (streams.count(*stream = reinterpret_cast<cudaStream_t>(handle))) handle += 0x10;
    return streams[*stream] = {current, flags != cudaStreamNonBlocking}, cudaSuccess;
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) {
    return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    Lock lock(mutex);
    return streams.erase(stream) ? cudaSuccess : failed(cudaErrorInvalidResourceHandle);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    Lock lock(mutex);
    if (capture || is_default(stream)) return failed(cudaErrorStreamCaptureUnsupported);
    return captured_stream = stream, capture = new CUgraph_st, cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    Lock lock(mutex);
    if (!capture_of(stream)) return failed(cudaErrorIllegalState);
    *graph = std::exchange(capture, nullptr);
    return (*graph)->is_spoiled ? failed(cudaErrorStreamCaptureInvalidated) : cudaSuccess;
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
    Lock lock(mutex);
    if (waits_for_capture(stream)) return failed(cudaErrorStreamCaptureImplicit);
    *status = !capture_of(stream)   ? cudaStreamCaptureStatusNone
              : capture->is_spoiled ? cudaStreamCaptureStatusInvalidated
                                    : cudaStreamCaptureStatusActive;
    return cudaSuccess;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
    return std::swap(*mode, capture_mode), cudaSuccess;
}

static cudaError_t queue_only(const char* call, cudaStream_t stream) {
    bool is_queued = standin::queue(call, current, stream);
    return is_queued ? cudaSuccess : failed(cudaErrorInvalidResourceHandle);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    Lock lock(mutex);
    capture_of(stream) ? spoil("waiting for its stream") : standin::block("cudaStreamSynchronize");
    for (auto& pool : pools) pool.mapped = std::clamp(pool.threshold, pool.used, pool.mapped);
    return queue_only("cudaStreamSynchronize", stream);
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    if (event->is_recorded && event->recorded_in != capture_of(stream)) {
        spoil("an event from its other side");
    }
    return queue_only("cudaStreamWaitEvent", stream);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    if (!standin::queue("cudaEventRecord", event->device, stream)) {
        return failed(cudaErrorInvalidResourceHandle);
    }
    return *event = {current, capture_of(stream), true}, cudaSuccess;
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
    return *event = new CUevent_st{current}, cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

// What nvcc's own code calls. A launch is logged with its sizes, and no device code runs.
void** __cudaRegisterFatBinary(void*) { return new void*; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void** binary) { delete binary; }
char __cudaInitModule(void**) { return 1; }
void __cudaRegisterFunction(void**, const char*, char*, const char*, int, ...) {}
void __cudaRegisterVar(void**, char* variable, char*, const char*, int, size_t bytes, int, int) {
    Lock lock(mutex);
    variables[variable].bytes = bytes;
}
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    return launch = {grid, block, shared, stream}, 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
    std::tie(*grid, *block, *shared, *static_cast<cudaStream_t*>(stream)) = launch;
    return cudaSuccess;
}
cudaError_t cudaLaunchKernel(const void*, dim3 grid, dim3 block, void**, size_t shared,
                             cudaStream_t stream) {
    if (!accepts_launches) return failed(cudaErrorNoKernelImageForDevice);
    auto is_up_to = [](uint64_t count, uint64_t most) { return count >= 1 && count <= most; };
    bool grid_fits =
        is_up_to(grid.x, INT32_MAX) && is_up_to(grid.y, 65535) && is_up_to(grid.z, 65535);
    bool block_fits = is_up_to(uint64_t{block.x} * block.y * block.z, 1024) && block.z <= 64;
    if (!grid_fits || !block_fits || shared > 48 << 10) return failed(cudaErrorInvalidValue);
    std::string sizes = std::to_string(grid.x) + "x" + std::to_string(block.x);
    return queue_only(("cudaLaunchKernel " + sizes).c_str(), stream);
}
#if CUDART_VERSION >= 13000
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
    return *kernel = cudaKernel_t(function), cudaSuccess;
}
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared, cudaStream_t stream) {
    return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
#endif

// A __device__ variable starts as zeros, whatever its initialiser.
cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
    Lock lock(mutex);
    if (!variables.count(symbol)) return failed(cudaErrorInvalidSymbol);
    Variable& variable = variables[symbol];
    void*& own = variable.addresses[current];
    if (!own && cudaMalloc(&own, variable.bytes) == cudaSuccess) {
        memset(standin::memory("a variable", own, variable.bytes), 0, variable.bytes);
    }
    return *address = own, cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
    standin::complain("cudaDeviceSynchronize waits for the whole device");
    return cudaSuccess;
}

}  // extern "C"

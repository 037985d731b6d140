// cuTT: the first extent runs fastest, and the output's axis i is the input's permutation[i].
#include <cutt.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdint>
#include <cstring>
#include <map>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "device.h"

void (*custom_cuda_malloc)(void**, size_t, size_t&) = nullptr;
void (*custom_cuda_free)(void*, size_t, size_t&) = nullptr;

namespace {

constexpr size_t table_bytes = 64;

struct Plan {
    std::vector<int> extents, permutation;
    size_t element_bytes, count;
    int device;
    cudaStream_t stream;
    void* tables;
};

std::map<cuttHandle, Plan> plans;
cuttHandle next_handle = 0;

// The real table of plans has no lock.
struct Alone {
    Alone() {
        if (callers++ > 0) standin::complain("two threads are in cuTT at once");
    }
    ~Alone() { callers--; }
    static inline std::atomic<int> callers;
};

void move_elements(const Plan& plan, const char* input, char* output) {
    std::vector<size_t> strides = {1};
    for (int extent : plan.extents) strides.push_back(strides.back() * extent);
    for (size_t target = 0; target < plan.count; target++) {
        size_t source = 0, rest = target;
        for (int axis : plan.permutation) {
            source += rest % plan.extents[axis] * strides[axis];
            rest /= plan.extents[axis];
        }
        memcpy(output + target * plan.element_bytes, input + source * plan.element_bytes,
               plan.element_bytes);
    }
}

}  // namespace

cuttResult cuttPlan(cuttHandle* handle, int rank, int* extents, int* permutation,
                    size_t element_bytes, cudaStream_t stream) {
    Alone alone;
    bool is_known_size = element_bytes <= 8 && __builtin_popcountl(element_bytes) == 1;
    if (rank < 2 || !is_known_size || *std::min_element(extents, extents + rank) < 2) {
        return CUTT_INVALID_PARAMETER;
    }
    std::vector<int> axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    if (!std::is_permutation(axes.begin(), axes.end(), permutation)) return CUTT_INVALID_PARAMETER;

    Plan plan = {{extents, extents + rank},
                 {permutation, permutation + rank},
                 element_bytes,
                 1,
                 standin::current_device(),
                 stream,
                 nullptr};
    for (int extent : plan.extents) plan.count *= extent;
    if (plan.count > INT_MAX) standin::complain("cuTT's volumes are ints");
    standin::block("cuttPlan");
    standin::queue("cuttPlan", plan.device, stream);
    size_t allocation = 0;
    if (custom_cuda_malloc) {
        custom_cuda_malloc(&plan.tables, table_bytes, allocation);
    } else if (cudaMalloc(&plan.tables, table_bytes) != cudaSuccess) {
        throw std::runtime_error("out of memory");
    }
    plans[*handle = next_handle++] = plan;
    return CUTT_SUCCESS;
}

cuttResult cuttExecute(cuttHandle handle, void* input, void* output) {
    Alone alone;
    if (!plans.count(handle)) return CUTT_INVALID_PLAN;
    const Plan& plan = plans[handle];
    if (input == output) return CUTT_INVALID_PARAMETER;
    if (!standin::queue("cuttExecute", plan.device, plan.stream)) return CUTT_INVALID_DEVICE;
    if ((uintptr_t(input) | uintptr_t(output)) % plan.element_bytes != 0) {
        standin::complain("cuTT's elements are misaligned");
    }
    size_t bytes = plan.count * plan.element_bytes;
    standin::require_apart("cuTT's input and output", {input, bytes}, {output, bytes});
    input = standin::memory("cuTT's input", input, bytes);
    output = standin::memory("cuTT's output", output, bytes);
    if (!input || !output || !standin::holds("a plan's tables", plan.tables, table_bytes)) {
        throw std::runtime_error("an illegal memory access");
    }
    move_elements(plan, static_cast<char*>(input), static_cast<char*>(output));
    return CUTT_SUCCESS;
}

cuttResult cuttDestroy(cuttHandle handle) {
    Alone alone;
    auto plan = plans.extract(handle);
    if (!plan) return CUTT_INVALID_PLAN;
    if (plan.mapped().device != standin::current_device()) {
        standin::complain("a plan is destroyed on another device");
    }
    size_t allocation = 0;
    void* tables = plan.mapped().tables;
    custom_cuda_free ? custom_cuda_free(tables, table_bytes, allocation) : void(cudaFree(tables));
    return CUTT_SUCCESS;
}

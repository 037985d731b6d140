// Takes the place of CUB's headers, helper_cuda.h and the ops' device.cuh, so that the rest of the
// CUB ops runs on the CPU. Each algorithm does what CUB documents, and takes the orders that it
// leaves open backwards.
#pragma once
#include <string.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "common.h"

#define EXTDEPS_ANYWHERE

using cudaStream_t = CUstream_st*;
enum { cudaMemcpyDeviceToHost };
inline int cudaMemcpyAsync(void* target, const void* source, size_t bytes, int, cudaStream_t) {
    return memcpy(target, source, bytes), 0;
}
inline int cudaStreamSynchronize(cudaStream_t) { return 0; }

namespace extdeps::cub_ops {

inline void refuse_graph_capture(const char*) {}

template <class Step>
void for_each(int count, Step step) {
    ASSERT(count >= 0);
    while (count-- > 0) step(count);
}

template <class Function>
struct Computed {
    decltype(auto) operator[](int position) const { return function(position); }
    Function function;
};

template <class Function>
Computed<Function> computed(Function function) {
    return {function};
}

inline auto positions() {
    return computed([](int position) { return position; });
}

template <class Element, class Place>
auto permuted(Element* array, Place place) {
    return computed([=](int position) -> Element& { return array[place(position)]; });
}

}  // namespace extdeps::cub_ops

namespace cub {

// Whether this call only asks for the size of the temporary storage. Otherwise it uses all of that.
inline bool answer_size(void* storage, size_t& bytes) {
    constexpr size_t needed = 100;
    if (!storage) bytes = needed;
    ASSERTop(bytes, >=, needed);
    if (storage) memset(storage, 0xff, bytes);
    return !storage;
}

template <class First, class Second>
bool are_apart(const First* first, size_t first_count, const Second* second, size_t second_count) {
    return uintptr_t(first + first_count) <= uintptr_t(second) ||
           uintptr_t(second + second_count) <= uintptr_t(first);
}

template <class Item>
struct DoubleBuffer {
    DoubleBuffer(Item* current, Item* alternate) : buffers{current, alternate} {}
    Item* Current() const { return buffers[selector]; }

    // A sort may end in either buffer, and may leave anything in the other.
    void rearrange(const std::vector<int>& order) {
        for (size_t at = 0; at < order.size(); at++) buffers[!selector][at] = Current()[order[at]];
        std::fill_n(Current(), order.size(), 0);
        selector = !selector;
    }

    Item* buffers[2];
    bool selector = false;
};

struct DeviceRadixSort {
    template <class Sorted, class Moved>
    static int SortPairs(void* storage, size_t& bytes, DoubleBuffer<Sorted>& keys,
                         DoubleBuffer<Moved>& values, int count, int begin_bit, int end_bit,
                         cudaStream_t) {
        if (answer_size(storage, bytes)) return 0;
        ASSERT(0 <= begin_bit && begin_bit < end_bit && end_bit <= int(8 * sizeof(Sorted)));
        ASSERT(count >= 0);
        for (const Sorted* sorted : keys.buffers) {
            for (const Moved* moved : values.buffers)
                ASSERT(are_apart(sorted, count, moved, count));
        }
        ASSERT(are_apart(keys.buffers[0], count, keys.buffers[1], count));
        ASSERT(are_apart(values.buffers[0], count, values.buffers[1], count));
        auto digits = [&](int at) {
            return uint64_t{keys.Current()[at]} << (64 - end_bit) >> (64 - end_bit + begin_bit);
        };
        std::vector<int> order(count);
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(),
                         [&](int a, int b) { return digits(a) < digits(b); });
        keys.rearrange(order);
        values.rearrange(order);
        return 0;
    }
};

struct DeviceSegmentedReduce {
    template <class Items, class Item, class Edges, class Combine>
    static int Reduce(void* storage, size_t& bytes, Items items, Item* results, int segments,
                      Edges begins, Edges ends, Combine combine, Item initial, cudaStream_t) {
        if (answer_size(storage, bytes)) return 0;
        ASSERT(segments >= 0);
        for (int segment = 0; segment < segments; segment++) {
            ASSERT(0 <= begins[segment] && begins[segment] <= ends[segment]);
            results[segment] = initial;
            for (auto at = ends[segment]; at-- > begins[segment];) {
                results[segment] = combine(results[segment], items[at]);
            }
        }
        return 0;
    }
};

struct DeviceScan {
    template <class Keys, class Terms, class Sums, class Equal = std::equal_to<>>
    static int InclusiveSumByKey(void* storage, size_t& bytes, Keys keys, Terms terms, Sums sums,
                                 int count, Equal equal, cudaStream_t) {
        if (answer_size(storage, bytes)) return 0;
        ASSERT(count >= 0);
        decltype(terms[0]) sum = 0;
        for (int at = 0; at < count; at++) {
            sum = at > 0 && equal(keys[at - 1], keys[at]) ? sum + terms[at] : terms[at];
            sums[at] = sum;
        }
        return 0;
    }
};

struct DeviceSelect {
    template <class Items, class Flags, class Item>
    static int Flagged(void* storage, size_t& bytes, Items items, Flags flags, Item* selected,
                       int* found, int count, cudaStream_t) {
        if (answer_size(storage, bytes)) return 0;
        ASSERT(count >= 0 && are_apart(selected, count, found, 1));
        *found = 0;
        for (int at = 0; at < count; at++) {
            if (flags[at]) selected[(*found)++] = items[at];
        }
        return 0;
    }
};

}  // namespace cub

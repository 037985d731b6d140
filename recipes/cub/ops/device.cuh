// All that needs nvcc, apart from CUB itself. The ops give it plain functions of a position.
#pragma once
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/permutation_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "helper_cuda.h"

#define EXTDEPS_ANYWHERE __host__ __device__

namespace extdeps::cub_ops {

template <class Step>
__global__ void for_each_kernel(int count, Step step) {
    unsigned position = blockIdx.x * blockDim.x + threadIdx.x;
    if (position < unsigned(count)) step(int(position));
}

// Queues step(0), step(1), ... on the current stream, in any order.
template <class Step>
void for_each(int count, Step step) {
    if (count == 0) return;
    constexpr int threads = 256;
    for_each_kernel<<<(count - 1) / threads + 1, threads, 0, current_stream()>>>(count, step);
    checkCudaErrors(cudaGetLastError());
}

// Iterates over 0, 1, ... These are Thrust's iterators, since CUB 3 has none of its own.
inline auto positions() { return thrust::counting_iterator<int>(0); }

// Iterates over function(0), function(1), ...
template <class Function>
auto computed(Function function) {
    return thrust::make_transform_iterator(positions(), function);
}

// Iterates over array[place(0)], array[place(1)], ...
template <class Element, class Place>
auto permuted(Element* array, Place place) {
    return thrust::make_permutation_iterator(array, computed(place));
}

}  // namespace extdeps::cub_ops

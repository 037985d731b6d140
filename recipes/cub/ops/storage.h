#pragma once
#include "helper_cuda.h"

namespace extdeps::cub_ops {

// Calls one of CUB's algorithms as it asks to be: first for the size of its temporary storage,
// then with that storage.
template <class Algorithm>
void run_with_storage(Algorithm algorithm) {
    size_t bytes = 0;
    checkCudaErrors(algorithm(nullptr, bytes));
    Scratch storage(bytes);
    checkCudaErrors(algorithm(storage.get(), bytes));
}

}  // namespace extdeps::cub_ops

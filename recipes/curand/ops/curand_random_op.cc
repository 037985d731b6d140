#include "curand_random_op.h"

#include "generators.h"
#include "helper_cuda.h"

namespace jittor {

CurandRandomOp::CurandRandomOp(NanoVector shape, NanoString dtype, NanoString type,
                               optional<uint64> seed, NanoString device)
    : is_normal(type == "normal"), seed(seed) {
    for (int64 extent : shape) {
        EXTDEPS_REQUIRE(extent >= 0) << "shape must have no negative extent, and is " << shape;
    }
    EXTDEPS_REQUIRE(dtype == ns_float32 || dtype == ns_float64)
        << "dtype must be float32 or float64, not " << dtype;
    EXTDEPS_REQUIRE(is_normal || type == "uniform")
        << "type must be 'uniform' or 'normal', not '" << type << "'";
    EXTDEPS_REQUIRE(device == "cuda" || device == "cpu")
        << "device must be 'cuda' or 'cpu', not '" << device << "'; like= or out= chooses a GPU";
    flags.set(NodeFlags::_cpu, device == "cpu");
    flags.set(NodeFlags::_cuda, device == "cuda");
    y = create_output(shape, dtype);
    seed ? extdeps::declare_pure() : extdeps::declare_stateful();
    if (device == "cuda") extdeps::declare_uncapturable();
}

void CurandRandomOp::run() {
    if (y->num == 0) return;
    extdeps::curand::Draw wanted = {y->mem_ptr, size_t(y->num), y->ns == ns_float64, is_normal};
    const uint64* start = seed ? &*seed : nullptr;
    // Normal values are made in pairs, and a kernel may store a pair at once.
    bool is_aligned = reinterpret_cast<uintptr_t>(y->mem_ptr) % (2 * y->dsize()) == 0;
    bool has_half_pair = is_normal && y->num % 2 != 0;
    if (is_aligned && !has_half_pair) return extdeps::curand::draw(wanted, start);

    wanted.count += has_half_pair;
    extdeps::Scratch values(wanted.count * y->dsize());
    wanted.values = values.get();
    extdeps::curand::draw(wanted, start);
    if (flags.get(NodeFlags::_cpu)) {
        __builtin_memcpy(y->mem_ptr, wanted.values, y->size);
    } else {
        checkCudaErrors(cudaMemcpyAsync(y->mem_ptr, wanted.values, y->size,
                                        cudaMemcpyDeviceToDevice, extdeps::current_stream()));
    }
}

}  // namespace jittor

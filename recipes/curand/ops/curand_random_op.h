#pragma once
#include "op.h"

namespace jittor {

/** Random float32 or float64 numbers.

type is "uniform", over (0, 1], or "normal", with mean 0 and deviation 1. A seed gives the same
values every time; without one, the device's own sequence goes on. device is "cuda", or "cpu" for
cuRAND's host generator, which needs no GPU. */
struct CurandRandomOp : Op {
    Var* y;
    bool is_normal;
    optional<uint64> seed;

    CurandRandomOp(NanoVector shape, NanoString dtype = ns_float32, NanoString type = "uniform",
                   optional<uint64> seed = nullopt, NanoString device = "cuda");
    const char* name() const override { return "curand_random"; }
    void run() override;
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor

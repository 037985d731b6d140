#pragma once
#include "extdeps/context.h"
#include "extdeps/nano_string.h"
#include "extdeps/nano_vector.h"
#include "utils/log.h"

// In an op's class, or in inline code: all its CUDA work goes to current_stream(), also that of the
// libraries which it calls. It then runs without a fence. ops/streams.py looks for the name.
#define EXTDEPS_USES_ONLY_CURRENT_STREAM static_assert(true)

namespace jittor {

struct Op;
struct Var;

struct NodeFlags {
    // The last three are hints about a graph. We have none, so they mean nothing.
    enum Flag { _cpu, _cuda, _manual_set_vnbb, _needed_by_backward, _vary_shape };

    void set(Flag flag, int value = 1) { bits = (bits & ~(1u << flag)) | (value != 0) << flag; }
    int get(Flag flag) const { return bits >> flag & 1; }

    unsigned bits = 1u << _cpu;
};

}  // namespace jittor

// cuRAND's generators, kept for each device.
#pragma once
#include "common.h"

namespace extdeps::curand {

struct Draw {
    void* values;  // aligned to a pair of them
    size_t count;  // even, if they are normal
    bool is_double, is_normal;
};

// Draws on the op's device and stream: from the start of the sequence of `seed`, or with a null
// one, from where the device's own sequence stands.
void draw(const Draw& wanted, const jittor::uint64* seed);

}  // namespace extdeps::curand

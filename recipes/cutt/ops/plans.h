// cuTT's plans, kept for each device.
#pragma once
#include "common.h"

namespace extdeps::cutt {

// A transpose as cuTT takes it: column-major, of rank 2 or more, with no extent of 1.
struct Transpose {
    static constexpr int max_rank = EXTDEPS_MAX_RANK + 1;  // an element's words may be an axis

    int rank, word_bytes;
    int extents[max_rank], permutation[max_rank];  // zeros past the rank
};

// Queues it on the current stream.
void execute(const Transpose& transpose, void* input, void* output);

}  // namespace extdeps::cutt

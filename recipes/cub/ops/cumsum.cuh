// One scan of the whole array, which starts anew where the row changes.
#pragma once
#include <cub/device/device_scan.cuh>

#include "device.cuh"
#include "storage.h"

namespace extdeps::cub_ops {

// A reverse scan walks the whole array backwards, and so each row too.
struct PositionOfStep {
    EXTDEPS_ANYWHERE int operator()(int step) const { return reverse ? last - step : step; }

    int last;
    bool reverse;
};

struct RowOfStep {
    EXTDEPS_ANYWHERE int operator()(int step) const { return step / width; }

    int width;
};

// CUB sums in the type that it reads.
template <class Total, class Element>
struct TermOfStep {
    EXTDEPS_ANYWHERE Total operator()(int step) const { return Total(x[position(step)]); }

    const Element* x;
    PositionOfStep position;
};

// x is not empty.
template <class Total, class Element, class Result>
void cumsum(const Element* x, Result* y, int count, int width, bool reverse) {
    PositionOfStep position = {count - 1, reverse};
    auto rows = computed(RowOfStep{width});
    auto terms = computed(TermOfStep<Total, Element>{x, position});
    run_with_storage([&](void* storage, size_t& bytes) {
        // The empty braces are the default equality, whose type is another in CUB 2 and 3.
        return cub::DeviceScan::InclusiveSumByKey(
            storage, bytes, rows, terms, permuted(y, position), count, {}, current_stream());
    });
}

}  // namespace extdeps::cub_ops

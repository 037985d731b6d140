// Products whose time goes on reading b. These read each of its elements once, in the order that
// they lie in, where oneDNN's AVX2 sgemm walks down its columns. Call them only with AVX2 and FMA.
#pragma once
#include <stdint.h>

namespace extdeps::streaming {

constexpr int most_rows = 16;
constexpr int tile_width = 16;

// The steps are between neighbours in a column, and in a row.
struct Factors {
    const float* elements;
    int64_t rows, row_step, depth_step;
};

struct Rows {
    const float* elements;
    int64_t count, length, pitch;
};

// c = a b. `sums` is room for c, with its rows padded to whole tiles.
void multiply(const Factors& a, const Rows& b, float* sums, float* c, int64_t c_pitch);

// Each element of c is the product of `a` and one row of b.
void dot_each(const float* a, const Rows& b, float* c);

}  // namespace extdeps::streaming

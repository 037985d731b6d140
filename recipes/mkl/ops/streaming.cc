#include "streaming.h"

#ifdef __x86_64__
#define WITH_AVX2 __attribute__((target("avx2,fma")))
#else
#define WITH_AVX2
#endif
#define UNROLLED _Pragma("GCC unroll 4")

namespace extdeps::streaming {
namespace {

constexpr int lane_count = 8;
// Four rows of a tile of b fill half the registers, and are as many streams as the cache follows.
constexpr int rows_at_once = 4;

typedef float Lanes __attribute__((vector_size(lane_count * sizeof(float)), aligned(4), may_alias));

// Adds `Depth` rows of one tile of b to that tile of each row of the sums.
template <int Depth>
WITH_AVX2 inline __attribute__((always_inline)) void add_tile(const float* factors, int64_t rows,
                                                              const float* tile, int64_t pitch,
                                                              float* sums) {
    float __attribute__((vector_size(sizeof(Lanes)))) left[Depth], right[Depth];
    UNROLLED for (int step = 0; step < Depth; step++) {
        left[step] = *reinterpret_cast<const Lanes*>(tile + step * pitch);
        right[step] = *reinterpret_cast<const Lanes*>(tile + step * pitch + lane_count);
    }
    Lanes* sum = reinterpret_cast<Lanes*>(sums);
    for (int64_t row = 0; row < rows; row++, factors += Depth, sum += 2) {
        Lanes left_sum = sum[0], right_sum = sum[1];
        UNROLLED for (int step = 0; step < Depth; step++) {
            left_sum += factors[step] * left[step];
            right_sum += factors[step] * right[step];
        }
        sum[0] = left_sum;
        sum[1] = right_sum;
    }
}

// The sums lie tile after tile, so that they are one more stream, whatever c's pitch is.
template <int Depth>
WITH_AVX2 void add_rows(const Factors& a, const Rows& b, int64_t first, float* sums) {
    float factors[most_rows * Depth];
    int64_t rows = a.rows, length = b.length, pitch = b.pitch, column = 0;
    for (int64_t at = 0; at < rows * Depth; at++) {
        factors[at] = a.elements[at / Depth * a.row_step + (first + at % Depth) * a.depth_step];
    }
    const float* top = b.elements + first * pitch;
    for (; column + tile_width <= length; column += tile_width) {
        add_tile<Depth>(factors, rows, top + column, pitch, sums + column * rows);
    }
    if (column == length) return;
    float padded[Depth * tile_width] = {};
    for (int step = 0; step < Depth; step++) {
        __builtin_memcpy(padded + step * tile_width, top + step * pitch + column,
                         (length - column) * sizeof(float));
    }
    add_tile<Depth>(factors, rows, padded, tile_width, sums + column * rows);
}

template <int Count>
WITH_AVX2 void dot_rows(const float* a, const float* top, int64_t length, int64_t pitch, float* c) {
    float __attribute__((vector_size(sizeof(Lanes)))) left[Count] = {}, right[Count] = {};
    int64_t in_tiles = length / tile_width * tile_width;
    for (int64_t column = 0; column < in_tiles; column += tile_width) {
        const Lanes* factors = reinterpret_cast<const Lanes*>(a + column);
        UNROLLED for (int row = 0; row < Count; row++) {
            const Lanes* tile = reinterpret_cast<const Lanes*>(top + row * pitch + column);
            left[row] += factors[0] * tile[0];
            right[row] += factors[1] * tile[1];
        }
    }
    UNROLLED for (int row = 0; row < Count; row++) {
        Lanes all = left[row] + right[row];
        float sum = (all[0] + all[4] + (all[1] + all[5])) + (all[2] + all[6] + (all[3] + all[7]));
        for (int64_t at = in_tiles; at < length; at++) sum += a[at] * top[row * pitch + at];
        c[row] = sum;
    }
}

}  // namespace

void multiply(const Factors& a, const Rows& b, float* sums, float* c, int64_t c_pitch) {
    int64_t tiles = (b.length + tile_width - 1) / tile_width, first = 0;
    __builtin_memset(sums, 0, tiles * tile_width * a.rows * sizeof(float));
    for (; first + rows_at_once <= b.count; first += rows_at_once) {
        add_rows<rows_at_once>(a, b, first, sums);
    }
    for (; first < b.count; first++) add_rows<1>(a, b, first, sums);
    for (int64_t row = 0; row < a.rows; row++) {
        for (int64_t column = 0; column < b.length; column += tile_width) {
            int64_t count = b.length - column < tile_width ? b.length - column : tile_width;
            float* to = c + row * c_pitch + column;
            const float* from = sums + column * a.rows + row * tile_width;
#pragma omp simd
            for (int64_t at = 0; at < count; at++) to[at] = from[at];
        }
    }
}

void dot_each(const float* a, const Rows& b, float* c) {
    int64_t row = 0;
    for (; row + rows_at_once <= b.count; row += rows_at_once) {
        dot_rows<rows_at_once>(a, b.elements + row * b.pitch, b.length, b.pitch, c + row);
    }
    for (; row < b.count; row++) dot_rows<1>(a, b.elements + row * b.pitch, b.length, 0, c + row);
}

}  // namespace extdeps::streaming

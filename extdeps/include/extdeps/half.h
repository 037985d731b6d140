// The C++ types of the two 16-bit float dtypes.
#pragma once
#include <stdint.h>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
namespace jittor {
using float16 = __half;
using bfloat16 = __nv_bfloat16;
}  // namespace jittor
#else
namespace extdeps {

// Stores the upper half of a float, and computes as a float.
class Bfloat16 {
public:
    Bfloat16() = default;
    Bfloat16(float value) {
        uint32_t bits;
        __builtin_memcpy(&bits, &value, sizeof bits);
        bool is_nan = value != value;
        bits_ = is_nan ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // ties go to even
    }
    operator float() const {
        uint32_t bits = uint32_t{bits_} << 16;
        float value;
        __builtin_memcpy(&value, &bits, sizeof value);
        return value;
    }
    Bfloat16& operator+=(float other) { return *this = *this + other; }
    Bfloat16& operator-=(float other) { return *this = *this - other; }
    Bfloat16& operator*=(float other) { return *this = *this * other; }
    Bfloat16& operator/=(float other) { return *this = *this / other; }

private:
    uint16_t bits_;
};

}  // namespace extdeps

namespace jittor {
using bfloat16 = ::extdeps::Bfloat16;
#if defined(__aarch64__)
using float16 = __fp16;
#elif defined(__FLT16_MAX__)
using float16 = _Float16;
#endif
}  // namespace jittor
#endif

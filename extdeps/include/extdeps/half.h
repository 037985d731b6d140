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

template <class To, class From>
To same_bits(From from) {
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

// The upper half of a float.
struct BrainFormat {
    static uint16_t narrow(float value) {
        uint32_t bits = same_bits<uint32_t>(value);
        return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // ties to even
    }
    static float widen(uint16_t bits) { return same_bits<float>(uint32_t{bits} << 16); }
};

// IEEE binary16, for the compilers without _Float16: g++ before 12, and clang++ before 15.
struct HalfFormat {
    static constexpr uint32_t bias_gap = (127 - 15) << 23;

    static uint16_t narrow(float value) {
        uint32_t sign = same_bits<uint32_t>(value) >> 16 & 0x8000;
        uint32_t bits = same_bits<uint32_t>(value) & 0x7fffffff;
        float magnitude = same_bits<float>(bits);
        if (bits > 0x7f800000) return sign | 0x7e00;
        if (magnitude >= 65520.0f) return sign | 0x7c00;
        // Beside 0.5 a float's last place is a subnormal half's, so the sum does the rounding.
        if (magnitude < 0x1p-14f) return sign | (same_bits<uint32_t>(magnitude + 0.5f) & 0x7ff);
        return sign | (bits - bias_gap + 0xfff + (bits >> 13 & 1)) >> 13;
    }
    static float widen(uint16_t bits) {
        uint32_t rest = bits & 0x7fff;
        float magnitude = rest < 0x400
                              ? rest * 0x1p-24f
                              : same_bits<float>((rest << 13) + (rest < 0x7c00 ? 1 : 2) * bias_gap);
        return bits & 0x8000 ? -magnitude : magnitude;
    }
};

// Stores 16 bits, and computes as a float.
template <class Format>
class ShortFloat {
public:
    ShortFloat() = default;
    ShortFloat(float value) : bits_(Format::narrow(value)) {}
    operator float() const { return Format::widen(bits_); }
    ShortFloat& operator+=(float other) { return *this = *this + other; }
    ShortFloat& operator-=(float other) { return *this = *this - other; }
    ShortFloat& operator*=(float other) { return *this = *this * other; }
    ShortFloat& operator/=(float other) { return *this = *this / other; }

private:
    uint16_t bits_;
};

using Bfloat16 = ShortFloat<BrainFormat>;

}  // namespace extdeps

namespace jittor {
using bfloat16 = ::extdeps::Bfloat16;
#if defined(__aarch64__)
using float16 = __fp16;
#elif defined(__FLT16_MAX__)
using float16 = _Float16;
#else
using float16 = ::extdeps::ShortFloat< ::extdeps::HalfFormat>;
#endif
}  // namespace jittor
#endif

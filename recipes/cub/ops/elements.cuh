// Elements as bits, with the dtype as data. One kernel then serves many dtypes, which matters
// when a sort takes ten seconds to compile.
#pragma once
#include "device.cuh"
#include "var.h"

namespace extdeps::cub_ops {

struct Bits {
    explicit Bits(const jittor::Var* array)
        : data(array ? array->mem_ptr : nullptr), bytes(array ? array->dsize() : 0) {}

    EXTDEPS_ANYWHERE uint64_t get(int position) const {
        if (bytes == 4) return static_cast<const uint32_t*>(data)[position];
        if (bytes == 8) return static_cast<const uint64_t*>(data)[position];
        if (bytes == 2) return static_cast<const uint16_t*>(data)[position];
        return static_cast<const uint8_t*>(data)[position];
    }

    EXTDEPS_ANYWHERE void set(int position, uint64_t bits) const {
        if (bytes == 4) static_cast<uint32_t*>(data)[position] = uint32_t(bits);
        if (bytes == 8) static_cast<uint64_t*>(data)[position] = bits;
        if (bytes == 2) static_cast<uint16_t*>(data)[position] = uint16_t(bits);
        if (bytes == 1) static_cast<uint8_t*>(data)[position] = uint8_t(bits);
    }

    void* data;
    int bytes;
};

// Zero, for a dtype that has no sign.
inline uint64_t sign_bit(const jittor::NanoString& dtype) {
    return dtype.is_unsigned() || dtype.is_bool() ? 0 : uint64_t{1} << (8 * dtype.dsize() - 1);
}

// Zero, for a dtype that has no infinity.
inline uint64_t infinity_bits(const jittor::NanoString& dtype) {
    if (dtype == jittor::ns_float16) return 0x7c00;
    if (dtype == jittor::ns_bfloat16) return 0x7f80;
    if (dtype == jittor::ns_float32) return 0x7f800000;
    return dtype == jittor::ns_float64 ? 0x7ff0000000000000 : 0;
}

// `Key` is an unsigned type at least as wide as an element.
template <class Key>
struct Elements : Bits {
    explicit Elements(const jittor::Var* array)
        : Bits(array),
          sign(sign_bit(array->ns)),
          infinity(infinity_bits(array->ns)),
          last(UINT64_MAX >> (64 - 8 * bytes)) {}

    // A key that is in the elements' order, and as wide as one. Both zeros get the same key, and
    // every NaN gets `last`; CUB's own order would put a NaN with a sign first.
    EXTDEPS_ANYWHERE Key key(int position) const {
        Key bits = Key(get(position));
        if (!infinity) return bits ^ sign;
        Key magnitude = bits & ~sign;
        if (magnitude > infinity) return last;
        return bits & sign ? sign - magnitude : sign + magnitude;
    }

    EXTDEPS_ANYWHERE bool is_key_of_nan(Key key) const { return infinity && key == last; }

    EXTDEPS_ANYWHERE bool is_zero(int position) const {
        return (Key(get(position)) & (infinity ? ~sign : last)) == 0;
    }

    Key sign, infinity, last;
};

}  // namespace extdeps::cub_ops

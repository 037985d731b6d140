// Device memory of any float type, read and written as doubles.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include "device.h"

namespace standin {

inline size_t element_size(cudaDataType type) {
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

// Both libraries take alpha and beta as doubles when they compute in doubles, and else as floats.
inline double read_scalar(const void* scalar, bool is_double) {
    if (is_on_device(scalar)) return complain("alpha and beta must be on the host"), 0;
    return is_double ? *static_cast<const double*>(scalar) : *static_cast<const float*>(scalar);
}

class Elements {
public:
    Elements(const char* what, const void* address, cudaDataType type, size_t count)
        : type_(type),
          start_(memory(what, address, count * element_size(type))),
          range_{address, count * element_size(type)} {
        if (uintptr_t(address) % element_size(type)) complain(std::string(what) + " is misaligned");
    }

    Range range() const { return range_; }

    explicit operator bool() const { return start_; }

    double operator[](size_t index) const {
        if (type_ == CUDA_R_64F) return as<double>()[index];
        if (type_ == CUDA_R_32F) return is_read_as_tf32 ? as_tf32(index) : as<float>()[index];
        return type_ == CUDA_R_16F ? __half2float(as<__half>()[index])
                                   : __bfloat162float(as<__nv_bfloat16>()[index]);
    }

    // Stores value + beta * old. With a beta of 0, the old element is not read.
    void blend(size_t index, double value, double beta) const {
        if (beta != 0) value += beta * (*this)[index];
        if (type_ == CUDA_R_64F) as<double>()[index] = value;
        if (type_ == CUDA_R_32F) as<float>()[index] = value;
        if (type_ == CUDA_R_16F) as<__half>()[index] = __float2half(value);
        if (type_ == CUDA_R_16BF) as<__nv_bfloat16>()[index] = __float2bfloat16(value);
    }

    bool is_read_as_tf32 = false;

private:
    // TF32 keeps 10 of a float's 23 bits of fraction.
    float as_tf32(size_t index) const {
        return __builtin_bit_cast(float,
                                  __builtin_bit_cast(unsigned, as<float>()[index]) & ~0x1fffu);
    }

    template <class Element>
    Element* as() const {
        return static_cast<Element*>(start_);
    }

    cudaDataType type_;
    void* start_;
    Range range_;
};

}  // namespace standin

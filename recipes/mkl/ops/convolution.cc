#include "convolution.h"

namespace extdeps::onednn {

using jittor::int64;
using jittor::Var;

// oneDNN's kernels index with int, and do not always check that they can.
static bool fits_int(const ConvTensor& tensor, const int64* padding) {
    double count = double(tensor.extent[0]) * tensor.extent[1];
    for (int axis = 2; axis < 4; axis++) {
        count *= tensor.extent[axis] + (padding ? 2 * padding[axis - 2] : 0);
    }
    return count <= INT32_MAX;
}

Convolution::Convolution(jittor::Op& op, Var* x, Var* w, Var* y, const ConvSize& size,
                         const ConvOptions& options)
    : extdeps::Convolution(x, w, y, size, options) {
    const jittor::NanoString& dtype = first_input()->ns;
    if (dtype != jittor::ns_float32) {
        refuse({!x   ? "w and y"
                : !w ? "x and y"
                     : "x and w",
                " must be float32, not ", dtype.to_cstring()});
    }
    const char* too_large = !fits_int(geometry.x, geometry.padding) ? "x, with its padding,"
                            : !fits_int(geometry.w, nullptr)        ? "w"
                            : !fits_int(geometry.y, nullptr)        ? "y"
                                                                    : nullptr;
    if (too_large)
        refuse({too_large, " is too large: oneDNN takes up to ", INT32_MAX, " elements"});
    create_output(op);
}

void Convolution::run() const {
    if (!has_empty_tensor()) {
        convolve(geometry, result, x->ptr<float>(), w->ptr<float>(), y->ptr<float>());
    } else if (output()->size > 0) {
        __builtin_memset(output()->mem_ptr, 0, output()->size);
    }
}

jittor::VarPtr Convolution::grad(Var* dout, int input_index) const {
    constexpr ConvOpNames ops = {"mkl_conv", "mkl_conv_backward_x", "mkl_conv_backward_w"};
    return gradient<2>(ops, dout, input_index);
}

}  // namespace extdeps::onednn

// What the three convolution ops share.
#pragma once
#include "extdeps/conv_geometry.h"

namespace extdeps::onednn {

class Convolution : extdeps::Convolution {
public:
    // The tensor to compute is null, and `size` is its height and width. It becomes op's output.
    Convolution(jittor::Op& op, jittor::Var* x, jittor::Var* w, jittor::Var* y,
                const ConvSize& size, const ConvOptions& options);

    void run() const;
    jittor::VarPtr grad(jittor::Var* dout, int input_index) const;
};

// Computes the tensor `result` from the other two, none of them empty.
void convolve(const ConvGeometry& geometry, ConvRole result, float* x, float* w, float* y);

}  // namespace extdeps::onednn

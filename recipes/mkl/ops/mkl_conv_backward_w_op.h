#pragma once
#include "convolution.h"

namespace jittor {

/** The gradient of mkl_conv with respect to w, in wformat.

y is the gradient of the convolution's result, and kh and kw are the kernel's height and width.
The other arguments are as in mkl_conv. */
struct MklConvBackwardWOp : Op {
    extdeps::onednn::Convolution convolution;

    MklConvBackwardWOp(Var* x, Var* y, int kh, int kw, int strideh = 1, int stridew = 1,
                       int paddingh = 0, int paddingw = 0, int dilationh = 1, int dilationw = 1,
                       int groups = 1, NanoString xformat = "abcd", NanoString wformat = "oihw",
                       NanoString yformat = "abcd");
    const char* name() const override { return "mkl_conv_backward_w"; }
    void run() override { convolution.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int v_index) override {
        return convolution.grad(dout, v_index);
    }
};

}  // namespace jittor

#pragma once
#include "convolution.h"

namespace jittor {

/** The gradient of cudnn_conv with respect to w, in wformat.

y is the gradient of cudnn_conv's result; kh and kw are the kernel's height and width. */
struct CudnnConvBackwardWOp : Op {
    extdeps::cudnn::Convolution convolution;

    CudnnConvBackwardWOp(Var* x, Var* y, int kh, int kw, int strideh = 1, int stridew = 1,
                         int paddingh = 0, int paddingw = 0, int dilationh = 1, int dilationw = 1,
                         int groups = 1, NanoString xformat = "abcd", NanoString wformat = "oihw",
                         NanoString yformat = "abcd", bool tf32 = false);
    const char* name() const override { return "cudnn_conv_backward_w"; }
    void run() override { convolution.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int index) override { return convolution.grad(dout, index); }
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor

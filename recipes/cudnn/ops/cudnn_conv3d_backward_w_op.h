#pragma once
#include "convolution.h"

namespace jittor {

/** The gradient of cudnn_conv3d with respect to w.

y is the gradient of cudnn_conv3d's result; kd, kh and kw are the kernel's size. */
struct CudnnConv3dBackwardWOp : Op {
    extdeps::cudnn::Convolution convolution;

    CudnnConv3dBackwardWOp(Var* x, Var* y, int kd, int kh, int kw, int strided = 1, int strideh = 1,
                           int stridew = 1, int paddingd = 0, int paddingh = 0, int paddingw = 0,
                           int dilationd = 1, int dilationh = 1, int dilationw = 1, int groups = 1,
                           NanoString xformat = "ncdhw", bool tf32 = false);
    const char* name() const override { return "cudnn_conv3d_backward_w"; }
    void run() override { convolution.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int index) override { return convolution.grad(dout, index); }
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor

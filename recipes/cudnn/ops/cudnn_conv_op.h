#pragma once
#include "convolution.h"

namespace jittor {

/** The 2-d convolution (cross-correlation) of images x with weights w, on a GPU.

Both are float16, bfloat16, float32 or float64. Formats list the axes in memory order: a permutation
of abcd or nchw for x and the result, and of oihw for w, where i is x's channels / groups. An empty
yformat follows xformat. Each of the result's sides is
(size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1.
tf32 lets tensor cores round float32 inputs to TF32, here and in the gradients. */
struct CudnnConvOp : Op {
    extdeps::cudnn::Convolution convolution;

    CudnnConvOp(Var* x, Var* w, int strideh = 1, int stridew = 1, int paddingh = 0,
                int paddingw = 0, int dilationh = 1, int dilationw = 1, int groups = 1,
                NanoString xformat = "abcd", NanoString wformat = "oihw", NanoString yformat = "",
                bool tf32 = false);
    const char* name() const override { return "cudnn_conv"; }
    void run() override { convolution.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int index) override { return convolution.grad(dout, index); }
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor

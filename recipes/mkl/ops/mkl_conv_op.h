#pragma once
#include "convolution.h"

namespace jittor {

/** The 2-d convolution (cross-correlation) of images x with weights w, both float32.

A format gives the order of the axes in memory. For x and the result, a, b, c and d are batch,
channels, height and width; nchw and nhwc work too. wformat is a permutation of oihw, where i is
x's channels / groups. An empty yformat follows xformat. The result's height and width are
(size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1. */
struct MklConvOp : Op {
    extdeps::onednn::Convolution convolution;

    MklConvOp(Var* x, Var* w, int strideh = 1, int stridew = 1, int paddingh = 0, int paddingw = 0,
              int dilationh = 1, int dilationw = 1, int groups = 1, NanoString xformat = "abcd",
              NanoString wformat = "oihw", NanoString yformat = "");
    const char* name() const override { return "mkl_conv"; }
    void run() override { convolution.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int v_index) override {
        return convolution.grad(dout, v_index);
    }
};

}  // namespace jittor

#include "direct_conv3d_op.h"

namespace jittor {

using extdeps::ConvRole;

static int64 coordinate(const extdeps::ConvTensor& tensor, int64 offset, int axis) {
    return offset / tensor.stride(axis) % tensor.extent[axis];
}

// The offset in x that meets these two, or -1.
static int64 find_pixel(const extdeps::ConvGeometry& geometry, int64 in_w, int64 in_y) {
    const extdeps::ConvTensor &x = geometry.x, &w = geometry.w, &y = geometry.y;
    int64 output = coordinate(y, in_y, 1);
    if (output != coordinate(w, in_w, 0)) return -1;
    int64 channel = output / (w.extent[0] / geometry.groups) * w.extent[1] + coordinate(w, in_w, 1);
    int64 in_x = coordinate(y, in_y, 0) * x.stride(0) + channel * x.stride(1);
    for (int axis = 2; axis < 5; axis++) {
        int64 place = coordinate(y, in_y, axis) * geometry.stride[axis - 2] +
                      coordinate(w, in_w, axis) * geometry.dilation[axis - 2] -
                      geometry.padding[axis - 2];
        if (place < 0 || place >= x.extent[axis]) return -1;
        in_x += place * x.stride(axis);
    }
    return in_x;
}

void convolve_directly(const extdeps::Convolution& call) {
    float *x = call.x->ptr<float>(), *w = call.w->ptr<float>(), *y = call.y->ptr<float>();
    __builtin_memset(call.output()->mem_ptr, 0, call.output()->size);
    for (int64 in_w = 0; in_w < call.w->num; in_w++) {
        for (int64 in_y = 0; in_y < call.y->num; in_y++) {
            int64 in_x = find_pixel(call.geometry, in_w, in_y);
            if (in_x < 0) continue;
            if (call.result == ConvRole::x) x[in_x] += w[in_w] * y[in_y];
            if (call.result == ConvRole::w) w[in_w] += x[in_x] * y[in_y];
            if (call.result == ConvRole::y) y[in_y] += x[in_x] * w[in_w];
        }
    }
}

VarPtr direct_gradient(const extdeps::Convolution& call, Var* dout, int input_index) {
    return call.gradient<3>({"direct_conv3d", "direct_backward_x", "direct_backward_w"}, dout,
                            input_index);
}

}  // namespace jittor

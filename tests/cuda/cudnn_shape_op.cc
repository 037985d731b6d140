#include "cudnn_shape_op.h"

#include "staging.h"

namespace jittor {

static extdeps::ConvOptions options(const NanoVector& numbers, NanoString x, NanoString w,
                                    NanoString y) {
    auto n = [&](int index) { return int(numbers[index]); };
    if (numbers.size() == 7) return {n(0), n(1), n(2), n(3), n(4), n(5), n(6), x, w, y};
    return {n(0), n(1), n(2), n(3), n(4), n(5), n(6), n(7), n(8), n(9), x};
}

CudnnShapeOp::CudnnShapeOp(Var* x, Var* w, NanoVector numbers, NanoString xformat,
                           NanoString wformat, NanoString yformat, NanoString dtype,
                           bool channels_last)
    : call(x, w, nullptr, {}, options(numbers, xformat, wformat, yformat)),
      dtype(dtype),
      channels_last(channels_last) {
    ours = create_output({x->shape.size()}, ns_int32);
    theirs = create_output({x->shape.size()}, ns_int32);
}

void CudnnShapeOp::run() {
    using namespace extdeps::cudnn;
    const extdeps::ConvGeometry& geometry = call.geometry;
    cudnnTensorFormat_t layout = channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    Descriptors of(geometry, element_type(dtype), layout);
    for (const extdeps::ConvTensor& tensor : {geometry.x, geometry.w, geometry.y}) {
        Reordering accepted(tensor, of.type, layout);
    }
    checkCudaErrors(cudnnGetConvolutionNdForwardOutputDim(of.convolution, of.x, of.w, theirs->num,
                                                          theirs->ptr<int>()));
    for (int axis = 0; axis < ours->num; axis++) ours->ptr<int>()[axis] = geometry.y.extent[axis];
}

}  // namespace jittor

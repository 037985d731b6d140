// cuDNN's convolutions, by plain loops. It supports no more than NVIDIA's tables promise, and its
// heuristics favour the algorithms that lose precision. Running one of those gets a complaint.
#include <atomic>

#include "cudnn_descriptors.h"

struct cudnnContext {
    int device = standin::current_device();
    cudaStream_t stream = nullptr;
    std::atomic<int> users{0};
};

namespace {

// The algorithms that cuDNN accepts, and then declines to run: a bit for each.
unsigned declined_late = 0;

bool advance(Numbers& index, const Numbers& extents) {
    for (size_t axis = index.size(); axis-- > 0; index[axis] = 0) {
        if (++index[axis] < extents[axis]) return true;
    }
    return false;
}

int64_t offset(const cudnnTensorStruct& tensor, const Numbers& index) {
    int64_t sum = 0;
    for (size_t axis = 0; axis < index.size(); axis++) sum += index[axis] * tensor.strides[axis];
    return sum;
}

struct Problem {
    char result;  // the tensor to compute
    const cudnnTensorStruct* x;
    const cudnnFilterStruct* w;
    const cudnnTensorStruct* y;
    const cudnnConvolutionStruct* convolution;

    bool is_double() const { return x->type == CUDNN_DATA_DOUBLE; }
    bool is_narrow() const { return !is_double() && x->type != CUDNN_DATA_FLOAT; }
    bool is_atomic(int algorithm) const { return result != 'y' && algorithm != 1; }
    // The others are FFTs, Winograd's, or not implemented.
    bool is_direct(int algorithm) const {
        return algorithm < 2 || algorithm == (result == 'y' ? 2 : result == 'w' ? 3 : 0);
    }
    size_t workspace_bytes(int algorithm) const { return size_t(algorithm) << 20; }

    cudnnStatus_t judge(int algorithm) const {
        size_t rank = convolution->padding.size() + 2;
        if (rank != 4 && rank != 5) return CUDNN_STATUS_NOT_SUPPORTED;
        if (x->extents.size() != rank || w->extents.size() != rank || x->type != w->type ||
            x->type != y->type || x->extents[1] != w->extents[1] * convolution->groups ||
            w->extents[0] % convolution->groups ||
            y->extents != convolution->output_extents(*x, *w)) {
            return CUDNN_STATUS_BAD_PARAM;
        }
        if (x->strides != packed_strides(x->extents, w->format) ||
            y->strides != packed_strides(y->extents, w->format)) {
            return CUDNN_STATUS_NOT_SUPPORTED_LAYOUT;
        }
        if (convolution->compute != (is_double() ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)) {
            return CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE;
        }
        bool is_dilated = convolution->dilation != Numbers(rank - 2, 1);
        if (result == 'x' && rank == 5 && is_dilated && algorithm != 0) {
            return CUDNN_STATUS_NOT_SUPPORTED;
        }
        // In 3-d, channels last has one algorithm, and the forward pass has no explicit GEMM.
        bool has_kernel = w->format == CUDNN_TENSOR_NCHW
                              ? rank == 4 || result != 'y' || algorithm != 2
                              : !is_double() && (algorithm == 1 || (algorithm == 0 && rank == 4));
        return has_kernel ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
    }

    template <class Performance>
    cudnnStatus_t rank(cudnnHandle_t handle, int total, int room, int* count,
                       Performance* found) const {
        standin::record("cudnnHeuristics", handle->stream);
        if (handle->device != standin::current_device()) return CUDNN_STATUS_BAD_PARAM;
        const int order[] = {7, 6, 5, 4, 3, 2, result == 'y', result != 'y'};
        *count = 0;
        for (int algorithm : order) {
            if (algorithm >= total || *count == room) continue;
            found[(*count)++] = {decltype(found->algo)(algorithm), judge(algorithm), -1,
                                 workspace_bytes(algorithm)};
        }
        return CUDNN_STATUS_SUCCESS;
    }

    cudnnStatus_t size_workspace(int algorithm, size_t* bytes) const {
        return *bytes = workspace_bytes(algorithm), judge(algorithm);
    }

    // Calls `visit` with the offsets in x, w and y of each term of the convolution.
    template <class Visit>
    void for_each_term(Visit visit) const {
        size_t rank = x->extents.size();
        Numbers in_x(rank), in_w(rank), in_y(rank), taps = w->extents;
        taps[0] = 1;
        do {
            int64_t group = in_y[1] / (w->extents[0] / convolution->groups);
            do {
                in_x[0] = in_y[0], in_x[1] = group * w->extents[1] + in_w[1];
                bool is_inside = true;
                for (size_t axis = 2; axis < rank; axis++) {
                    bool is_flipped = convolution->mode == CUDNN_CONVOLUTION;
                    int64_t tap = is_flipped ? taps[axis] - 1 - in_w[axis] : in_w[axis];
                    in_x[axis] = in_y[axis] * convolution->stride[axis - 2] +
                                 tap * convolution->dilation[axis - 2] -
                                 convolution->padding[axis - 2];
                    is_inside &= in_x[axis] >= 0 && in_x[axis] < x->extents[axis];
                }
                if (!is_inside) continue;
                visit(offset(*x, in_x), in_y[1] * w->strides[0] + offset(*w, in_w),
                      offset(*y, in_y));
            } while (advance(in_w, taps));
        } while (advance(in_y, y->extents));
    }

    void check_precision(int algorithm) const {
        if (!is_direct(algorithm)) standin::complain("this algorithm loses precision");
        if (is_narrow() && is_atomic(algorithm)) standin::complain("sums are taken in 16 bits");
        if (convolution->math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION) {
            standin::complain("float32 may be rounded to float16");
        }
    }

    cudnnStatus_t run(cudnnHandle_t handle, int algorithm, const void* alpha, const void* beta,
                      const void* at_x, const void* at_w, const void* at_y, void* workspace,
                      size_t bytes) const {
        if (cudnnStatus_t status = judge(algorithm)) return status;
        if (declined_late >> algorithm & 1) return CUDNN_STATUS_NOT_SUPPORTED;
        if (bytes < workspace_bytes(algorithm)) return CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT;
        if ((uintptr_t(at_x) | uintptr_t(at_w) | uintptr_t(at_y) | uintptr_t(workspace)) % 16) {
            standin::complain("a kernel may meet a misaligned address");
        }
        check_precision(algorithm);
        std::string call =
            w->format == CUDNN_TENSOR_NCHW ? "cudnnConvolve nchw " : "cudnnConvolve nhwc ";
        auto xs = x->elements("x", at_x), ws = w->elements("w", at_w), ys = y->elements("y", at_y);
        if (!standin::queue(call + std::to_string(algorithm), handle->device, handle->stream) ||
            !xs || !ws || !ys || (bytes && !standin::holds("the workspace", workspace, bytes))) {
            return CUDNN_STATUS_EXECUTION_FAILED;
        }
        const standin::Elements& written = result == 'x' ? xs : result == 'y' ? ys : ws;
        for (const standin::Elements* tensor : {&xs, &ws, &ys}) {
            standin::Range range = tensor->range();
            standin::require_apart("the workspace and a tensor", {workspace, bytes}, range);
            if (tensor != &written) standin::require_apart("two tensors", written.range(), range);
        }
        xs.is_read_as_tf32 = ws.is_read_as_tf32 = ys.is_read_as_tf32 =
            convolution->math != CUDNN_FMA_MATH;
        if (handle->users++) standin::complain("two threads use one cuDNN handle at once");
        double scale = standin::read_scalar(alpha, is_double());
        double kept = standin::read_scalar(beta, is_double());
        standin::perform(handle->stream, [=, *this] {
            std::vector<double> sums((result == 'x' ? x : result == 'y' ? y : w)->span());
            for_each_term([&](int64_t in_x, int64_t in_w, int64_t in_y) {
                if (result == 'x') sums[in_x] += ws[in_w] * ys[in_y];
                if (result == 'w') sums[in_w] += xs[in_x] * ys[in_y];
                if (result == 'y') sums[in_y] += xs[in_x] * ws[in_w];
            });
            const standin::Elements& output = result == 'x' ? xs : result == 'y' ? ys : ws;
            for (size_t index = 0; index < sums.size(); index++) {
                output.blend(index, scale * sums[index], kept);
            }
        });
        return handle->users--, CUDNN_STATUS_SUCCESS;
    }
};

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Convolution = cudnnConvolutionDescriptor_t;

}  // namespace

extern "C" void standin_decline_algorithms(unsigned algorithms) { declined_late = algorithms; }

size_t cudnnGetCudartVersion() { return CUDART_VERSION; }

cudnnStatus_t cudnnGetProperty(libraryPropertyType type, int* value) {
    const int parts[] = {CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL};
    return *value = parts[type], CUDNN_STATUS_SUCCESS;
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
    return status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED" : "another status";
}

void cudnnGetLastErrorString(char* message, size_t) { *message = '\0'; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
    standin::record("cudnnCreate");
    standin::block("cudnnCreate");
    return *handle = new cudnnContext, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    standin::complain("cudnnDestroy waits for the whole device");
    return delete handle, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    return handle->stream = stream, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnTransformTensor(cudnnHandle_t handle, const void* alpha, Tensor from,
                                   const void* source, const void* beta, Tensor to, void* target) {
    bool can_convert =
        from->type == to->type || from->type == CUDNN_DATA_FLOAT || to->type == CUDNN_DATA_FLOAT;
    if (from->extents.empty() || from->extents != to->extents || !can_convert) {
        return CUDNN_STATUS_BAD_PARAM;
    }
    auto input = from->elements("the source", source), output = to->elements("the target", target);
    if (!standin::queue("cudnnTransformTensor", handle->device, handle->stream) || !input ||
        !output) {
        return CUDNN_STATUS_EXECUTION_FAILED;
    }
    standin::require_apart("a transform's ends", input.range(), output.range());
    double scale = standin::read_scalar(alpha, from->type == CUDNN_DATA_DOUBLE);
    double kept = standin::read_scalar(beta, from->type == CUDNN_DATA_DOUBLE);
    standin::perform(handle->stream, [=] {
        Numbers index(from->extents.size());
        do {
            output.blend(offset(*to, index), scale * input[offset(*from, index)], kept);
        } while (advance(index, from->extents));
    });
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, Tensor x, Filter w,
                                                     Convolution how, Tensor y, int room,
                                                     int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* found) {
    int total = CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
    return Problem{'y', x, w, y, how}.rank(handle, total, room, count, found);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, Filter w, Tensor dy, Convolution how, Tensor dx, int room, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* found) {
    int total = CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT;
    return Problem{'x', dx, w, dy, how}.rank(handle, total, room, count, found);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, Tensor x, Tensor dy, Convolution how, Filter dw, int room, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* found) {
    int total = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT;
    return Problem{'w', x, dw, dy, how}.rank(handle, total, room, count, found);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Tensor x, Filter w,
                                                      Convolution how, Tensor y,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
    return Problem{'y', x, w, y, how}.size_workspace(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter w, Tensor dy,
                                                           Convolution how, Tensor dx,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
    return Problem{'x', dx, w, dy, how}.size_workspace(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t, Tensor x, Tensor dy, Convolution how, Filter dw,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
    return Problem{'w', x, dw, dy, how}.size_workspace(algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor x,
                                      const void* at_x, Filter w, const void* at_w, Convolution how,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta, Tensor y, void* at_y) {
    return Problem{'y', x, w, y, how}.run(handle, algorithm, alpha, beta, at_x, at_w, at_y,
                                          workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w,
                                           const void* at_w, Tensor dy, const void* at_dy,
                                           Convolution how, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, size_t bytes, const void* beta,
                                           Tensor dx, void* at_dx) {
    return Problem{'x', dx, w, dy, how}.run(handle, algorithm, alpha, beta, at_dx, at_w, at_dy,
                                            workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Tensor x,
                                             const void* at_x, Tensor dy, const void* at_dy,
                                             Convolution how,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             Filter dw, void* at_dw) {
    return Problem{'w', x, dw, dy, how}.run(handle, algorithm, alpha, beta, at_x, at_dw, at_dy,
                                            workspace, bytes);
}

#include "cutt_transpose_op.h"

#include "helper_cuda.h"
#include "ops/op_register.h"
#include "plans.h"

namespace jittor {
namespace {

constexpr int widest_word = 8;

NanoVector complete_axes(const NanoVector& given, const NanoVector& shape) {
    int rank = shape.size();
    NanoVector axes;
    unsigned seen = 0;
    for (int index = 0; index < rank; index++) {
        int64 axis = index < given.size() ? given[index] : rank - 1 - index;
        if (axis < 0) axis += rank;
        if (axis >= 0 && axis < rank) seen |= 1u << axis;
        axes.push_back(axis);
    }
    EXTDEPS_REQUIRE((given.size() == 0 || given.size() == rank) && seen == (1u << rank) - 1)
        << "axes must name each axis of x once; axes is " << given << " and x has the shape "
        << shape;
    return axes;
}

// Whether any element moves. An axis of extent 1 may go anywhere without that.
bool reorders(const Var* x, const NanoVector& axes) {
    int64 previous = -1;
    for (int64 axis : axes) {
        if (x->shape[axis] == 1) continue;
        if (axis < previous) return x->num > 0;
        previous = axis;
    }
    return false;
}

void require_countable(const Var* x, int word_bytes) {
    EXTDEPS_REQUIRE(x->size / word_bytes <= INT32_MAX)
        << "x is too large: cuTT moves up to " << INT32_MAX << " words of " << word_bytes
        << " bytes, and x has the shape " << x->shape << " (" << x->ns << ")";
}

// cuTT counts from the fastest axis, so both x's axes and y's are taken in reverse.
extdeps::cutt::Transpose in_column_major(const Var* x, const NanoVector& axes, int word_bytes) {
    extdeps::cutt::Transpose transpose = {0, word_bytes, {}, {}};
    if (x->dsize() > word_bytes) transpose.extents[transpose.rank++] = x->dsize() / word_bytes;
    int placed = transpose.rank;  // an element's words stay first
    int cutt_axis[EXTDEPS_MAX_RANK] = {};
    for (int axis = axes.size(); axis-- > 0;) {
        if (x->shape[axis] == 1) continue;
        cutt_axis[axis] = transpose.rank;
        transpose.extents[transpose.rank++] = x->shape[axis];
    }
    for (int index = axes.size(); index-- > 0;) {
        if (x->shape[axes[index]] != 1) transpose.permutation[placed++] = cutt_axis[axes[index]];
    }
    return transpose;
}

int natural_word_bytes(const Var* x) { return x->dsize() < widest_word ? x->dsize() : widest_word; }

}  // namespace

CuttTransposeOp::CuttTransposeOp(Var* x, NanoVector axes)
    : x(x), axes(complete_axes(axes, x->shape)) {
    if (reorders(x, this->axes)) require_countable(x, natural_word_bytes(x));
    NanoVector shape;
    for (int64 axis : this->axes) shape.push_back(x->shape[axis]);
    flags.set(NodeFlags::_cpu, 0);
    flags.set(NodeFlags::_cuda, 1);
    y = create_output(shape, x->ns);
    extdeps::gradient_ignores_outputs();
    extdeps::declare_pure();
    extdeps::declare_uncapturable();
}

void CuttTransposeOp::run() {
    if (x->num == 0) return;
    if (!reorders(x, axes)) {
        return checkCudaErrors(cudaMemcpyAsync(
            y->mem_ptr, x->mem_ptr, x->size, cudaMemcpyDeviceToDevice, extdeps::current_stream()));
    }
    int word_bytes = natural_word_bytes(x);
    if ((uintptr_t(x->mem_ptr) | uintptr_t(y->mem_ptr)) % word_bytes != 0) {
        word_bytes /= 2;  // a complex64 need only be aligned as its parts are
        require_countable(x, word_bytes);
    }
    extdeps::cutt::execute(in_column_major(x, axes, word_bytes), x->mem_ptr, y->mem_ptr);
}

VarPtr CuttTransposeOp::grad(Var*, Var* dout, Var*, int) {
    NanoVector inverse = axes;
    for (int index = 0; index < axes.size(); index++) inverse[axes[index]] = index;
    return get_op_info(name()).get_constructor<VarPtr, Var*, NanoVector>()(dout, inverse);
}

}  // namespace jittor

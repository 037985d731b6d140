// What every matmul op knows before it calls its library: checks, shapes and gradients.
#pragma once
#include "ops/op_register.h"

namespace extdeps {

// `batch` products of a (rows, depth) matrix and a (depth, columns) one, counted after any
// transposition. All matrices are dense and row-major, one after the other.
struct MatmulGeometry {
    jittor::int64 batch, rows, columns, depth;
    bool trans_a, trans_b;

    // The distance between two stored rows: a BLAS's leading dimension.
    jittor::int64 a_pitch() const { return trans_a ? rows : depth; }
    jittor::int64 b_pitch() const { return trans_b ? depth : columns; }
};

// One call of a matmul op. Making one checks all but the dtype that the inputs share.
class Matmul {
public:
    Matmul(jittor::Var* a, jittor::Var* b, bool trans_a, bool trans_b) : a(a), b(b) {
        int rank = a->shape.size();
        if (rank < 2 || b->shape.size() != rank)
            refuse("a and b must have the same number of dimensions, 2 or more");
        if (a->ns != b->ns) refuse("a and b must have the same dtype");
        const jittor::int64 *as = a->shape.begin(), *bs = b->shape.begin();
        jittor::int64 batch = 1;
        for (int axis = 0; axis < rank - 2; axis++, as++, bs++) {
            if (*as != *bs) refuse("a and b must have equal leading dimensions");
            batch *= *as;
        }
        geometry = {batch, as[trans_a], bs[!trans_b], as[!trans_a], trans_a, trans_b};
        if (geometry.depth != bs[trans_b]) {
            refuse(trans_a || trans_b ? "after transposing, a's columns must be as many as b's rows"
                                      : "a's columns must be as many as b's rows");
        }
    }

    // Makes c the output of `op`.
    void create_output(jittor::Op& op) {
        jittor::NanoVector shape = a->shape;
        shape.end()[-2] = geometry.rows;
        shape.end()[-1] = geometry.columns;
        c = op.create_output(shape, a->ns);
        gradient_ignores_outputs();
        declare_pure();
    }

    // Then c is empty or all zeros, and vendors' libraries should not be asked.
    bool has_empty_tensor() const { return a->num == 0 || b->num == 0; }

    // Fails the call, adding the inputs' shapes and dtypes to the reason.
    [[noreturn]] __attribute__((cold, noinline)) void refuse(const char* reason) const {
        Text text(reason);
        text << "; a has the shape " << a->shape << " (" << a->ns << ") and b has the shape "
             << b->shape << " (" << b->ns << ")";
        fail(EXTDEPS_INVALID_ARGUMENT, text.c_str());
    }

    // `name` is the op's own: its gradients are products too. `last` are its further arguments.
    template <class... Last>
    jittor::VarPtr gradient(const char* name, jittor::Var* dout, int input_index,
                            Last... last) const {
        auto multiply = [&](auto... first) {
            return OpConstructor<const char*, jittor::VarPtr, decltype(first)..., Last...>{name}(
                first..., last...);
        };
        bool trans_a = geometry.trans_a, trans_b = geometry.trans_b;
        if (input_index == 0) {
            return trans_a ? multiply(b, dout, trans_b, true) : multiply(dout, b, false, !trans_b);
        }
        return trans_b ? multiply(dout, a, true, trans_a) : multiply(a, dout, !trans_a, false);
    }

    jittor::Var *a, *b, *c = nullptr;
    MatmulGeometry geometry;
};

}  // namespace extdeps

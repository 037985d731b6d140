#include "cub_where_op.h"

#include "arguments.h"
#ifdef JIT
#include "where.cuh"
#endif

namespace jittor {

using namespace extdeps::cub_ops;

#ifndef JIT
CubWhereOp::CubWhereOp(Var* cond, NanoString dtype)
    : cond(cond), extents(cond->shape.size() > 0 ? cond->shape : NanoVector(1)) {
    accept_input(*this, cond, "cond");
    extdeps::declare_uncapturable();
    for (int axis = 0; axis < extents.size(); axis++) {
        require_index_dtype(dtype, extents[axis], cond, "cond");
        indexes[axis] = create_output(-cond->num, dtype);
    }
}

void CubWhereOp::jit_prepare(JK& jk) { define_key_type(jk, cond); }
#else
void CubWhereOp::jit_run() {
    int found = cond->num > 0 ? where<Key>(cond, extents, indexes) : 0;
    for (int axis = 0; axis < extents.size(); axis++) indexes[axis]->set_shape({found});
}
#endif

}  // namespace jittor

#include "airy_op.h"
#include <gsl/gsl_sf_bessel.h>

namespace jittor {
#ifndef JIT
AiryOp::AiryOp(Var* x) : x(x) {
    ASSERT(x->dtype() == ns_float32 || x->dtype() == ns_float64) << "x must be float32 or float64";
    y = create_output(x->shape, x->dtype());
}

void AiryOp::jit_prepare(JK& jk) { jk << "«T:" << x->dtype(); }
#else
void AiryOp::jit_run() {
    const T* radii = x->ptr<T>();
    T* result = y->ptr<T>();
    for (index_t i = 0; i < x->num; i++) {
        double amplitude = radii[i] == 0 ? 1 : 2 * gsl_sf_bessel_J1(radii[i]) / radii[i];
        result[i] = amplitude * amplitude;
    }
}
#endif
}  // namespace jittor

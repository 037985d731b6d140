#pragma once
#include "extdeps/matmul_geometry.h"

namespace extdeps::onednn {

// Computes c from a and b, none of them empty.
void multiply(const MatmulGeometry& size, const float* a, const float* b, float* c);

}  // namespace extdeps::onednn

// The standard headers that op sources may use without including them.
//
// Together they take over a second to compile. So extdeps defines EXTDEPS_LIGHT, and names
// the ones whose words stand in the source; if that fails, it compiles again with all of them.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <initializer_list>
#include <iosfwd>
#include <type_traits>

#include "extdeps/mixed_extremes.h"

#ifdef __CUDACC__
#define EXTDEPS_ANYWHERE __host__ __device__
#define __inline_static__ inline static __host__ __device__
#else
#define EXTDEPS_ANYWHERE
#define __inline_static__ inline static
#endif

#ifndef EXTDEPS_LIGHT
#define EXTDEPS_WITH_MAP
#define EXTDEPS_WITH_MATH
#define EXTDEPS_WITH_OPTIONAL
#define EXTDEPS_WITH_STREAMS
#define EXTDEPS_WITH_STRING
#define EXTDEPS_WITH_UTILITY
#define EXTDEPS_WITH_VECTOR
#include <algorithm>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <stdexcept>
#endif

#ifdef EXTDEPS_WITH_MAP
#include <unordered_map>
namespace jittor {
using std::unordered_map;
}
#endif

#ifdef EXTDEPS_WITH_MATH
// These two, unlike <cmath> alone, make a bare abs(-0.5f) the float one.
#include <math.h>
#include <stdlib.h>
#endif

#ifdef EXTDEPS_WITH_OPTIONAL
#include <optional>
namespace jittor {
using std::nullopt;
using std::optional;
}  // namespace jittor
#endif

#ifdef EXTDEPS_WITH_STREAMS
#include <iostream>
#include <sstream>
#endif

#ifdef EXTDEPS_WITH_STRING
#include <string>
namespace jittor {
using std::string;
}
#endif

#ifdef EXTDEPS_WITH_UTILITY
#include <utility>
namespace jittor {
using std::move;
}
#endif

#ifdef EXTDEPS_WITH_VECTOR
#include <vector>
namespace jittor {
using std::vector;
}
#endif

namespace jittor {
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long long;
using uint = unsigned int;
using float32 = float;
using float64 = double;
using index_t = int64;
}  // namespace jittor

#ifdef EXTDEPS_WITH_COMPLEX
#include <complex>
namespace jittor {
using complex64 = std::complex<float>;
using complex128 = std::complex<double>;
}  // namespace jittor
#endif

#ifdef EXTDEPS_WITH_HALF
#include "extdeps/half.h"
#endif

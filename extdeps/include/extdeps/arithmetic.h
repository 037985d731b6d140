// What @expand_op and misc/cuda_limits.h stand for, in host and device code.
#pragma once
#include <math.h>

#include <limits>

#include "extdeps/standard.h"

namespace extdeps {

// The 16-bit floats compute as float.
template <class Scalar>
using Computed =
    std::conditional_t<sizeof(Scalar) == 2 && !std::is_integral<Scalar>::value, float, Scalar>;

template <class Scalar>
EXTDEPS_ANYWHERE Scalar numeric_max() {
    using Limits = std::numeric_limits<Computed<Scalar>>;
    constexpr Computed<Scalar> most = Limits::has_infinity ? Limits::infinity() : Limits::max();
    return Scalar(most);
}

template <class Scalar>
EXTDEPS_ANYWHERE Scalar numeric_min() {
    using Limits = std::numeric_limits<Computed<Scalar>>;
    constexpr Computed<Scalar> least =
        Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return Scalar(least);
}

}  // namespace extdeps

// `a` and `b` are the operands as `Operand`.
#define EXTDEPS_BINARY(name, Operand, expression)        \
    template <class Scalar, class A, class B>            \
    EXTDEPS_ANYWHERE Scalar name##_of(A left, B right) { \
        Operand a = Operand(left), b = Operand(right);   \
        return Scalar(expression);                       \
    }
#define EXTDEPS_REDUCTION(name, Operand, expression, start) \
    EXTDEPS_BINARY(name, Operand, expression)               \
    template <class Scalar>                                 \
    EXTDEPS_ANYWHERE Scalar init_##name##_of() {            \
        return Scalar(start);                               \
    }
#define EXTDEPS_COMPARISON(name, relation)                                   \
    template <class Scalar, class A, class B>                                \
    EXTDEPS_ANYWHERE Scalar name##_of(A left, B right) {                     \
        return Scalar(float(Computed<A>(left) relation Computed<B>(right))); \
    }
#define EXTDEPS_UNARY(name, Operand, expression)   \
    template <class Scalar, class A>               \
    EXTDEPS_ANYWHERE Scalar name##_of(A operand) { \
        Operand a = Operand(operand);              \
        return Scalar(expression);                 \
    }

// cxx/features.py includes this file where it meets the namespace's name.
namespace extdeps_arithmetic {

using ::extdeps::Computed;
template <class Scalar>
using Real = std::conditional_t<std::is_integral<Scalar>::value, double, Computed<Scalar>>;

EXTDEPS_REDUCTION(add, Computed<Scalar>, a + b, 0.0f)
EXTDEPS_REDUCTION(subtract, Computed<Scalar>, a - b, 0.0f)
EXTDEPS_REDUCTION(multiply, Computed<Scalar>, (a * b), 1.0f)
EXTDEPS_REDUCTION(divide, Computed<Scalar>, a / b, 1.0f)
EXTDEPS_REDUCTION(maximum, Computed<Scalar>, a < b ? b : a, ::extdeps::numeric_min<Scalar>())
EXTDEPS_REDUCTION(minimum, Computed<Scalar>, b < a ? b : a, ::extdeps::numeric_max<Scalar>())
EXTDEPS_REDUCTION(logical_and, bool, float(a&& b), 1.0f)
EXTDEPS_REDUCTION(logical_or, bool, float(a || b), 0.0f)
EXTDEPS_REDUCTION(logical_xor, bool, float(a != b), 0.0f)
EXTDEPS_REDUCTION(bitwise_and, Scalar, (a & b), -1)
EXTDEPS_REDUCTION(bitwise_or, Scalar, a | b, 0)
EXTDEPS_REDUCTION(bitwise_xor, Scalar, a ^ b, 0)
EXTDEPS_BINARY(pow, Real<Scalar>, pow(a, b))
EXTDEPS_COMPARISON(equal, ==)
EXTDEPS_COMPARISON(not_equal, !=)
EXTDEPS_COMPARISON(less, <)
EXTDEPS_COMPARISON(less_equal, <=)
EXTDEPS_COMPARISON(greater, >)
EXTDEPS_COMPARISON(greater_equal, >=)
EXTDEPS_UNARY(exp, Real<Scalar>, exp(a))
EXTDEPS_UNARY(log, Real<Scalar>, log(a))
EXTDEPS_UNARY(sqrt, Real<Scalar>, sqrt(a))
EXTDEPS_UNARY(sin, Real<Scalar>, sin(a))
EXTDEPS_UNARY(cos, Real<Scalar>, cos(a))
EXTDEPS_UNARY(tan, Real<Scalar>, tan(a))
EXTDEPS_UNARY(tanh, Real<Scalar>, tanh(a))
EXTDEPS_UNARY(erf, Real<Scalar>, erf(a))
EXTDEPS_UNARY(floor, Computed<A>, std::is_integral<A>::value ? a : Computed<A>(floor(Real<A>(a))))
EXTDEPS_UNARY(ceil, Computed<A>, std::is_integral<A>::value ? a : Computed<A>(ceil(Real<A>(a))))
EXTDEPS_UNARY(abs, Computed<Scalar>, a > 0 ? a : 0 - a)
EXTDEPS_UNARY(negative, Computed<Scalar>, -a)
EXTDEPS_UNARY(cast, Computed<Scalar>, a)
EXTDEPS_UNARY(logical_not, bool, float(!a))
EXTDEPS_UNARY(bitwise_not, Scalar, (std::is_same<Scalar, bool>::value ? !a : -1 ^ a))

// One step of a mean. `weight` is the source's own `rcount`.
template <class Scalar, class A, class B, class Weight>
EXTDEPS_ANYWHERE Scalar mean_of(A sum, B operand, Weight weight) {
    return Scalar(Real<Scalar>(sum) + Real<Scalar>(operand) * Real<Scalar>(weight));
}

template <class Scalar>
EXTDEPS_ANYWHERE Scalar init_mean_of() {
    return Scalar(0.0f);
}

}  // namespace extdeps_arithmetic

#undef EXTDEPS_BINARY
#undef EXTDEPS_REDUCTION
#undef EXTDEPS_COMPARISON
#undef EXTDEPS_UNARY

// min and max of an int and an index_t. Jittor's index_t is an int, so its sources write
// min(row + 3, in0_shape0) freely; ours has 64 bits, and the standard templates refuse the mix.
#pragma once
#include <type_traits>

namespace extdeps::mixed {

template <class A, class B>
using IfMixed =
    std::enable_if_t<(std::is_same<A, int>::value && std::is_same<B, long long>::value) ||
                         (std::is_same<A, long long>::value && std::is_same<B, int>::value),
                     long long>;

// The leading pack leaves std::min<T>(a, b) to the standard template.
template <int&... None, class A, class B>
constexpr IfMixed<A, B> min(A a, B b) {
    return b < a ? b : a;
}
template <int&... None, class A, class B>
constexpr IfMixed<A, B> max(A a, B b) {
    return a < b ? b : a;
}

}  // namespace extdeps::mixed

namespace std {
using ::extdeps::mixed::max;
using ::extdeps::mixed::min;
}  // namespace std

#ifdef __CUDACC__
// Beside CUDA's own, which are global.
using ::extdeps::mixed::max;
using ::extdeps::mixed::min;
#endif

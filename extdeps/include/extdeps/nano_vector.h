#pragma once
#include "extdeps/message.h"

namespace jittor {

// A shape: up to EXTDEPS_MAX_RANK integers. Negative indices count from the end.
class NanoVector {
public:
    NanoVector() {}
    NanoVector(decltype(nullptr)) {}
    template <class... Integers,
              std::enable_if_t<(std::is_integral<Integers>::value && ...), int> = 0>
    NanoVector(Integers... extents) {
        (push_back(extents), ...);
    }
    template <class Sequence,
              std::enable_if_t<std::is_integral<typename Sequence::value_type>::value &&
                                   !std::is_same<typename Sequence::value_type, char>::value,
                               int> = 0>
    NanoVector(const Sequence& extents) {
        for (auto extent : extents) push_back(extent);
    }

    int size() const { return size_; }
    int64* begin() { return extents_; }
    int64* end() { return extents_ + size_; }
    const int64* begin() const { return extents_; }
    const int64* end() const { return extents_ + size_; }
    int64& operator[](int64 index) { return extents_[position(index)]; }
    int64 operator[](int64 index) const { return extents_[position(index)]; }

    void push_back(int64 extent) {
        if (size_ == EXTDEPS_MAX_RANK) {
            return ::extdeps::fail_safely(EXTDEPS_OP_FAILED, "a shape has more than 10 dimensions");
        }
        extents_[size_++] = extent;
    }

    friend bool operator==(const NanoVector& a, const NanoVector& b) {
        return a.size_ == b.size_ &&
               __builtin_memcmp(a.extents_, b.extents_, a.size_ * sizeof(int64)) == 0;
    }
    friend bool operator!=(const NanoVector& a, const NanoVector& b) { return !(a == b); }

private:
    int64 position(int64 index) const {
        int64 from_start = index < 0 ? index + size_ : index;
        if (from_start >= 0 && from_start < size_) return from_start;
        ::extdeps::fail_safely(EXTDEPS_OP_FAILED, describe_bad_index(index).c_str());
        return 0;
    }
    ::extdeps::Text describe_bad_index(int64 index) const;

    int64 extents_[EXTDEPS_MAX_RANK] = {};
    int size_ = 0;
};

}  // namespace jittor

namespace extdeps {
Text& operator<<(Text& text, const jittor::NanoVector& shape);
}

namespace jittor {
template <class Character, class Traits>
std::basic_ostream<Character, Traits>& operator<<(std::basic_ostream<Character, Traits>& output,
                                                  const NanoVector& shape) {
    ::extdeps::Text text;
    return output << (text << shape).c_str();
}
}  // namespace jittor

#pragma once
#include "extdeps/message.h"

namespace jittor {

// A dtype, or a word of up to 59 bytes.
class NanoString {
public:
    constexpr NanoString() {}
    constexpr explicit NanoString(ExtdepsDtype dtype) : dtype_(dtype) {}
    NanoString(const char* word);
    template <class String, class = decltype(std::declval<const String&>().c_str())>
    NanoString(const String& word) : NanoString(word.c_str()) {}

    const char* to_cstring() const;
    // All zeros for a word.
    constexpr ExtdepsDtype to_dtype() const { return dtype_; }

    constexpr int dsize() const { return dtype_.bits / 8; }
    constexpr bool is_dtype() const { return dtype_.bits != 0; }
    constexpr bool is_float() const { return is(EXTDEPS_DTYPE_FLOAT) || is(EXTDEPS_DTYPE_BFLOAT); }
    constexpr bool is_int() const { return is(EXTDEPS_DTYPE_INT) || is(EXTDEPS_DTYPE_UINT); }
    constexpr bool is_unsigned() const { return is(EXTDEPS_DTYPE_UINT); }
    constexpr bool is_bool() const { return is(EXTDEPS_DTYPE_BOOL); }

    friend bool operator==(const NanoString& a, const NanoString& b) {
        return a.dtype_.code == b.dtype_.code && a.dtype_.bits == b.dtype_.bits &&
               (a.is_dtype() || __builtin_strcmp(a.word_, b.word_) == 0);
    }
    friend bool operator!=(const NanoString& a, const NanoString& b) { return !(a == b); }

private:
    constexpr bool is(int code) const { return is_dtype() && dtype_.code == code; }

    ExtdepsDtype dtype_ = {};
    char word_[60] = {};
};

static constexpr NanoString ns_void;
static constexpr NanoString ns_bool(ExtdepsDtype{EXTDEPS_DTYPE_BOOL, 8, 1});
static constexpr NanoString ns_int8(ExtdepsDtype{EXTDEPS_DTYPE_INT, 8, 1});
static constexpr NanoString ns_int16(ExtdepsDtype{EXTDEPS_DTYPE_INT, 16, 1});
static constexpr NanoString ns_int32(ExtdepsDtype{EXTDEPS_DTYPE_INT, 32, 1});
static constexpr NanoString ns_int64(ExtdepsDtype{EXTDEPS_DTYPE_INT, 64, 1});
static constexpr NanoString ns_uint8(ExtdepsDtype{EXTDEPS_DTYPE_UINT, 8, 1});
static constexpr NanoString ns_uint16(ExtdepsDtype{EXTDEPS_DTYPE_UINT, 16, 1});
static constexpr NanoString ns_uint32(ExtdepsDtype{EXTDEPS_DTYPE_UINT, 32, 1});
static constexpr NanoString ns_uint64(ExtdepsDtype{EXTDEPS_DTYPE_UINT, 64, 1});
static constexpr NanoString ns_float16(ExtdepsDtype{EXTDEPS_DTYPE_FLOAT, 16, 1});
static constexpr NanoString ns_bfloat16(ExtdepsDtype{EXTDEPS_DTYPE_BFLOAT, 16, 1});
static constexpr NanoString ns_float32(ExtdepsDtype{EXTDEPS_DTYPE_FLOAT, 32, 1});
static constexpr NanoString ns_float64(ExtdepsDtype{EXTDEPS_DTYPE_FLOAT, 64, 1});
extern const NanoString ns_add, ns_subtract, ns_multiply, ns_divide, ns_minimum, ns_maximum,
    ns_mean;

// The common dtype: a float if either is one, and as wide as the wider.
NanoString dtype_infer(const NanoString& a, const NanoString& b);

template <class Character, class Traits>
std::basic_ostream<Character, Traits>& operator<<(std::basic_ostream<Character, Traits>& output,
                                                  const NanoString& word) {
    return output << word.to_cstring();
}

}  // namespace jittor

namespace extdeps {
inline Text& operator<<(Text& text, const jittor::NanoString& word) {
    return text << word.to_cstring();
}
}  // namespace extdeps

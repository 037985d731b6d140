#pragma once
#include "extdeps/nano_string.h"

namespace jittor {

// A kernel's key: pairs written «name:text or «name=hexadecimal.
class JK {
public:
    struct hex {
        template <class Integer>
        explicit hex(Integer number) : value(static_cast<int64>(number)) {}
        int64 value;
    };
    using hex1 = hex;

    template <class Value>
    JK& operator<<(const Value& value) {
        if constexpr (std::is_same<Value, hex>::value) {
            text_.append_integer(value.value, 16);
        } else if constexpr (std::is_enum<Value>::value) {
            *this << static_cast<int64>(value);
        } else if constexpr (std::is_integral<Value>::value && !std::is_same<Value, char>::value) {
            text_.append_integer(value, wants_hex() ? 16 : 10);
        } else {
            static_assert(
                !std::is_floating_point<Value>::value,
                "a key holds dtypes, strings, chars and integers; keep a float in the op");
            text_ << value;
        }
        return *this;
    }

    const char* to_cstring() const { return text_.c_str(); }

private:
    bool wants_hex() const;

    ::extdeps::Text text_;
};

template <class Name, class Value>
void add_jit_define(JK& key, const Name& name, const Value& value) {
    key << "«" << name << (std::is_same<Value, JK::hex>::value ? '=' : ':') << value;
}

}  // namespace jittor

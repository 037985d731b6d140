#pragma once
#include "extdeps/small_vector.h"

namespace extdeps {

// Builds a string, without the compile time of <string> and <sstream>.
class Text {
public:
    Text() { characters_.push_back('\0'); }
    explicit Text(const char* text) : Text() { *this << text; }

    const char* c_str() const { return characters_.begin(); }
    size_t size() const { return characters_.size() - 1; }

    Text& append(const char* text, size_t length);
    Text& append_integer(unsigned long long magnitude, bool negative, unsigned base);
    template <class Integer>
    Text& append_integer(Integer value, unsigned base = 10) {
        unsigned long long bits = static_cast<unsigned long long>(value);
        bool negative = std::is_signed<Integer>::value && bits >> 63;
        return append_integer(negative ? 0 - bits : bits, negative, base);
    }

    Text& operator<<(const char* text);
    Text& operator<<(char character);
    Text& operator<<(double value);
    Text& operator<<(const void* address);
    template <class Integer, std::enable_if_t<std::is_integral<Integer>::value, int> = 0>
    Text& operator<<(Integer value) {
        return append_integer(value);
    }
    template <class String, class = decltype(std::declval<const String&>().c_str())>
    Text& operator<<(const String& text) {
        return append(text.c_str(), text.size());
    }

private:
    SmallVector<char, 128> characters_;
};

}  // namespace extdeps

// What a kernel made from inline code takes from the op that runs it.
#pragma once
#include "op.h"

namespace extdeps {

// The `data` argument of extdeps.code.
class SnippetData {
public:
    double operator[](const char* name) const;
    template <class String, class = decltype(std::declval<const String&>().c_str())>
    double operator[](const String& name) const {
        return (*this)[name.c_str()];
    }
    size_t count(const char* name) const;

    const char* const* names = nullptr;
    const double* values = nullptr;
    size_t size = 0;
};

// The inputs, then the outputs.
jittor::Var* const* snippet_vars(void* op);
const SnippetData& snippet_data(void* op);

}  // namespace extdeps

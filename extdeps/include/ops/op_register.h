// Calling the library's other ops, from grad() or run().
#pragma once
#include "op.h"

namespace extdeps {

// The arguments of such a call. What they point to lasts until the current step ends.
ExtdepsValue tensor_value(jittor::Var* var);
ExtdepsValue* new_values(size_t count);

using Outputs = SmallVector<jittor::Var*, 4>;
Outputs call_op(const char* name, const ExtdepsValue* arguments, int count);

template <class Value, class = void>
struct IsString : std::false_type {};
template <class Value>
struct IsString<Value, std::void_t<decltype(std::declval<const Value&>().c_str())>>
    : std::true_type {};

template <class Source>
ExtdepsValue to_value(const Source& source) {
    ExtdepsValue value = {};
    if constexpr (std::is_convertible<Source, jittor::Var*>::value) {
        value = tensor_value(source);
    } else if constexpr (std::is_integral<Source>::value || std::is_enum<Source>::value) {
        value.kind = std::is_same<Source, bool>::value ? EXTDEPS_VALUE_BOOL
                     : std::is_unsigned<Source>::value ? EXTDEPS_VALUE_UINT
                                                       : EXTDEPS_VALUE_INT;
        value.as.integer = static_cast<int64_t>(source);
    } else if constexpr (std::is_floating_point<Source>::value) {
        value.kind = EXTDEPS_VALUE_FLOAT;
        value.as.real = source;
    } else if constexpr (std::is_same<Source, jittor::NanoString>::value) {
        value.kind = EXTDEPS_VALUE_WORD;
        value.as.text = source.to_cstring();
    } else if constexpr (std::is_same<Source, jittor::NanoVector>::value) {
        value.kind = EXTDEPS_VALUE_SHAPE;
        value.count = source.size();
        value.as.extents = reinterpret_cast<const int64_t*>(source.begin());
    } else if constexpr (std::is_convertible<Source, const char*>::value) {
        value.kind = EXTDEPS_VALUE_STRING;
        value.as.text = source;
    } else if constexpr (IsString<Source>::value) {
        value = to_value(source.c_str());
    } else if constexpr (IsSequence<Source>::value) {
        ExtdepsValue* items = new_values(source.size());
        for (const typename Source::value_type& item : source)
            items[value.count++] = to_value(item);
        value.kind = EXTDEPS_VALUE_LIST;
        value.as.items = items;
    } else if (source.has_value()) {
        value = to_value(*source);
    } else {
        value.kind = EXTDEPS_VALUE_NONE;
    }
    return value;
}

// Finds its op at each call, since sources make these before the ops are registered.
template <class Name, class Result, class... Arguments>
struct OpConstructor {
    Name name;

    __attribute__((always_inline)) Result
    operator()(const std::decay_t<Arguments>&... arguments) const {
        return call(name, arguments...);
    }

    static Result call(Name op, const std::decay_t<Arguments>&... arguments) {
        ExtdepsValue values[] = {to_value(arguments)..., ExtdepsValue{}};
        Outputs outputs = call_op(to_value(op).as.text, values, sizeof...(arguments));
        if constexpr (IsSequence<Result>::value) {
            return Result(outputs.begin(), outputs.end());
        } else {
            return outputs.size() ? outputs[0] : nullptr;
        }
    }
};

template <class Name>
struct OpInfo {
    Name name;

    template <class Result, class... Arguments>
    constexpr OpConstructor<Name, Result, Arguments...> get_constructor() const {
        return {name};
    }
};

}  // namespace extdeps

namespace jittor {

// For a literal, `static auto make = ...` is then a constant, and is not taken for the op's state.
template <size_t Size>
constexpr ::extdeps::OpInfo<const char*> get_op_info(const char (&name)[Size]) {
    return {name};
}

template <class Name>
::extdeps::OpInfo<::extdeps::Text> get_op_info(Name&& name) {
    ::extdeps::OpInfo<::extdeps::Text> info;
    info.name << name;
    return info;
}

}  // namespace jittor

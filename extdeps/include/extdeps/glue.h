// What the code generated from an op's header uses to construct and register the op.
#pragma once
#include "op.h"

namespace extdeps {

// Reads a constructor's arguments. The runtime has checked their kinds already.
class Arguments {
public:
    Arguments(const ExtdepsOpInfo& op, const ExtdepsValue* values, int count)
        : op_(op), values_(values), count_(count) {}

    bool given(int index) const {
        return index < count_ && values_[index].kind != EXTDEPS_VALUE_DEFAULT;
    }

    template <class Target>
    Target get(int index) {
        argument_ = &op_.arguments[index];
        return convert<Target>(values_[index]);
    }

private:
    template <class Target, class = void>
    struct IsOptional : std::false_type {};
    template <class Target>
    struct IsOptional<Target, std::void_t<decltype(&Target::has_value)>> : std::true_type {};

    template <class Target>
    Target convert(const ExtdepsValue& value) {
        if constexpr (std::is_pointer<Target>::value && !std::is_same<Target, const char*>::value) {
            return add_input(value);
        } else if constexpr (std::is_same<Target, bool>::value) {
            return read_integer(value, 0, 1) != 0;
        } else if constexpr (std::is_integral<Target>::value) {
            constexpr bool is_signed = std::is_signed<Target>::value;
            constexpr uint64_t most = UINT64_MAX >> (64 - 8 * sizeof(Target) + is_signed);
            return static_cast<Target>(read_integer(value, is_signed ? ~most : 0, most));
        } else if constexpr (std::is_floating_point<Target>::value) {
            return static_cast<Target>(read_real(value, sizeof(Target) == sizeof(float)));
        } else if constexpr (std::is_same<Target, jittor::NanoVector>::value) {
            return read_shape(value);
        } else if constexpr (std::is_same<Target, jittor::NanoString>::value) {
            return read_word(value);
        } else if constexpr (std::is_same<Target, const char*>::value) {
            return keep_text(value);
        } else if constexpr (IsOptional<Target>::value) {
            if (value.kind == EXTDEPS_VALUE_NONE) return Target();
            return convert<typename Target::value_type>(value);
        } else if constexpr (std::is_same<typename Target::value_type, char>::value) {
            return Target(value.as.text);
        } else {
            Target items;
            items.reserve(value.count);
            for (int index = 0; index < value.count; index++) {
                items.push_back(convert<typename Target::value_type>(value.as.items[index]));
            }
            return items;
        }
    }

    jittor::Var* add_input(const ExtdepsValue& value);
    uint64_t read_integer(const ExtdepsValue& value, int64_t least, uint64_t most);
    double read_real(const ExtdepsValue& value, bool is_single);
    jittor::NanoVector read_shape(const ExtdepsValue& value);
    jittor::NanoString read_word(const ExtdepsValue& value);
    const char* keep_text(const ExtdepsValue& value);

    const ExtdepsOpInfo& op_;
    const ExtdepsValue* values_;
    int count_;
    const ExtdepsArgumentInfo* argument_ = nullptr;
};

// One overload of one op.
struct Definition {
    ExtdepsOpInfo info;
    jittor::Op* (*construct)(Arguments& arguments);
    ExtdepsKernel run;  // null if the op is specialised for each key
    // Stands around Op::grad. Null if nothing need.
    jittor::VarPtr (*grad)(jittor::Op&, jittor::Var*, jittor::Var*, jittor::Var*, int) = nullptr;
    mutable int32_t effects = 0, gradients_without_writes = 0;  // the runtime's memos
};

struct Registration {
    explicit Registration(const Definition& definition);
};

// Asks for memory that belongs to the current call, to construct its op in.
struct OpRoom {
    size_t alignment;
};

// Deriving from this lets a default argument name the op's own static members.
struct EmptyScope {};
template <class Operation>
using ScopeOf = std::conditional_t<std::is_final<Operation>::value, EmptyScope, Operation>;

}  // namespace extdeps

void* operator new(size_t bytes, extdeps::OpRoom room);

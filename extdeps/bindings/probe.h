// What a binding's questions are written with. It is C, and comes before the library's headers.

// _Value in probe.py is the same.
struct extdeps_value {
    int is_wanted;  // if not, nothing is evaluated
    int kind, is_signed, is_constant, is_array;
    unsigned long size;
    unsigned char bytes[16];
};

// clang-format off

// The code of a real's type as ctypes has it, 's' for text, 'w' and 'W' for wide text, 'P' for any
// other pointer and 'i' for any integer. __builtin_classify_type gives 1 to 4 for those, and 5 for
// a pointer.
#define EXTDEPS_KIND(x)                                                                           \
    _Generic(x, float: 'f', double: 'd', long double: 'g', char*: 's', const char*: 's',          \
             unsigned short*: 'w', int*: 'W', unsigned*: 'W',                                     \
             default: __builtin_classify_type(x) == 5 ? 'P'                                       \
                      : (unsigned)__builtin_classify_type(x) - 1 < 4 ? 'i' : 0)

// These stand in where a question's own cannot be declared. For a name that is missing, gcc would
// look among all names for one like it.
typedef int extdeps_type, extdeps_used;

// The comma makes a pointer of an array or a function, as using it would.
#define EXTDEPS_VALUE(name, x)                                                                    \
    void name(struct extdeps_value* extdeps_out) {                                                \
        typedef __typeof__(x) extdeps_type;                                                       \
        typedef __typeof__((0, *(extdeps_type*)0)) extdeps_used;                                  \
        enum { extdeps_kind = EXTDEPS_KIND(*(extdeps_used*)0) };                                  \
        _Static_assert(extdeps_kind != 0 && sizeof(extdeps_used) <= 16, "");                      \
        static const struct extdeps_value extdeps_facts = {                                       \
            0, extdeps_kind,                                                                      \
            __builtin_choose_expr(extdeps_kind == 'i', (extdeps_used)-1 < (extdeps_used)0, 0),    \
            __builtin_constant_p(x), !__builtin_types_compatible_p(extdeps_type, extdeps_used),   \
            sizeof(extdeps_type)};                                                                \
        if (extdeps_out->is_wanted) {                                                             \
            extdeps_used extdeps_result = x;                                                      \
            __builtin_memcpy(extdeps_out->bytes, (void*)&extdeps_result, sizeof(extdeps_used));   \
        } else {                                                                                  \
            *extdeps_out = extdeps_facts;                                                         \
        }                                                                                         \
    }

// clang-format on

// Writes a struct in which a bit field has all its bits set, and then one in which it is 1.
// Returns whether the field is signed.
#define EXTDEPS_BIT_FIELD(name, type, member)                             \
    int name(void* extdeps_out) {                                         \
        static type extdeps_samples[] = {{.member = -1}, {.member = 1}};  \
        __builtin_memcpy(extdeps_out, extdeps_samples, 2 * sizeof(type)); \
        return extdeps_samples[0].member < 0;                             \
    }

#define EXTDEPS_ADDRESS(name, x) void* name = (void*)&x;

#define EXTDEPS_HAS_TYPE(x, ...) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(x), __VA_ARGS__), "");

// Whether a call's result loses nothing in a variable of that type. 8 is the class of the reals.
#define EXTDEPS_FITS(call, type)                                                               \
    _Static_assert(                                                                            \
        (sizeof(call) <= sizeof(type) || sizeof(call) <= sizeof(int)) &&                       \
            (__builtin_classify_type(call) == 8) == (__builtin_classify_type(*(type*)0) == 8), \
        "");

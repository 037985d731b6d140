// What a header's text, or ctypes' own conversions, would get wrong.
#include <stdbool.h>
#include <stddef.h>

// Strings, buffers and handles.
typedef struct {
    char* data;
    size_t size;
} buffer;
typedef struct {
    const char* name;
    char* note;
    char tag[4];
    char* words[2];
} person;
int give_bytes(int (*take)(char* data, size_t n));
int give_const_bytes(int (*take)(const char* data, int len));
int give_last_bytes(int (*take)(const char* data, size_t n));
int give_message(int (*take)(int level, const char* message));
long sum_of_filled(int (*fill)(char* place, size_t n));
char* new_text(const char* text);
char* new_zeros(size_t n);
void free_text(char* text);
void set_byte(char* data, int at, int value);
int get_byte(const char* data, int at);
long sum_bytes(const char* data, size_t n);
char* small_handle(long number);
long address_of(const char* handle);
const char* in_static(int number);
int to_number(const char* text);
void shout(person* someone);
person* the_person(void);
buffer the_buffer(void);

// What outlives a call.
typedef int (*unary)(int);
typedef struct {
    unary function;
} hooks;
void remember(unary function);
int call_remembered(int x);
hooks* the_hooks(void);
int call_hooks(int x);
int length_of_both(const char* (*name)(int));
int scribble(char* (*name)(void));
unary doubler(void);

// The library's own threads.
void start_thread(void);
int join_thread(void);
int run_hooks_in_a_thread(const hooks* given);

// Symbols and conventions.
double gamma(double x);
const char* zlibVersion(void);
int versioned(void);
__asm__(".symver versioned, versioned@OLD");
#pragma redefine_extname renamed renamed_2
int renamed(void);
int labelled(void) __asm__("labelled_2");
int labelled(void);
int replaced(int x);
long replacement(long x);
#define replaced(x) replacement(x)
#define only_a_macro(x) replacement((x))
int adjusted(int x);
#define adjusted(x) adjusted((x) + 1)
int located(int line, int x);
#define located(...) located(__LINE__, __VA_ARGS__)
int checked(int count, ...), shifted(int count, ...);
#define checked(count, ...) ((void)sizeof(count), (checked)((count), __VA_ARGS__))
#define shifted(count, ...) shifted((count) + 1, __VA_ARGS__)
__attribute__((visibility("hidden"))) int internal(void);
int absent(void);
int tentative;
int get_tentative(void);
#ifdef __x86_64__
#define FOREIGN __attribute__((ms_abi))
#else
#define FOREIGN
#endif
FOREIGN double mixed(int a, double b, int c);
typedef FOREIGN int foreign_type(int, int);
foreign_type subtract;
int call_foreign(foreign_type* function);
int call_foreign_inline(int(FOREIGN* function)(int, int));
int narrow(int x __attribute__((mode(QI))));

// Layouts.
typedef struct {
    bool on : 1;
    unsigned level : 3;
} switches;
int read_switches(const switches* given);
typedef struct {
    int count;
    float weight;
} item;
typedef struct {
    float x, y;
} point;
float weight_of(const item* items);
float y_of(const point* points);
#ifndef __clang__
typedef struct __attribute__((scalar_storage_order("big-endian"))) {
    float value;
} reversed;
typedef struct __attribute__((scalar_storage_order("big-endian"))) {
    short values[2];
} reversed_array;
typedef struct __attribute__((scalar_storage_order("big-endian"))) {
    unsigned value : 16;
} reversed_bits;
#endif
typedef struct {
    __int128 wide;
    int tiny __attribute__((mode(QI)));
    short usual, several[2];
    float real;
    long double precise;
} assorted;
typedef struct {
    int count;
    double values[];
} flexible;
typedef struct {
    int count : 8, : 24;
    char text[];
} flexible_text;
typedef item spaced_item __attribute__((aligned(64)));
flexible* new_flexible(void);
flexible_text* new_flexible_text(void);

// Constants.
#define MAGIC "\0asm"
#define ENDS_IN_NUL "ab\0"
static const char RIFF[4] = "RIFF", WAVE[4] = {'W', 'A', 'V', 'E'}, PADDED[8] = "abc";
static const char* const POINTED_AT = "there";
static const int TABLE[] = {1, 2, 3};
#define HUGE_NUMBER ((__int128)1 << 100)
#define HUGE_NEGATIVE (-HUGE_NUMBER)
#define LIST 1, 2, 3
#define SAME_LIST LIST
#define VAST 1e4000L
#define THIRD (1.0L / 3)
#define HALF 0.5L
#define FAILED ((char*)-1)
#define CAST_TEXT ((const char*)"text")
#define WIDE L"wide\U0001F600"
#define WIDE_16 u"wide"
#define OPEN_CALL only_a_macro(
#define ALSO_OPEN OPEN_CALL
#define TOO_MANY only_a_macro(1, 2)
#define OPERATOR +
#define TWO_NUMBERS 1 2
#define BRACKETS ()
#define NO_QUOTIENT (1 / 0)
#define AFTER_THOSE 7
#define PLACE offsetof(item, weight)
#define MEMBER_SIZE sizeof(((assorted*)0)->usual)
extern int resets;
int reset(void);
void reset_quietly(void);
#define RESET reset()
#define RESET_QUIETLY reset_quietly()
#define THROUGH_NULL (*(volatile int*)0)

// Numbers.
extern int verbosity;
extern const int limit;
extern long double precise;
extern const char* greeting;
int get_verbosity(void);
int greeting_length(void);
float same_float(float x);
long double same_long_double(long double x);
double _Complex same_complex(double _Complex z);
bool negate(bool x);
long sum_of_ints(int count, ...);
void fill_out(void (*fill)(short* out));
int give_range(int (*take)(const char* begin, const char* end));
typedef struct node {
    struct node* next;
    int value;
} node;
int result_of(int (*function)(void));
float float_result_of(float (*function)(void));

// What used to be out of reach.
extern __inline__ __attribute__((gnu_inline)) int exported_inline(int x) { return x + 1; }
static inline int only_inline(int x) { return replacement(x) + 1; }
static inline int inner_inline(void) { return absent(); }
static inline int outer_inline(void) { return inner_inline(); }
int fail_with(int code);
#if __STDC_VERSION__ < 202000
int unprototyped();
#endif

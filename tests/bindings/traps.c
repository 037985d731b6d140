// It leaves out its header, whose names are not all those of its symbols.
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef int (*unary)(int);
typedef struct {
    char* data;
    size_t size;
} buffer;
typedef struct {
    char *name, *note, tag[4], *words[2];
} person;

static char bytes[] = "ab\0cd";
int give_bytes(int (*take)(char*, size_t)) { return take(bytes, 5); }
int give_const_bytes(int (*take)(const char*, int)) { return take(bytes, 4); }
int give_last_bytes(int (*take)(const char*, size_t)) {
    int page = getpagesize();
    char* end = page + (char*)mmap(0, 2 * page, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(end, page, PROT_NONE);
    return take(memcpy(end - 3, "xyz", 3), 3);
}
int give_message(int (*take)(int, const char*)) { return take(1, "hello"); }
long sum_bytes(const char* data, size_t n) { return n ? *data + sum_bytes(data + 1, n - 1) : 0; }
long sum_of_filled(int (*fill)(char*, size_t)) {
    char place[4] = {0};
    fill(place, 4);
    return sum_bytes(place, 4);
}
char* new_text(const char* text) { return strdup(text); }
char* new_zeros(size_t n) { return calloc(n, 1); }
void free_text(char* text) { free(text); }
void set_byte(char* data, int at, int value) { data[at] = value; }
int get_byte(const char* data, int at) { return data[at]; }
char* small_handle(long number) { return (char*)number; }
long address_of(const char* handle) { return (long)handle; }
const char* in_static(int number) {
    static char text[16];
    return sprintf(text, "%d", number), text;
}
int to_number(const char* text) { return atoi(text); }
void shout(person* someone) { someone->note[0] -= 'a' - 'A'; }
person* the_person(void) {
    static person someone;
    return &someone;
}
buffer the_buffer(void) { return (buffer){bytes, 5}; }

static unary remembered, hooks;
void remember(unary function) { remembered = function; }
int call_remembered(int x) { return remembered(x); }
unary* the_hooks(void) { return &hooks; }
int call_hooks(int x) { return hooks(x); }
int length_of_both(const char* (*name)(int)) {
    const char *first = name(40), *second = name(41);
    return first ? strlen(first) * 100 + strlen(second) : 0;
}
int scribble(char* (*name)(void)) { return ++*name(); }
static int twice(int x) { return 2 * x; }
unary doubler(void) { return twice; }

static pthread_t thread;
static void* run(void* function) { return (void*)(long)((unary)function)(5); }
void start_thread(void) { pthread_create(&thread, 0, run, remembered); }
int join_thread(void) {
    void* result;
    return pthread_join(thread, &result), (long)result;
}
int run_hooks_in_a_thread(const unary* given) {
    return pthread_create(&thread, 0, run, *given), join_thread();
}

const char* zlibVersion(void) { return "ours"; }
int versioned_old(void) { return 1; }
int versioned_new(void) { return 2; }
__asm__(".symver versioned_old, versioned@OLD; .symver versioned_new, versioned@@NEW");
int renamed(void) { return 1; }
int renamed_2(void) { return 2; }
int labelled(void) { return 1; }
int labelled_2(void) { return 2; }
int replaced(int x) { return -1; }
long replacement(long x) { return 2 * x; }
int adjusted(int x) { return x; }
int located(int line, int x) { return line + x; }
int checked(int count, ...) { return count; }
int shifted(int count, ...) { return count; }
int tentative = 9;
int get_tentative(void) { return tentative; }
#ifdef __x86_64__
#define FOREIGN __attribute__((ms_abi))
#else
#define FOREIGN
#endif
FOREIGN double mixed(int a, double b, int c) { return 100 * a + 10 * b + c; }
FOREIGN int subtract(int a, int b) { return a - b; }
int call_foreign(int(FOREIGN* function)(int, int)) { return function(7, 2); }
int call_foreign_inline(int(FOREIGN* function)(int, int)) { return function(7, 2); }
int narrow(signed char x) { return x; }

int read_switches(const unsigned char* given) { return *given; }
float weight_of(const float* items) { return items[3]; }
float y_of(const float* points) { return points[1]; }
void* new_flexible(void) {
    static struct {
        int count;
        double values[2];
    } made = {2, {1.5, 2.5}};
    return &made;
}
void* new_flexible_text(void) {
    static struct {
        int count;
        char text[4];
    } made = {3, "a\0b"};
    return &made;
}

int resets;
int reset(void) { return ++resets; }
void reset_quietly(void) { ++resets; }

int verbosity;
const int limit = 3;
long double precise = 1.0L / 3;
const char* greeting;
int get_verbosity(void) { return verbosity; }
int greeting_length(void) { return strlen(greeting); }
float same_float(float x) { return x; }
long double same_long_double(long double x) { return x; }
double _Complex same_complex(double _Complex z) { return z; }
_Bool negate(_Bool x) { return !x; }
long sum_of_ints(int count, ...) {
    va_list list;
    va_start(list, count);
    long sum = 0;
    while (count--) sum += va_arg(list, int);
    va_end(list);
    return sum;
}
void fill_out(void (*fill)(short*)) { fill(&(short){0}); }
int give_range(int (*take)(const char*, const char*)) { return take(bytes, bytes + 5); }
int result_of(int (*function)(void)) { return function(); }
float float_result_of(float (*function)(void)) { return function(); }

int exported_inline(int x) { return x + 1; }
int fail_with(int code) { return errno = code, -1; }
int unprototyped(int a, double b) { return a + b; }

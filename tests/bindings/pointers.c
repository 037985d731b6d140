#include "pointers.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

int level;
link* first;
const char* title;
void* context;
int (*hook)(int);
const settings defaults = {1, 2, {3, 4}, "abc", &level};
const int table[3] = {1, 2, 3}, unsized[] = {4, 5};
const char motto[4] = "abc";
const double _Complex unit = 1;

void advance(holder* given) { given->numbers++; }
void make_link(link** made) {
    static link only = {0, 42};
    *made = &only;
}
void make_link_variadic(int count, ...) {
    va_list list;
    va_start(list, count);
    make_link(va_arg(list, link**));
    va_end(list);
}
void make_text(char** made) {
    static char text[] = "made";
    *made = text;
}
int call_hook(const holder* given, int x) { return given->hook(x); }
holder* the_holder(void) {
    static holder only;
    return &only;
}
const settings* the_defaults(void) { return &defaults; }
const int* the_table(void) { return table; }
int read_settings(const settings* given) { return given->x; }
void write_settings(settings* given) { given->x = 9; }
void write_ints(int* given) { *given = 9; }
void write_chars(char* given) { *given = 'Z'; }
long address_of(void* given) { return (long)given; }
int sum_of_three(image_pointer a, either_pointer b, mode_pointer c) { return a->x + b->x + *c; }
int last_of(int matrix[2][3]) { return matrix[1][2]; }
int is_null(const link* node, int (*function)(int)) { return !node && !function; }
int second_byte(const unsigned char* text) { return text[1]; }
int second_letter(const wchar_t* text) { return text[1]; }
counted* new_counted(void) {
    counted* made = calloc(1, sizeof(counted) + 5);
    memcpy((char*)made + offsetof(counted, text), "hello", made->length = 5);
    return made;
}

static jmp_buf landing;
int protect(void (*body)(void)) {
    if (setjmp(landing)) return 1;
    body();
    return 0;
}
void jump(void) { longjmp(landing, 1); }
void jump_too(void) { jump(); }

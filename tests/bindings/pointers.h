// Pointers in members, items and variables, and what they may be given.
#include <stddef.h>

typedef struct link {
    struct link* next;
    int value;
} link;
typedef link* link_pointer;
typedef int* row;
typedef struct {
    int* numbers;
    void* anything;
    const char* name;
    int (*hook)(int);
    unsigned char* bytes;
} holder;
typedef struct {
    holder inner, several[2];
} outer;
typedef struct {
    int x, bits : 4, pair[2];
    char tag[4];
    int* elsewhere;
} settings;

extern int level;
extern link* first;
extern const char* title;
extern void* context;
extern int (*hook)(int);
extern const settings defaults;
extern const int table[3], unsized[];
extern const char motto[4];
extern const double _Complex unit;

void advance(holder* given);
void make_link(link** made);
void make_link_variadic(int count, ...);
void make_text(char** made);
int call_hook(const holder* given, int x);
holder* the_holder(void);
const settings* the_defaults(void);
const int* the_table(void);
int read_settings(const settings* given);
void write_settings(settings* given);
void write_ints(int* given);
void write_chars(char* given);
long address_of(void* given);

typedef struct {
    int x;
} image, *image_pointer;
typedef union {
    int x;
} *either_pointer, either;
typedef enum { OFF, ON } mode, *mode_pointer;
typedef struct {
    struct {
        int x;
    } from, to;
} span;
int sum_of_three(image_pointer a, either_pointer b, mode_pointer c);
int last_of(int matrix[2][3]);
int is_null(const link* node, int (*function)(int));
int second_byte(const unsigned char* text);
int second_letter(const wchar_t* text);
typedef struct {
    int _fields_, _objects;
    int* numbers;
} clashing;
typedef struct {
    int length;
    char text[1];
} counted;
counted* new_counted(void);

// What leaves a callback by longjmp.
int protect(void (*body)(void));
__attribute__((__noreturn__)) void jump(void);
_Noreturn void jump_too(void);

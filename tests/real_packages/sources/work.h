// Each source defines work(), which prints its result. It starts in an empty folder.
// A C source is also valid C++, so that inline code can include it, unless Python binds it.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void work(void);

#define MUST(condition)                                                             \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                                \
        }                                                                           \
    } while (0)

static inline void print_hex(const char* label, const void* bytes, size_t size) {
    printf("%s ", label);
    for (size_t i = 0; i < size; i++) printf("%02x", ((const unsigned char*)bytes)[i]);
    printf("\n");
}

// For a result that is too long to read.
static inline void print_digest(const char* label, const void* bytes, size_t size) {
    unsigned digest = 0;
    MUST(size > 0);
    for (size_t i = 0; i < size; i++) digest = digest * 31 + ((const unsigned char*)bytes)[i];
    printf("%s: %zu bytes, digest %08x\n", label, size, digest);
}

static inline void write_file(const char* path, const char* text) {
    FILE* file = fopen(path, "w");
    MUST(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

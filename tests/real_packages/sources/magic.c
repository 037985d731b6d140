// The patterns are in a compiled database.
#include <magic.h>

#include "work.h"

void work(void) {
    magic_t magic = magic_open(MAGIC_NONE);
    MUST(magic_load(magic, NULL) == 0);
    const char* texts[] = {"#!/bin/sh\necho hello\n", "%PDF-1.7\n", "GIF89a\x20\x01\x10\x01    "};
    for (int i = 0; i < 3; i++) puts(magic_buffer(magic, texts[i], strlen(texts[i])));
}

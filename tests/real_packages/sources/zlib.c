// Debian's python3 is itself linked to another zlib, whose symbols come before all others.
#include <zlib.h>

#include "work.h"

void work(void) {
    unsigned char plain[3000], packed[4000];
    for (int i = 0; i < 3000; i++) plain[i] = i * i % 23;
    uLongf size = sizeof packed;
    MUST(compress2(packed, &size, plain, sizeof plain, 9) == Z_OK);
    print_hex(zlibVersion(), packed, size);
}

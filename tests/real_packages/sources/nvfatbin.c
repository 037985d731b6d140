#include <nvFatbin.h>

#include "work.h"

void work(void) {
    const char* ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.entry idle() { ret; }\n";
    const char* options[] = {"-compress=false"};
    nvFatbinHandle packer;
    size_t size;
    MUST(!nvFatbinCreate(&packer, options, 1));
    MUST(!nvFatbinAddPTX(packer, ptx, strlen(ptx) + 1, "80", "idle", ""));
    MUST(!nvFatbinSize(packer, &size));
    void* packed = calloc(size, 1);
    MUST(!nvFatbinGet(packer, packed));
    print_digest("fatbin", packed, size);
}

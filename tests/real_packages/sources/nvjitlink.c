// It assembles PTX for a GPU, and needs none.
#include <nvJitLink.h>

#include "work.h"

void work(void) {
    const char* ptx =
        ".version 8.0\n.target sm_80\n.address_size 64\n"
        ".visible .entry mark(.param .u64 place) { .reg .b64 a; .reg .b32 n;\n"
        "ld.param.u64 a, [place]; mov.u32 n, %tid.x; st.global.u32 [a], n; ret; }\n";
    const char* options[] = {"-arch=sm_80"};
    nvJitLinkHandle linker;
    size_t size;
    MUST(!nvJitLinkCreate(&linker, 1, options));
    MUST(!nvJitLinkAddData(linker, NVJITLINK_INPUT_PTX, ptx, strlen(ptx) + 1, "mark"));
    MUST(!nvJitLinkComplete(linker) && !nvJitLinkGetLinkedCubinSize(linker, &size));
    void* cubin = malloc(size);
    MUST(!nvJitLinkGetLinkedCubin(linker, cubin));
    print_digest("cubin", cubin, size);
}

// It opens its library of built-in functions by name, and only when it compiles.
#include <nvrtc.h>

#include "work.h"

void work(void) {
    nvrtcProgram program;
    const char* text = "__global__ void wave(float* x) { x[threadIdx.x] = __sinf(x[0]); }";
    const char* options[] = {"--gpu-architecture=compute_80"};
    MUST(nvrtcCreateProgram(&program, text, "wave.cu", 0, NULL, NULL) == NVRTC_SUCCESS);
    nvrtcResult status = nvrtcCompileProgram(program, 1, options);
    fprintf(stderr, "%s\n", nvrtcGetErrorString(status));
    size_t size;
    MUST(status == NVRTC_SUCCESS && nvrtcGetPTXSize(program, &size) == NVRTC_SUCCESS);
    char* ptx = (char*)malloc(size);
    MUST(nvrtcGetPTX(program, ptx) == NVRTC_SUCCESS && strstr(ptx, "sin.approx"));
    puts(ptx);
}

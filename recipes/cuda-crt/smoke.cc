// The runtime's headers lean on these macros to lay out their vector types for a host compiler.
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#include <crt/host_config.h>
#include <crt/host_defines.h>

struct __align__(16) Aligned {
    char byte;
};

__host__ int alignment() { return alignof(Aligned); }

int main() { return alignment() == 16 ? 0 : 1; }

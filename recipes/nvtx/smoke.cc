#include <nvtx3/nvToolsExt.h>

// Both give the range's depth, or the same negative number if no profiler is attached.
int main() {
    int pushed = nvtxRangePushA("smoke");
    return nvtxRangePop() == pushed ? 0 : 1;
}

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/version.h>
#include <stdio.h>

int main() {
    if (TBB_runtime_interface_version() < TBB_INTERFACE_VERSION) {
        printf("the library is oneTBB %s, which is older than its header\n", TBB_runtime_version());
        return 1;
    }
    auto add_range = [](const tbb::blocked_range<long>& range, long sum) {
        for (long number = range.begin(); number < range.end(); number++) sum += number;
        return sum;
    };
    long sum = tbb::parallel_reduce(tbb::blocked_range<long>(0, 100000), 0L, add_range,
                                    [](long a, long b) { return a + b; });
    if (sum == 4999950000) return 0;
    printf("the numbers below 100000 add up to %ld\n", sum);
    return 1;
}

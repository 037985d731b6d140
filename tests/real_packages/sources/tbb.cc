// It opens its allocator by name, and comes with a library that would replace malloc.
#include <tbb/blocked_range.h>
#include <tbb/parallel_reduce.h>
#include <tbb/scalable_allocator.h>
#include <tbb/version.h>

#include <vector>

#include "work.h"

void work() {
    std::vector<long, tbb::scalable_allocator<long>> numbers(100000);
    for (size_t i = 0; i < numbers.size(); i++) numbers[i] = i * i % 1009;
    auto add = [&](const tbb::blocked_range<size_t>& range, long sum) {
        for (size_t i = range.begin(); i < range.end(); i++) sum += numbers[i];
        return sum;
    };
    tbb::blocked_range<size_t> all(0, numbers.size());
    printf("%s: the sum is %ld\n", TBB_runtime_version(),
           tbb::parallel_reduce(all, 0L, add, std::plus<long>()));
}

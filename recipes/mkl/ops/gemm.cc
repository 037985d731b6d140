// Divides matrix products among calls of oneDNN's sgemm, which needs no plan.
#include "gemm.h"

#include "onednn.h"
#include "workspace.h"

namespace extdeps::onednn {
namespace {

using jittor::int64;

// Below this many multiplications, waking other threads costs more than it saves.
constexpr double least_parallel_work = 1 << 18;
// Below this many, a product is too short to share among threads if a batch can occupy them.
constexpr double least_shared_work = 1 << 24;

constexpr int64 conflicting_pitch = 512;
// A panel is a copy of a block of b that fits the L2 cache, with its rows off that pitch.
constexpr int64 panel_elements = 1 << 16, panel_gap = 16, narrowest_panel = 64;
constexpr int64 panel_room = panel_elements + panel_elements / narrowest_panel * panel_gap;

int64 smaller(int64 a, int64 b) { return a < b ? a : b; }

struct Product {
    const MatmulGeometry& size;
    const float *a, *b;
    float* c;

    Product item(int64 index) const {
        return {size, a + index * size.rows * size.depth, b + index * size.depth * size.columns,
                c + index * size.rows * size.columns};
    }

    dnnl_status_t compute() const {
        return add_block(0, size.depth, 0, size.columns, b, size.b_pitch());
    }

    // Some columns of c, by way of copies of b's blocks in `panel`.
    dnnl_status_t compute_columns(int64 column, int64 width, float* panel) const {
        int64 panel_depth = panel_elements / width, panel_pitch = width + panel_gap;
        dnnl_status_t status = dnnl_success;
        for (int64 start = 0; start < size.depth && status == dnnl_success; start += panel_depth) {
            int64 depth = smaller(panel_depth, size.depth - start);
            for (int64 row = 0; row < depth; row++) {
                __builtin_memcpy(panel + row * panel_pitch,
                                 b + (start + row) * size.columns + column, width * sizeof(float));
            }
            status = add_block(start, depth, column, width, panel, panel_pitch);
        }
        return status;
    }

    dnnl_status_t add_block(int64 start, int64 depth, int64 column, int64 width, const float* block,
                            int64 pitch) const {
        return dnnl_sgemm(size.trans_a ? 'T' : 'N', size.trans_b ? 'T' : 'N', size.rows, width,
                          depth, 1, a + start * (size.trans_a ? size.rows : 1), size.a_pitch(),
                          block, pitch, start > 0, c + column, size.columns);
    }
};

// Unless both c's extents are large, the AVX2 sgemm walks down b where it lies. When b's rows are
// a multiple of 2 KiB apart they evict each other from the cache, and it runs at half speed.
bool wants_panels(const MatmulGeometry& size) {
    bool is_read_in_place = size.rows * size.columns <= 263 * (size.rows + size.columns);
    return is_read_in_place && !size.trans_b && size.rows >= 4 && size.depth >= 32 &&
           size.columns % conflicting_pitch == 0 &&
           dnnl_get_effective_cpu_isa() == dnnl_cpu_isa_avx2;
}

// Gives each thread a range of the tasks. Inside, oneDNN starts no threads of its own.
template <class Task>
dnnl_status_t in_parallel(int threads, int64 task_count, Task task) {
    dnnl_status_t failure = dnnl_success;
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; thread++) {
        int64 end = task_count * (thread + 1) / threads;
        for (int64 index = task_count * thread / threads; index < end; index++) {
            dnnl_status_t status = task(index, thread);
            if (status != dnnl_success) __atomic_store_n(&failure, status, __ATOMIC_RELAXED);
        }
    }
    return failure;
}

dnnl_status_t compute_by_panels(const Product& product, int threads) {
    const MatmulGeometry& size = product.size;
    // With very few rows the copy takes most of the time, and long runs copy faster.
    int64 width = size.rows <= 16 && size.columns % 1024 == 0 ? 1024 : 512;
    while (width > narrowest_panel && size.batch * size.columns < threads * width) width /= 2;
    int64 panels = size.columns / width;
    Workspace workspace(threads * panel_room * sizeof(float));
    float* copies = reinterpret_cast<float*>(workspace.data());
    return in_parallel(threads, size.batch * panels, [&](int64 index, int thread) {
        Product item = product.item(index / panels);
        return item.compute_columns(index % panels * width, width, copies + thread * panel_room);
    });
}

dnnl_status_t compute(const Product& product) {
    const MatmulGeometry& size = product.size;
    double work = double(size.rows) * size.columns * size.depth;
    int threads = thread_count();
    if (work >= least_parallel_work && wants_panels(size))
        return compute_by_panels(product, threads);
    if (size.batch * work >= least_parallel_work &&
        (size.batch % threads == 0 || (size.batch > threads && work < least_shared_work))) {
        return in_parallel(threads, size.batch,
                           [&](int64 index, int) { return product.item(index).compute(); });
    }
    dnnl_status_t status = dnnl_success;
    for (int64 index = 0; index < size.batch && status == dnnl_success; index++) {
        status = product.item(index).compute();
    }
    return status;
}

}  // namespace

void multiply(const MatmulGeometry& size, const float* a, const float* b, float* c) {
    check(compute({size, a, b, c}), "multiply matrices");
}

}  // namespace extdeps::onednn

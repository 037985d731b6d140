#include "onednn.h"

#include <dlfcn.h>
#include <dnnl_debug.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "extdeps/message.h"
#include "workspace.h"

namespace extdeps::onednn {

// What the loader gave oneDNN for that name; or `own`, if it is built without OpenMP.
template <class Function>
static Function* as_in_onednn(const char* name, Function* own) {
    Dl_info onednn = {};
    dladdr(dnnl_version(), &onednn);
    for (const char* scope : {static_cast<const char*>(nullptr), onednn.dli_fname}) {
        void* library = dlopen(scope, RTLD_LAZY | RTLD_NOLOAD);
        void* found = library ? dlsym(library, name) : nullptr;
        if (found) return reinterpret_cast<Function*>(found);
    }
    return own;
}

// Looked up at load, so that no fork can come in the middle.
static const OpenMp functions = {
    as_in_onednn("omp_get_max_threads", own_openmp::max_threads),
    as_in_onednn("omp_get_thread_limit", own_openmp::thread_limit),
    as_in_onednn("omp_get_max_active_levels", own_openmp::max_active_levels),
    as_in_onednn("omp_in_parallel", own_openmp::in_parallel),
    as_in_onednn("omp_get_dynamic", own_openmp::is_dynamic),
    as_in_onednn("omp_set_num_threads", own_openmp::set_threads),
    as_in_onednn("omp_set_dynamic", own_openmp::set_dynamic),
};

const OpenMp& openmp() { return functions; }

// A waiting fork goes before later uses, or busy threads would keep it out for ever.
static constexpr pthread_rwlock_t unheld = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_rwlock_t uses = unheld;
[[maybe_unused]] static const int fork_status =
    pthread_atfork([] { pthread_rwlock_wrlock(&uses); }, [] { pthread_rwlock_unlock(&uses); },
                   [] { uses = unheld; });

InUse::InUse() { pthread_rwlock_rdlock(&uses); }
InUse::~InUse() { pthread_rwlock_unlock(&uses); }

void check(dnnl_status_t status, const char* action) {
    if (status == dnnl_success) return;
    Text text;
    text << "oneDNN could not " << action << ": " << dnnl_status2str(status);
    fail(status == dnnl_out_of_memory ? EXTDEPS_OUT_OF_MEMORY : EXTDEPS_OP_FAILED, text.c_str());
}

// Neither this nor the attributes are destroyed: a thread may use them while the process exits.
dnnl_engine_t engine() {
    static dnnl_engine_t shared = [] {
        dnnl_engine_t created;
        check(dnnl_engine_create(&created, dnnl_cpu, 0), "create its CPU engine");
        return created;
    }();
    return shared;
}

// oneDNN's own scratchpad belongs to the thread that made the primitive, and plans change threads.
const_dnnl_primitive_attr_t attributes() {
    static dnnl_primitive_attr_t shared = [] {
        dnnl_primitive_attr_t created;
        check(dnnl_primitive_attr_create(&created), "create attributes");
        check(dnnl_primitive_attr_set_scratchpad_mode(created, dnnl_scratchpad_mode_user),
              "set the scratchpad mode");
        return created;
    }();
    return shared;
}

void Layout::set(int rank, const dnnl_dims_t extents, const dnnl_dims_t strides) {
#if DNNL_VERSION_MAJOR >= 3
    check(dnnl_memory_desc_create_with_strides(descriptor_.receive(), rank, extents, dnnl_f32,
                                               strides),
          "describe a tensor");
#else
    check(dnnl_memory_desc_init_by_strides(&descriptor_, rank, extents, dnnl_f32, strides),
          "describe a tensor");
#endif
}

void Layout::set(int rank, const dnnl_dims_t extents, dnnl_format_tag_t tag) {
#if DNNL_VERSION_MAJOR >= 3
    check(dnnl_memory_desc_create_with_tag(descriptor_.receive(), rank, extents, dnnl_f32, tag),
          "describe a tensor");
#else
    check(dnnl_memory_desc_init_by_tag(&descriptor_, rank, extents, dnnl_f32, tag),
          "describe a tensor");
#endif
}

Workspace::Pool Workspace::pool_;

Workspace::Workspace(size_t bytes) : buffer_(pool_.lease(0)), bytes_(bytes) {
    if (buffer_->size < bytes) buffer_->resize(bytes);
}

Workspace::~Workspace() {
    // oneDNN may reserve several times what it uses, and only the pages that it used cost memory.
    // Counting them takes as long as a small product, so only a call that may add too many does.
    if (buffer_->size <= largest_kept || buffer_->counted + bytes_ <= largest_kept) return;
    buffer_->counted = buffer_->resident_bytes();
    if (buffer_->counted > largest_kept) buffer_->resize(0);
}

size_t Workspace::Buffer::resident_bytes() const {
    unsigned char pages[4096];
    const size_t page = getpagesize(), stretch = sizeof pages * page;
    size_t resident = 0;
    for (size_t start = 0; start < size; start += stretch) {
        size_t length = size - start < stretch ? size - start : stretch;
        if (mincore(data + start, length, pages) != 0) return size;
        for (size_t at = 0; at * page < length; at++) resident += (pages[at] & 1) * page;
    }
    return resident;
}

void Workspace::Buffer::resize(size_t bytes) {
    if (data) munmap(data, size);
    data = nullptr;
    size = counted = 0;
    if (bytes == 0) return;
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) check(dnnl_out_of_memory, "be given its workspace");
    madvise(pages, bytes, MADV_HUGEPAGE);
    data = static_cast<char*>(pages);
    size = bytes;
}

static void create_unbound(Memory& memory, LayoutView layout) {
    check(dnnl_memory_create(memory.receive(), layout, engine(), DNNL_MEMORY_NONE),
          "create a memory object");
}

static void bind(dnnl_memory_t memory, void* data) {
    if (memory) check(dnnl_memory_set_data_handle(memory, data), "bind a buffer");
}

void Pipeline::build(const_dnnl_primitive_desc_t description, const Operand (&operands)[3]) {
    check(dnnl_stream_create(stream_.receive(), engine(), dnnl_stream_default_flags),
          "create a stream");
    dnnl_exec_arg_t arguments[3];
    for (int index = 0; index < 3; index++) {
        auto [argument, given] = operands[index];
        LayoutView wanted =
            dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, argument);
        bool fits = dnnl_memory_desc_equal(given, wanted);
        bool is_output = index == 2;
        create_unbound(given_[index], given);
        Region& reordered = reordered_[index];
        if (!fits) reserve(reordered, wanted);
        arguments[index] = {argument, fits ? given_[index] : reordered.memory};
        if (is_output) add_step(description, arguments, 3);
        if (fits) continue;
        is_output ? add_reorder(wanted, reordered.memory, given, given_[index])
                  : add_reorder(given, given_[index], wanted, reordered.memory);
    }
}

void Pipeline::run(void* first, void* second, void* output) {
    Workspace workspace(workspace_bytes_);
    void* tensors[3] = {first, second, output};
    for (int index = 0; index < 3; index++) {
        bind(given_[index], tensors[index]);
        bind(reordered_[index].memory, workspace.data() + reordered_[index].offset);
    }
    for (Step* step = steps_; step < steps_ + step_count_; step++) {
        bind(step->scratchpad.memory, workspace.data() + step->scratchpad.offset);
        check(
            dnnl_primitive_execute(step->primitive, stream_, step->argument_count, step->arguments),
            "run a primitive");
    }
    check(dnnl_stream_wait(stream_), "finish a primitive");
}

void Pipeline::reserve(Region& region, LayoutView layout) {
    constexpr size_t cache_line = 64;
    create_unbound(region.memory, layout);
    region.offset = workspace_bytes_;
    workspace_bytes_ += (dnnl_memory_desc_get_size(layout) / cache_line + 1) * cache_line;
}

void Pipeline::add_step(const_dnnl_primitive_desc_t description, const dnnl_exec_arg_t* arguments,
                        int count) {
    Step& step = steps_[step_count_++];
    check(dnnl_primitive_create(step.primitive.receive(), description), "create a primitive");
    __builtin_memcpy(step.arguments, arguments, count * sizeof *arguments);
    step.argument_count = count;
    LayoutView scratchpad = dnnl_primitive_desc_query_md(description, dnnl_query_scratchpad_md, 0);
    if (dnnl_memory_desc_get_size(scratchpad) == 0) return;
    reserve(step.scratchpad, scratchpad);
    step.arguments[step.argument_count++] = {DNNL_ARG_SCRATCHPAD, step.scratchpad.memory};
}

void Pipeline::add_reorder(LayoutView from_layout, dnnl_memory_t from, LayoutView to_layout,
                           dnnl_memory_t to) {
    Description reorder;
    check(dnnl_reorder_primitive_desc_create(reorder.receive(), from_layout, engine(), to_layout,
                                             engine(), attributes()),
          "plan a reorder");
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
    add_step(reorder, arguments, 2);
}

}  // namespace extdeps::onednn

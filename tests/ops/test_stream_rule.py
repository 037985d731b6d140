"""Which ops run without a fence around the default stream."""

from pathlib import Path

import pytest

from extdeps.cxx.snippet import TensorType, render_snippet
from extdeps.cxx.sources import OpSources, SourceFile, read_sources
from extdeps.cxx.template import live_text
from extdeps.ops import streams
from extdeps.ops.jobs import declarations
from extdeps.ops.streams import SNIPPET, OpCode, Streams

RECIPES = Path(__file__).parents[2] / "recipes"
HEADER = """
#include "shared.h"
namespace jittor {
struct MyOp : Op {
    Var *x, *y;
    float* p;
    cudaStream_t kept;
    void run() override;
    void part(cudaStream_t given_to_part);
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
};
struct OtherOp : Op {};
}
"""
SHARED = """
#define MINE extdeps::current_stream()
#define LAUNCH(kernel, on) kernel<<<1, 1, 0, on>>>()
#define TRY(call) do { cudaError_t e = call; if (e) fprintf(stderr, "%d", e); } while (0)
extern "C" void declared_only(float* values);
extern void (*hook)(float*);
enum Mode { fast, slow = 2 };
constexpr int rows = 1, columns = 2;
namespace tools {
inline cudaStream_t mine() { return extdeps::current_stream(); }
inline cudaStream_t either(bool a = true) { if (a) return extdeps::current_stream(); return 0; }
template <class T> void bare(T* p) { k<<<1, 1>>>(p); }
inline void fill() {}
struct Helper { void run(); };
struct Step { virtual void go() = 0; };
Step* chosen;
struct Job { cudaStream_t on = MINE; void go() { k<<<1, 1, 0, on>>>(); } };
struct Linked { Linked(); void start() const; };
struct Clears { Clears(void* to) : to_{to} { cudaMemset(to, 0, 4); } void* to_; };
typedef struct { void go(void* to) { cudaMemset(to, 0, 4); } } Unnamed;
}
__global__ void k(vendor::Tile* tile = nullptr) { atomicAdd(tile->sum, vendor::lane()); }
"""
OTHERS = {
    "other_op.cc": """
        namespace jittor {
        static void step() { k<<<1, 1, 0, extdeps::current_stream()>>>(); }
        namespace { void hidden() { k<<<1, 1, 0, extdeps::current_stream()>>>(); } }
        void OtherOp::run() { step(); hidden(); }
        }""",
    "aware.cu": """
        void tools::Helper::run() { k<<<1, 1>>>(); k<<<1, 1, 0, MINE>>>(); }
        extern "C" { void aware(void* p) { cudaMemsetAsync(p, 0, 4, tools::mine()); } }""",
    "naive.cu": """
        void naive() { k<<<1, 1>>>(); }
        void given(int blocks, cudaStream_t on = 0) { k<<<blocks, 1, 0, on>>>(); }
        void passes_on(cudaStream_t s) { given(1, s); }""",
}
NAMED = "auto s = extdeps::current_stream(); k<<<1, 1, 0, s>>>();"
PART = "void MyOp::part(cudaStream_t on_part) { cudaMemsetAsync(p, 0, 4, on_part); }"


def my_ops_use(folder, body, beside=PART):
    (folder / "shared.h").write_text(SHARED)
    source = f"namespace jittor {{ {beside}\nvoid MyOp::run() {{ {body} }} }}"
    sources = OpSources((SourceFile(str(folder / "my_op.h"), HEADER),), ("-DTILE=8",))
    texts = streams.with_streams_named({"my_op.cc": source, **OTHERS}, sources)
    return OpCode(texts, sources).stream_use("jittor::MyOp")


@pytest.mark.parametrize(
    "body",
    [
        "k<<<1, 1, 0, tools::mine()>>>(); k<<<1, 1, 0, MINE>>>(); LAUNCH(k, s);",
        "aware(p); tools::Helper().run(); tools::fill();",
        "given(1, s); passes_on(s);",
        "TRY(cudaMemcpyAsync(p, x->ptr<float>(), 4, cudaMemcpyDeviceToDevice, s)); k<<<1, 1>>>();",
        "thrust::sort(thrust::cuda::par.on(s), p, p + 4, thrust::greater<float>());",
        "auto policy = thrust::cuda::par_nosync.on(s); thrust::fill(policy, p, p + 4, 0);",
        "size_t n; cub::DeviceScan::InclusiveSum(nullptr, n, p, p, 4, s);",
        "const cudaStream_t a{s}, b(a); dim3 m(rows, columns), n(TILE); k<<<1, 1, 0, b>>>();",
        "std::vector<int> v(fast), w; for (auto& i : v) w.push_back(std::min<int>(i, ceil(1.5)));",
        'ASSERTop(x->num, ==, y->num) << "no"; extdeps::Scratch room(4); LOGv << ns_int32;',
        "auto twice = [&](int n) { return 2 * n; }; unseen_kernel<float><<<twice(1), 1>>>();",
        "k<<<1, 1>>>([=] __device__(int i) { return vendor::at(i); });",
        "cublasSgemm(cublas_handle, CUBLAS_OP_N); LOGv << name() << flags.get(NodeFlags::_cpu);",
        "EXTDEPS_USES_ONLY_CURRENT_STREAM; vendor(p);",
    ],
)
def test_an_op_that_reaches_only_the_callers_stream_needs_no_fence(tmp_path, body):
    assert my_ops_use(tmp_path, f"{NAMED} part(s); {body}").streams == Streams.CURRENT


@pytest.mark.parametrize(
    "body",
    [
        "vendor(p, s);",
        "vendor::Plan<float> plan(p, s); plan.run();",
        "cublasHandle_t h; cublasCreate(&h); cublasSetStream(h, s); cublasSgemm(h);",
        "thrust::device_ptr<float> first(p); *first = 1;",
        "k<<<VENDOR_BLOCKS, 1>>>();",
    ],
)
def test_an_op_that_is_only_expected_to_keep_to_it(tmp_path, body):
    assert my_ops_use(tmp_path, f"{NAMED} part(s); {body}")[:2] == (Streams.HANDED_ON, False)


@pytest.mark.parametrize(
    "body",
    [
        # Other streams.
        "k<<<1, 1, 0, 0>>>(s);",
        "k<<<1, 1, 0, cudaStreamLegacy>>>();",
        "k<<<1, 1, 0, cudaStreamPerThread>>>();",
        "cudaStream_t d{}; k<<<1, 1, 0, d>>>();",
        "cudaStream_t d = s, e = NULL; k<<<1, 1, 0, e>>>();",
        "cudaStream_t d = s; if (p) d = {}; k<<<1, 1, 0, d>>>();",
        "cudaStream_t d = s; cudaStream_t& e = d; e = 0; k<<<1, 1, 0, d>>>();",
        "cudaStream_t d = s; memset(&d, 0, 8); k<<<1, 1, 0, d>>>();",
        "{ cudaStream_t s{}; k<<<1, 1, 0, s>>>(); }",
        "static cudaStream_t first = s; k<<<1, 1, 0, first>>>();",
        "k<<<1, 1, 0, p ? s : 0>>>();",
        "k<<<1, 1, 0, kept>>>();",
        "k<<<1, 1, 0, tools::either()>>>();",
        "[](cudaStream_t d) { k<<<1, 1, 0, d>>>(); }(0);",
        "[](cudaStream_t d = MINE) { k<<<1, 1, 0, d>>>(); }(0);",
        "\n#pragma omp parallel\nk<<<1, 1, 0, MINE>>>();",
        "std::thread([] { k<<<1, 1, 0, MINE>>>(); }).join();",
        "given(1, s); given(1, 0);",
        "tools::Job{0}.go();",
        "given(1);",
        "passes_on(nullptr);",
        "part(0);",
        "LAUNCH(k, s); LAUNCH(k, 0);",
        "k<<<CONFIGURATION>>>();",
        # Calls that name none.
        "naive();",
        "tools::bare(p);",
        "tools::Clears clears(p);",
        "tools::Unnamed().go(p);",
        "cudaMemcpy(p, p, 4, cudaMemcpyDefault);",
        "cudaMemsetAsync(p, 0, 4);",
        "auto clear = cudaMemset; clear(p, 0, 4);",
        "cudaMemsetAsync(p, 0, 4, 0), cudaStreamSynchronize(s);",
        "cuMemsetD8(p, 0, 4);",
        "cublasHandle_t h; cublasSgemm(h);",
        "cublasHandle_t h; cublasSetStream(h, 0); cublasSgemm(h);",
        "cublasSetStream(cublas_handle, 0);",
        "thrust::sort(thrust::device, p, p + 4);",
        "thrust::sort(thrust::cuda::par.on(0), p, p + 4);",
        "thrust::device_vector<int> zeros(4);",
        "size_t n; cub::DeviceScan::InclusiveSum(nullptr, n, p, p, 4);",
        # Code that we cannot see.
        "vendor(p);",
        "vendor(p, s); vendor_finish();",
        "vendor::fill();",
        "vendor<float>(p);",
        "int n = 2; n = (int)n * vendor(p);",
        "bool ok = true; ok && vendor(p);",
        "if (not vendor(p)) return;",
        "Vendor guard;",
        "vendor_queue << p;",
        "VENDOR_RUN;",
        "::run();",
        "declared_only(p);",
        "void local_prototype(float*); local_prototype(p);",
        "hook(p);",
        "tools::chosen->go();",
        "sort(p);",
        "tools::Linked().start();",
        "std::invoke(vendor, p);",
        "reinterpret_cast<void (*)()>(x->num)();",
        "extdeps::set_current_stream(0);",
    ],
)
def test_any_other_op_is_fenced(tmp_path, body):
    assert my_ops_use(tmp_path, f"{NAMED} part(s); {body}").streams == Streams.ANY


@pytest.mark.parametrize(
    ("body", "beside"),
    [
        ("k<<<1, 1>>>();", ""),
        ('puts("current_stream"); /* current_stream */', ""),
        ("vendor();", "void OtherOp::grad() { vendor(extdeps::current_stream()); }"),
        ("vendor();", "void OtherOp::grad() { EXTDEPS_USES_ONLY_CURRENT_STREAM; }"),
        ("step();", "static void step() { vendor(); }"),
        ("hidden();", "static void hidden() { vendor(); }"),
        (f"{NAMED} *x << 1;", "void operator<<(Var& x, int) { vendor(); }"),
    ],
)
def test_a_neighbours_stream_does_not_count(tmp_path, body, beside):
    assert my_ops_use(tmp_path, body, beside).streams == Streams.ANY


def test_the_run_and_the_gradient_are_judged_apart(tmp_path):
    head = "MyOp::MyOp() { vendor(); } VarPtr MyOp::grad(Var*, Var* dout, Var*, int)"
    calling = f'{head} {{ return get_op_info("my").get_constructor<VarPtr, Var*>()(dout); }}'
    assert my_ops_use(tmp_path, "", calling) == (Streams.ANY, False, Streams.CURRENT)
    assert my_ops_use(tmp_path, NAMED, calling) == (Streams.CURRENT, True, Streams.CURRENT)
    clearing = f"{head} {{ cudaMemset(dout->mem_ptr, 0, 4); return dout; }}"
    assert my_ops_use(tmp_path, NAMED, clearing) == (Streams.CURRENT, True, Streams.ANY)


@pytest.mark.parametrize("recipe", ["cub", "cublas", "cudnn", "curand", "cutt"])
def test_our_own_ops_need_no_fence(recipe):
    sources = read_sources([str(RECIPES / recipe / "ops")])
    defined = ("JIT", "JIT_cuda") if recipe == "cub" else ()
    texts = {file.path: live_text(file.text, file.path, defined) for file in sources.compiled}
    code = OpCode(texts, sources)
    for _, op in declarations(sources):
        is_capturable = op.name not in ("cub_where", "curand_random", "cutt_transpose")
        assert code.stream_use(op.cxx_class) == (Streams.CURRENT, is_capturable, Streams.CURRENT)


KERNEL = "__global__ static void add(@ARGS_DEF) { @PRECALC @out(threadIdx.x) += @in0(0); }\n"


@pytest.mark.parametrize(
    ("header", "body", "is_fenced"),
    [
        ("", "add<<<in0_shape0 / 256 + 1, 256, 0, stream>>>(@ARGS); add<<<1, 1>>>(@ARGS);", False),
        ("", "checkCudaErrors(cudaMemsetAsync(out_p, 0, out->size, stream));", False),
        ("@alias(x, in0)", 'k<<<x_shape0, 1, 0, stream>>>(&@x(1), x->num, data["k"]);', False),
        ("#define RUN add<<<1, 1, 0, stream>>>(@ARGS)", "RUN;", False),
        ("void f(cudaStream_t stream) { k<<<1, 1, 0, stream>>>(); }", "f(stream);", False),
        ("", "EXTDEPS_USES_ONLY_CURRENT_STREAM; vendor(); add<<<1, 1>>>(@ARGS);", False),
        ("", "add<<<1, 1>>>(@ARGS);", True),
        ("", "std::stringstream stream; stream << 1; add<<<1, 1>>>(@ARGS);", True),
        ("", "cudaStream_t stream = 0; add<<<1, 1, 0, stream>>>(@ARGS);", True),
        ("", "k<<<1, 1, 0, stream>>>(); stream = 0; k<<<1, 1, 0, stream>>>();", True),
        ("", "(void)stream; forward(in0_p, out_p);", True),
        ("", "(void)stream; @for(i, 0, 2, vendor@i();)", True),
        (
            "void f(cudaStream_t stream = 0) { k<<<1, 1, 0, stream>>>(); }",
            "(void)stream; f();",
            True,
        ),
        ("void unused() { vendor(extdeps::current_stream()); }", "vendor();", True),
        ("", "cudaMemset(out_p, 0, 4); k<<<1, 1, 0, stream>>>();", True),
    ],
)
@pytest.mark.parametrize("checked", [False, True])
def test_inline_code(header, body, is_fenced, checked):
    sources, body = OpSources(()), KERNEL + body
    uses_stream = streams.snippet_uses_stream(header, body, sources)
    tensors = [TensorType(name, "float32", 1) for name in ("in0", "out0")]
    options = {"header_file": "h", "body_file": "b", "stream_argument": streams.CURRENT_STREAM}
    text = render_snippet(header, body, tensors, cuda=True, checked=checked, **options)
    use = OpCode({"b": text}, sources).stream_use(SNIPPET)
    assert (not uses_stream or use.streams != Streams.CURRENT) == is_fenced

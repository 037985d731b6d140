"""What an op may do besides writing its outputs, as its compiled code and its runs show."""

import os
import subprocess

import numpy as np
import pytest
from support.traced_ops import EACH, SOURCES, effects_of, stateful_ops, writing_ops

import extdeps
from extdeps.api import inline
from extdeps.runtime.arrays import NUMPY
from extdeps.runtime.calls import ARRAY, OpCall
from extdeps.runtime.descriptions import HOST, MAY_KEEP_STATE, MAY_WRITE_INPUTS, Layout
from extdeps.runtime.inline import InlineDispatcher

X = np.ones(3, "f4")
ANY = MAY_KEEP_STATE | MAY_WRITE_INPUTS


def effects_of_code(source, header="", flags=""):
    op = InlineDispatcher(inline.read_program(source, header, "", "", flags, (), None, False))
    call = OpCall(op, 0, (*op.first_arguments, (ARRAY,), ((3,),), ("float32",)))
    return call.describe([Layout("float32", (3,))], HOST, loads_kernel=True).effects


@pytest.mark.parametrize(
    ("source", "effects"),
    [
        (EACH + "@out(i) = std::tanh(@in0(i)) + lgamma(i + 1.0); // rand()", 0),
        ("static float table[] = {1, 2, 3}; auto x = in0_p[0]; @out(0) = table[int(x)];", 0),
        ("vector<float> v(3, @in0(0)); std::sort(v.begin(), v.end()); *out_p = v[0];", 0),
        ("#pragma omp parallel for\n" + EACH + "{ ASSERT(i < 9) << i; @out(i) = i; }", 0),
        ("static int n; @out(0) = ++n;", MAY_KEEP_STATE),
        ("thread_local int n; @out(0) = ++n;", MAY_KEEP_STATE),
        ("@out(0) = rand();", MAY_KEEP_STATE),
        ("extdeps::declare_stateful();", MAY_KEEP_STATE),
        ("extdeps::declare_pure(); static int n; float* x = in0_p; @out(0) = x[n++ & 0];", 0),
        ("float* x = in0_p; x[0] = 1;", MAY_WRITE_INPUTS),
        ("float& x = @in0(0); x = 1;", MAY_WRITE_INPUTS),
        ("*(float*)in0_p = 1;", MAY_WRITE_INPUTS),
        ("*(float*)(size_t)in0_p = 1;", MAY_WRITE_INPUTS),
        ("*(float*)(size_t)&@in0(0) = 1;", MAY_WRITE_INPUTS),
        ("*in0->ptr<float>() = 1;", MAY_WRITE_INPUTS),
    ],
)
def test_inline_code(source, effects):
    assert effects_of_code(source) == effects


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("int f(float*) { return 1; } int f(const float*) { return 0; }", "f(in0_p)"),
        ("int f(float&) { return 1; } int f(const float&) { return 0; }", "f(@in0(0))"),
        ("template <class T> int f(T&&) { return std::is_assignable_v<T, int>; }", "f(@in0(0))"),
        ("", "std::is_assignable_v<decltype(@in0(0)), int>"),
    ],
)
def test_code_never_sees_its_inputs_as_const(header, value):
    header = f"#include <type_traits>\n{header}"
    assert extdeps.code((), "int32", [X], f"@out() = {value};", [], header) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "source"),
    [
        ("#include <random>", "@out(0) = std::random_device()();"),
        (
            "#include <chrono>",
            "@out(0) = std::chrono::steady_clock::now().time_since_epoch().count();",
        ),
        (
            "#include <x86intrin.h>" if os.uname().machine == "x86_64" else "#define __rdtsc() 0",
            "@out(0) = __rdtsc();",
        ),
        ("#include <time.h>", "@out(0) = time(nullptr);"),
        ("#include <fstream>", 'std::ifstream("/dev/urandom") >> @out(0);'),
        ("#include <sys/random.h>", "(void)!getrandom(out_p, 4, 0);"),
        ("template <class T> struct Count { static inline T n; };", "@out(0) = ++Count<int>::n;"),
    ],
)
def test_other_sources_of_state(header, source):
    assert effects_of_code(source, header) & MAY_KEEP_STATE


@pytest.mark.parametrize("flags", ["-flto", "-w"])
def test_flags_that_hide_what_code_does(flags):
    assert effects_of_code("static int n; *(float*)in0_p = ++n;", flags=flags) == ANY


@pytest.mark.parametrize("name", ["stream_next", "memo_next"])
def test_a_librarys_function_whose_name_starts_as_one_of_libcs(name, tmp_path):
    source, library = f"int {name}(void) {{ static int n; return ++n; }}", tmp_path / "libnext.so"
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    effects = effects_of_code(f"@out(0) = {name}();", f'extern "C" int {name}();', [library])
    assert effects & MAY_KEEP_STATE


def test_a_variable_of_an_earlier_snippet():
    extdeps.code((), "int32", [], "@out() = 0;", [], "int ticks;", extra_flags="-DGLOBAL_VAR")
    assert effects_of_code("@out(0) = ticks;", "extern int ticks;") == MAY_KEEP_STATE


def test_ops(matmul):
    a = np.ones((2, 2), "f4")
    assert effects_of(matmul, a, a) == 0
    assert effects_of(writing_ops().scale, X, 2.0) == MAY_WRITE_INPUTS
    assert effects_of(stateful_ops().tally, X) == ANY
    assert effects_of(stateful_ops().duplicate, X) == 0
    specialised = extdeps.compile_custom_ops(SOURCES / "row_sum").row_sum
    assert effects_of(specialised, a) == MAY_WRITE_INPUTS


def test_an_output_without_a_shape_need_not_be_used():
    total = np.ones(3, "f4")
    assert writing_ops().accumulate(total, X) == 0
    assert total.tolist() == [2, 2, 2]


@pytest.mark.parametrize("use", ["last", "all", "parallel"])
@pytest.mark.parametrize("length", [1, 1 << 20])
def test_using_an_output_without_a_shape_is_an_error(use, length):
    x = np.ones(length, "f4")
    with pytest.raises(extdeps.ArgumentValueError, match="the shape of out0 was never set"):
        writing_ops().accumulate(x.copy(), x, use)


@pytest.mark.parametrize("length", [1, 17, 1 << 20])
def test_a_write_into_a_copy_is_an_error(length):
    x = np.ones(2 * length + 2, "f4")[::2]
    assert writing_ops().clip(x, 1).sum() == length + 1
    x[-1] = 2
    with pytest.raises(extdeps.ArgumentValueError, match="wrote into x, but only got a copy"):
        writing_ops().clip(x, 1)


@pytest.mark.parametrize("length", [1, 1 << 16])
@pytest.mark.parametrize("kind", ["flag", "bytes", "buffer"])
def test_a_write_into_a_read_only_array_is_an_error(kind, length):
    def read_only(value):
        x = np.full(length, value, "f4")
        x.flags.writeable = False
        kinds = {"bytes": np.frombuffer(x.tobytes(), "f4"), "buffer": x.data}
        return kinds.get(kind, x)

    assert writing_ops().clip(read_only(1), 1).sum() == length
    with pytest.raises(extdeps.ArgumentValueError, match="wrote into x, which is read-only"):
        writing_ops().clip(read_only(2), 1)


def test_a_write_into_a_numpy_scalar_is_an_error():
    with pytest.raises(extdeps.ArgumentValueError, match="wrote into x, which is read-only"):
        writing_ops().clip(np.float32(2), 1)


def test_only_a_file_that_is_mapped_read_only_goes_unwatched(tmp_path):
    np.save(tmp_path / "x.npy", np.full(1 << 16, 2, "f4"))
    protected, private = (np.load(tmp_path / "x.npy", mode) for mode in "rc")
    private.flags.writeable = False
    assert NUMPY.is_protected(np.asarray(protected)[1:].data)
    assert writing_ops().clip(protected, 2).sum() == 2 << 16
    with pytest.raises(extdeps.ArgumentValueError, match="which is read-only"):
        writing_ops().clip(private, 1)


def test_flipping_every_sign_is_noticed():
    x = np.ones(2048)[::2]
    with pytest.raises(extdeps.ArgumentValueError, match="the write is lost"):
        extdeps.code((), x.dtype, [x], EACH + "@in0(i) = -@in0(i);")

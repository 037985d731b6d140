"""What real Jittor projects use beyond the plain op format."""

import numpy as np
import pytest
from support.inline_cuda import ARITHMETIC, HEADS, SPECIFIED

import extdeps
from extdeps import code

X = np.arange(1, 7, dtype="float32").reshape(2, 3)


def test_auto_parallel_runs_every_combination_in_order():
    header = """
        #include <utility>
        @python.jittor.auto_parallel(1, block_num=64)
        template <class T, int Step = 1>
        inline static void scale(const int n, const int i, T* y, std::pair<T, T> by, T = 0) {
            if (i == 1) return;
            y[i] *= by.first * Step;
        }
    """
    source = """
        @python.jittor.auto_parallel(2)
        void digits(int rows, int row, index_t columns, index_t column, @ARGS_DEF) {
            @PRECALC
            @out(0) = 10 * @out(0) + @in0(row, column);
        }
        @out(0) = 0, @out(1) = @out(2) = 1;
        digits(in0_shape0, 7, in0_shape1, 7, @ARGS);
        digits(0, 0, 3, 0, @ARGS);
        scale<double, 2>(3, 0, out_p, {1.5, 0});
    """
    assert code([3], "float64", [X], source, cpu_header=header).tolist() == [3 * 123456, 1, 3]


def test_specifiers_may_stand_on_either_side_of_auto_parallel():
    source = SPECIFIED + "".join(f"set{at}(1, 0, out_p + {at});" for at in range(len(HEADS)))
    assert code([len(HEADS)], "int32", cpu_src=source).tolist() == list(range(len(HEADS)))


def test_an_ops_kernel_takes_a_mean():
    header = """struct MeanOp : Op {
        Var *x, *y;
        MeanOp(Var* x) : x(x), y(create_output({}, x->dtype())) {}
        const char* name() const override { return "mean"; }
        DECLARE_jit_run;
    };"""
    source = """
        #ifndef JIT
        void MeanOp::jit_prepare(JK& jk) { jk << "«OP:mean«T:" << x->dtype(); }
        #else
        __inline_static__
        @python.jittor.auto_parallel(1)
        void add(int n, int i, T* x, T* y, double rcount) {
            *y = @expand_op(@OP, @T, *y, @T, x[i], @T);
        }
        void MeanOp::jit_run() {
            *y->ptr<T>() = @expand_op(init_@OP, @T);
            add(x->num, 0, x->ptr<T>(), y->ptr<T>(), 1.0 / x->num);
        }
        #endif
    """
    assert extdeps.compile_custom_op(header, source, "mean")(X) == pytest.approx(X.mean())


def test_expand_op_limits_bits_and_the_allocator():
    expected = {
        "@expand_op(add, float, @in0(0, 1), @in0_type, 3, int)": 5,
        "@expand_op(subtract, int, 2, int, 3, int)": -1,
        "2 * @expand_op(multiply, float16, 1 + 2, int, 0.5, double)": 3,
        "@expand_op(divide, float64, 1, int, 4, int)": 0.25,
        "@expand_op(maximum, @in0_type, -1, int, @expand_op(sqrt, float, 9), float)": 3,
        "@expand_op(minimum, int64, 1LL << 40, int64, 7, int)": 7,
        "@expand_op(log, float64, 2)": np.log(2),
        "@expand_op(exp, float64, 1, int)": np.e,
        **ARITHMETIC,
        "@expand_op(init_add, float)": 0,
        "@expand_op(init_multiply, int)": 1,
        "@expand_op(init_maximum, float16)": -np.inf,
        "@expand_op(init_minimum, int16)": 32767,
        "numeric_min<int>()": -(2**31),
        "numeric_max<float>()": np.inf,
        "NanoVector::get_nbits(0)": 1,
        "NanoVector::get_nbits(1)": 2,
        "NanoVector::get_nbits(1024)": 12,
        "NanoVector::get_nbits(-1024)": 11,
        "out->shape[1] + out->shape[-2]": 0,
        "*(int*)exe.allocator->alloc(4, allocation) = 8": 8,
    }
    lines = "".join(f"@out({at}) = ({text});\n" for at, text in enumerate(expected))
    snippet = {
        "cpu_src": f"size_t allocation; float rcount = 0.25; {lines}",
        "cpu_header": '#include "misc/cuda_limits.h"',
    }
    result = code([len(expected)], "float64", [X], **snippet)
    assert dict(zip(expected, result, strict=True)) == pytest.approx(expected)


def test_a_projects_own_limits_header_comes_first(tmp_path):
    (tmp_path / "misc").mkdir()
    (tmp_path / "misc" / "cuda_limits.h").write_text("constexpr int numeric_max = 5;")
    snippet = {"cpu_src": "@out() = numeric_max;", "cpu_header": '#include "misc/cuda_limits.h"'}
    assert code((), "int32", **snippet, extra_flags=[f"-I{tmp_path}"]) == 5


def test_later_snippets_use_what_one_with_global_var_defines():
    def use():
        header = "namespace jittor { extern int tally; extern int twice(int); }"
        return code((), "int32", cpu_header=header, cpu_src="@out() = twice(++tally);")

    with pytest.raises(extdeps.CompileError, match=r"undefined reference to .jittor::tally"):
        use()
    header = "namespace jittor { int tally; int twice(int x) { return 2 * x; } }"
    defining = {"cpu_header": header, "cpu_src": "@out() = tally += 10;"}
    assert code((), "int32", **defining, extra_flags="-DGLOBAL_VAR") == 10
    assert [use(), use()] == [22, 24]
    assert code((), "int32", **defining, extra_flags="-DGLOBAL_VAR") == 22


def test_what_is_left_out_is_refused_by_name():
    with pytest.raises(extdeps.CompileError, match=r"type/fp16_compute\.h is not supported"):
        code((), "int32", cpu_header='#include "type/fp16_compute.h"', cpu_src=";")
    with pytest.raises(extdeps.OpError, match="set_shape on an input is not supported"):
        code((), "int32", [X], "in0->set_shape({6});")

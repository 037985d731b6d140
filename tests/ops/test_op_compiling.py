import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from support.children import is_running, run_python, wait_until
from support.compilers import GXX, Wrapper

import extdeps

HEADER = """
struct AnswerOp : Op {
    Var* y;
    AnswerOp();
    const char* name() const override { return "answer"; }
    DECLARE_jit_run;
};
"""
SOURCE = """#ifndef JIT
AnswerOp::AnswerOp() { y = create_output({}, ns_float64); }
void AnswerOp::jit_prepare(JK& jk) { add_jit_define(jk, "T", y->dtype()); }
#else
void AnswerOp::jit_run() { *y->ptr<T>() = VALUE; }
#endif
"""


def write_op(folder, value="VALUE", header=HEADER, includes=""):
    """The source's VALUE is on line 7."""
    source = SOURCE.replace("VALUE", value)
    files = folder / "answer_op.h", folder / "answer_op.cc"
    files[0].write_text(f'#include "op.h"\nnamespace jittor {{{header}}}')
    files[1].write_text(f'#include "answer_op.h"\n{includes}namespace jittor {{\n{source}}}')
    return files


@pytest.fixture(scope="module")
def row_sum_folder(op_sources):
    return op_sources / "row_sum"


def test_bare_text_may_have_includes_of_its_own():
    header = "#include <array>\nusing Pair = std::array<int, 2>;" + HEADER
    source = "#include <numeric>\n/*\nnamespace jittor {\n*/\n" + SOURCE
    source = source.replace("VALUE", "std::gcd(Pair{12, 18}[0], 18)")
    answer = extdeps.compile_custom_op(header, source, "answer")
    assert answer() == 6
    with pytest.raises(extdeps.CompileError, match="declares answer, and no op named 'other'"):
        extdeps.compile_custom_op(header, source, "other")


def test_flags_reach_every_kernel_and_libraries_are_linked_last(tmp_path, monkeypatch):
    folder = tmp_path / "my libs"
    folder.mkdir()
    (folder / "seven.h").write_text("int seven();")
    (folder / "seven.cc").write_text("int seven() { return 7; }")
    subprocess.run([GXX, "-fPIC", "-c", "seven.cc"], cwd=folder, check=True)
    subprocess.run(["ar", "rc", "libseven.a", "seven.o"], cwd=folder, check=True)
    files = write_op(tmp_path, "seven() * FACTOR", includes="#include <seven.h>\n")
    monkeypatch.chdir(tmp_path)
    as_text = extdeps.compile_custom_ops(
        files, "-I 'my libs' -L'my libs' -lseven '-DFACTOR=(1 + 1)'"
    )
    flags = [f"-I{folder}", f"-L{folder}", "-lseven", "-DFACTOR=(1 + 1)"]
    as_list = extdeps.compile_custom_ops(files, extra_flags=flags)
    monkeypatch.chdir("/")
    assert as_text.answer() == 14
    assert as_list.answer is as_text.answer


def test_fast_math_does_not_flush_the_whole_process_to_zero():
    program = """
        import numpy
        source = "@out() = __FAST_MATH__;"
        y = extdeps.code((), "int32", cpu_src=source, extra_flags="-ffast-math -Ofast")
        print(y, numpy.float64(1e-310) * 2 > 0, "torch" in sys.modules)
    """
    assert run_python(program) == "1 True False"


def test_needs_gives_a_librarys_headers_and_binaries():
    header = "#include <dnnl.hpp>\nusing namespace dnnl;\nusing namespace std;" + HEADER
    source = """
        AnswerOp::AnswerOp() { y = create_output({}, ns_int32); }
        void AnswerOp::run() {
            engine cpu(engine::kind::cpu, 0);
            stream queue(cpu);
            queue.wait();
            *y->ptr<int>() = version()->major;
        }
    """
    header = header.replace("DECLARE_jit_run", "void run() override")
    major = int(extdeps.install("mkl", ops=False).version.split(".")[0])
    assert extdeps.compile_custom_op(header, source, "answer", needs=["mkl"])() == major
    snippet = {"cpu_header": "#include <dnnl.h>", "cpu_src": "@out() = dnnl_version()->major;"}
    assert extdeps.code((), "int32", **snippet, needs=["mkl"]) == major


def test_editing_a_source_or_a_header_rebuilds_in_the_same_process(tmp_path):
    value = tmp_path / "value.h"
    value.write_text("#define VALUE 1")
    files = write_op(tmp_path, includes='#include "value.h"\n')
    first = extdeps.compile_custom_ops(files).answer
    assert first() == 1
    value.write_text("#define VALUE 2")
    assert extdeps.compile_custom_ops(files).answer() == 2
    write_op(tmp_path, "VALUE + 10", includes='#include "value.h"\n')
    assert extdeps.compile_custom_ops(files).answer() == 12
    assert first() == 1


def test_editing_a_header_that_only_a_kernel_includes_rebuilds_it(tmp_path):
    value = tmp_path / "value.h"
    files = write_op(tmp_path, includes='#ifdef JIT\n#include "value.h"\n#endif\n')
    for number in (1, 2):
        value.write_text(f"#define VALUE {number}")
        assert extdeps.compile_custom_ops(files).answer() == number


def test_no_kernel_is_made_from_a_header_that_its_op_was_not(tmp_path):
    files = write_op(tmp_path, "3")
    answer = extdeps.compile_custom_ops(files).answer
    write_op(tmp_path, "3", HEADER.replace("Var* y;", "Var *x, *y;"))
    with pytest.raises(extdeps.CompileError, match=r"answer_op\.h has changed since"):
        answer()


def test_eight_threads_compile_a_new_key_once(row_sum_folder, compiled_kernels):
    row_sum = extdeps.compile_custom_ops(row_sum_folder).row_sum
    barrier = Barrier(8)

    def call(size):
        barrier.wait()
        return row_sum(np.ones((1, size), "uint16")).item()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(8))) == list(range(8))
    assert len(compiled_kernels()) == 1


def test_a_key_is_kept_for_the_next_process_and_a_miss_is_named(row_sum_folder, tmp_path):
    extdeps.compile_custom_ops(row_sum_folder).row_sum(np.ones((1, 1)))
    extdeps.code((), "int32", cpu_src="@out() = 5;")
    program = """
        import numpy
        row_sum = extdeps.compile_custom_ops(sys.argv[1]).row_sum
        print(row_sum(numpy.ones((1, 4))), extdeps.code((), "int32", cpu_src="@out() = 5;"))
        print("subprocess" in sys.modules)
        for miss in (
            lambda: row_sum(numpy.ones((1, 4), "int8")),
            lambda: extdeps.code((), "int8", cpu_src="@out() = 5;"),
            lambda: extdeps.compile_custom_ops(sys.argv[1], "-DNEW"),
        ):
            try:
                miss()
            except extdeps.ToolchainError as error:
                print(error.message)
    """
    moved = shutil.copytree(row_sum_folder, tmp_path / "moved")
    found, started, *misses = run_python(program, moved, env={"EXTDEPS_NO_COMPILE": 1}).splitlines()
    assert (found, started) == ("[4.] 5", "False")
    names = "row_sum[T=int8]", "outputs=int8/0", "the row_sum ops"
    for name, miss in zip(names, misses, strict=True):
        assert name in miss and miss.endswith("EXTDEPS_NO_COMPILE is set")


@pytest.mark.parametrize(
    "value, message",
    [
        ("undeclared", r"answer_op\.cc:7:\d+: error: .*undeclared"),
        ("@expand_op(tangent, T, 1)", r"answer_op\.cc:7: @expand_op does not support 'tangent'"),
    ],
)
def test_a_kernels_error_is_raised_at_the_call_with_its_line(tmp_path, value, message):
    answer = extdeps.compile_custom_ops(write_op(tmp_path, value)).answer
    with pytest.raises(extdeps.CompileError, match=f"{tmp_path}/{message}"):
        answer()


def test_an_error_in_bare_text_has_the_line_of_that_text():
    with pytest.raises(extdeps.CompileError, match=r"answer_op\.h:3:\d+: error: .*Bar"):
        extdeps.compile_custom_op(HEADER.replace("Var*", "Bar*"), SOURCE, "answer")


def test_a_parameter_that_python_cannot_give_is_named(tmp_path):
    files = write_op(tmp_path, header=HEADER.replace("AnswerOp();", "AnswerOp(FILE* log);"))
    with pytest.raises(extdeps.CompileError, match=r"answer_op\.h:5: .*'log'.*'FILE\*'"):
        extdeps.compile_custom_ops(files)


@pytest.mark.parametrize(
    "names, message",
    [
        (["answer_op.h"], r"answer_op\.h is unpaired: answer_op\.cc"),
        (["answer_op.cc"], r"answer_op\.cc is unpaired: answer_op\.h"),
        (["absent_op.h"], r"cannot read .*absent_op\.h"),
        (["notes.txt"], "neither a header nor a source"),
        ([], "there is no op"),
    ],
)
def test_a_wrong_list_of_files_is_named(tmp_path, names, message):
    write_op(tmp_path)
    with pytest.raises(extdeps.CompileError, match=message):
        extdeps.compile_custom_ops([tmp_path / name for name in names])


@pytest.mark.parametrize(
    "changed, message",
    [
        ({"header": b"bytes"}, "header must be a string"),
        ({"source": "// \ud800"}, "source holds a lone surrogate"),
        ({"name": "../up"}, "name is '../up'"),
        ({"extra_flags": "'open"}, "extra_flags cannot be split"),
        ({"extra_flags": 3}, "extra_flags must be a string"),
        ({"needs": ["mlk"]}, "mlk"),
    ],
)
def test_a_wrong_argument_is_named(changed, message):
    with pytest.raises(extdeps.Error, match=message):
        extdeps.compile_custom_op(
            **{"header": HEADER, "source": SOURCE, "name": "answer", **changed}
        )


def test_a_compiler_that_hangs_is_stopped_with_its_children(tmp_path, monkeypatch, row_sum_folder):
    row_sum = extdeps.compile_custom_ops(row_sum_folder).row_sum
    child = tmp_path / "child"
    compiler = Wrapper(tmp_path / "cxx", f"sleep 1000 & echo $! > {child}; wait")
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("EXTDEPS_COMPILE_TIMEOUT", "2")
    with pytest.raises(extdeps.ToolchainError, match="ran past the limit of 2 s"):
        row_sum(np.ones((1, 1), "int16"))
    wait_until(lambda: not is_running(int(child.read_text())))

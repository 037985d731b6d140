"""Where inline CUDA queues its work."""

import ctypes
import os
import subprocess
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from support import inline_cuda

import extdeps
from extdeps.platform.proc import mapped_files

LEGACY_STREAM = 1


def logged(runtime, call):
    return [(w.device, w.stream, w.details) for w in runtime.take_log() if w.call.startswith(call)]


def test_the_cublas_handle_follows_the_device_and_the_fence(runtime, cupy):
    for device in (0, 1, 0):
        with cupy.device(device), cupy.new_stream():
            assert inline_cuda.gram(cupy.asarray(np.ones((1, 3), "float32"))).get() == 3
        assert [work[:2] for work in logged(runtime, "cublasGemm")] == [(device, LEGACY_STREAM)]


def test_an_ops_kernel_shares_the_handle_with_its_library():
    header = """
        #include <cublas_v2.h>
        extern cublasHandle_t cublas_handle;
        cublasHandle_t in_library();
        struct SharesOp : Op {
            SharesOp() { flags.set(NodeFlags::_cuda), flags.set(NodeFlags::_cpu, 0); }
            const char* name() const override { return "shares"; }
            DECLARE_jit_run;
        };
    """
    source = """
        #ifndef JIT
        cublasHandle_t in_library() { return cublas_handle; }
        void SharesOp::jit_prepare(JK&) {}
        #else
        void SharesOp::jit_run() {
            LOGf << "same: " << int(cublas_handle && cublas_handle == in_library());
        }
        #endif
    """
    with pytest.raises(extdeps.OpError, match="same: 1"):
        extdeps.compile_custom_op(header, source, "shares")()


def test_auto_parallel_is_one_launch_or_none(runtime, cupy):
    with cupy.new_stream() as stream:
        inline_cuda.relu(cupy.empty([7, 100], "float32"))
        inline_cuda.relu(cupy.empty([7, 0], "float32"))
    assert logged(runtime, "cudaLaunchKernel") == [(0, stream, "6x128")]


MIXED = """
    __global__ void put(float* y) { *y = 1; }
    put<<<1, 1, 0, stream>>>(out_p);
"""


def kernel_says_capturable():
    """Of the kernel that was loaded last."""
    paths = {path for path in mapped_files() if "/libcode-" in path}
    newest = ctypes.CDLL(max(paths, key=os.path.getmtime))
    return ctypes.c_int.in_dll(newest, "extdeps_kernel_is_capturable").value


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    """A library whose source we do not see, with one function for each stream."""
    folder = tmp_path_factory.mktemp("vendor")
    (folder / "vendor.h").write_text("void clear(void*); void clear_on(void*, cudaStream_t);")
    source = """#include <cuda_runtime_api.h>
        void clear(void* p) { cudaMemset(p, 0, 4); }
        void clear_on(void* p, cudaStream_t s) { cudaMemsetAsync(p, 0, 4, s); }"""
    cuda, library = extdeps.install("cuda"), folder / "libvendor.so"
    command = ["g++", "-shared", "-fPIC", *cuda.cflags, "-xc++", "-", *cuda.ldflags, "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return {"cuda_header": '#include "vendor.h"', "extra_flags": [f"-I{folder}", str(library)]}


@pytest.mark.parametrize(
    ("more", "is_fenced", "is_captured"),
    [
        ("put<<<1, 1>>>(out_p);", False, True),
        ("EXTDEPS_USES_ONLY_CURRENT_STREAM; clear_on(out_p, stream);", False, True),
        ("clear_on(out_p, stream);", True, True),
        ("clear(out_p);", True, False),
        ("cudaStream_t d{}; put<<<1, 1, 0, d>>>(out_p);", True, False),
    ],
)
def test_code_that_uses_the_stream_and_more(runtime, cupy, vendor, more, is_fenced, is_captured):
    call = partial(extdeps.code, [1], "float32", cuda_src=MIXED + more, **vendor)
    out = cupy.empty([1], "float32")
    with cupy.new_stream() as stream:
        runtime.take_log()
        call(out=out)
        log = runtime.take_log()
    streams = {work.stream or LEGACY_STREAM for work in log if "Event" not in work.call}
    assert streams == {LEGACY_STREAM if is_fenced else stream}
    assert sum(work.call == "cudaStreamWaitEvent" for work in log) == 2 * is_fenced
    assert kernel_says_capturable() == (not is_fenced)
    refusal = pytest.raises(extdeps.OpError, match="USES_ONLY_CURRENT_STREAM")
    with cupy.capture(), nullcontext() if is_captured else refusal:
        call(out=out)
        assert {work.stream for work in runtime.take_log()} == {cupy.stream}


GUARDED = """
    #ifdef HAS_CUDA
    #include "a_header_of_jittors.h"
    #endif
    #include "helper_cuda.h"
    %s {
    #if defined(HAS_CUDA) && IS_CUDA
        cudaMemset(y->mem_ptr, 7, 1);
    #endif
    }
"""


@pytest.mark.parametrize("has_kernels", [False, True])
def test_code_under_jittors_cuda_macros_runs(has_kernels):
    header = """struct SevenOp : Op {
        Var* y = create_output({}, ns_uint8);
        SevenOp() { flags.set(NodeFlags::_cuda), flags.set(NodeFlags::_cpu, 0); }
        const char* name() const override { return "seven"; }
        %s;
    };""" % ("DECLARE_jit_run" if has_kernels else "void run() override")
    source = GUARDED % "void SevenOp::run()"
    if has_kernels:
        kernel = GUARDED % "void SevenOp::jit_run()"
        source = f"#ifndef JIT\nvoid SevenOp::jit_prepare(JK&) {{}}\n#else\n{kernel}#endif"
    assert extdeps.compile_custom_op(header, source, "seven")() == 7


def test_inline_code_under_jittors_cuda_macros_runs():
    source = "#ifdef HAS_CUDA\ncudaMemset(out_p, 7, 1);\n#endif"
    assert extdeps.code((), "uint8", cuda_src=source) == 7

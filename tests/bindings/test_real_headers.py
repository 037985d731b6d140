"""Real work through bindings of real libraries, checked against NumPy and the standard library."""

import bz2
import ctypes
import hashlib
import io
import lzma
import math
import re
import subprocess
import zlib
from ctypes import byref

import numpy as np
import pytest

import extdeps

pytestmark = pytest.mark.slow

TEXT = b"the quick brown fox " * 50
RANDOM = np.random.default_rng(0)


@pytest.fixture
def bind(tmp_path):
    """Also compares each struct with what a C program prints of it."""

    def checked(spec, headers=None, unbound=()):
        binding = extdeps.bind(spec, headers)
        binder = binding._Binding__binder
        lines, ours, refused = [], [], []
        for name, facts in binder.probe.names.items():
            key = (
                facts["type"][1] if facts["kind"] == "type" and facts["type"][0] == "record" else ""
            )
            if not (key and "members" in binder.probe.records[key]):
                continue
            if not hasattr(binding, name):
                refused.append(name)
                continue
            kind, spelled = getattr(binding, name), key if key.split()[1] == name else name
            members = [name for name, member in kind._members_.items() if hasattr(member, "slot")]
            lines += [f"sizeof({spelled})", *(f"offsetof({spelled}, {one})" for one in members)]
            ours += [ctypes.sizeof(kind), *(getattr(kind, one).offset for one in members)]
        names = ["stddef.h", "stdio.h", *(headers or binding.library.headers[:1])]
        body = "".join(f'printf("%zu ", {line});' for line in lines)
        text = "".join(f"#include <{name}>\n" for name in names) + f"int main() {{ {body} }}"
        compiling = ["gcc", "-xc", "-", *binding.library.cflags, "-o", tmp_path / "layouts"]
        subprocess.run(compiling, input=text, text=True, check=True)
        assert list(map(int, subprocess.check_output([tmp_path / "layouts"]).split())) == ours
        assert [name for name in refused if not re.fullmatch("|".join(unbound), name)] == []
        return binding

    return checked


def test_fftw(bind):
    fftw = bind("conda:fftw")
    signal, spectrum = RANDOM.random(16) + 1j * RANDOM.random(16), np.empty(16, complex)
    plan = fftw.fftw_plan_dft_1d(16, signal, spectrum, fftw.FFTW_FORWARD, fftw.FFTW_ESTIMATE)
    fftw.fftw_execute(plan)
    fftw.fftw_destroy_plan(plan)
    np.testing.assert_allclose(spectrum, np.fft.fft(signal))
    assert fftw.fftwf_alignment_of(np.zeros(4, "f4")) >= 0  # in another of its binaries


def test_zlib(bind):
    z = bind("conda:zlib")
    packed, size = bytearray(z.compressBound(len(TEXT))), z.uLongf(z.compressBound(len(TEXT)))
    assert z.compress2(packed, byref(size), TEXT, len(TEXT), z.Z_BEST_COMPRESSION) == z.Z_OK
    assert zlib.decompress(packed[: size.value]) == TEXT
    assert (z.crc32(0, TEXT, len(TEXT)), z.zlibVersion().decode()) == (
        zlib.crc32(TEXT),
        z.ZLIB_VERSION,
    )


def test_xz(bind):
    xz = bind("conda:xz")
    packed, size = np.empty(2000, "u1"), ctypes.c_size_t(0)
    xz.lzma_easy_buffer_encode(6, xz.LZMA_CHECK_CRC32, None, TEXT, len(TEXT), packed, size, 2000)
    assert lzma.decompress(packed[: size.value]) == TEXT


def test_bzip2(bind):
    library = bind("conda:bzip2")
    packed, size = bytearray(2000), ctypes.c_uint(2000)
    assert library.BZ2_bzBuffToBuffCompress(packed, size, bytearray(TEXT), len(TEXT), 9, 0, 0) == 0
    assert bz2.decompress(packed[: size.value]) == TEXT


def test_sqlite(bind):
    sql = bind("conda:sqlite")
    database, rows = ctypes.POINTER(sql.sqlite3)(), []
    sql.sqlite3_open(":memory:", byref(database))
    query = sql.sqlite3_mprintf("select %d * 7, %Q", 6, "it's")
    sql.sqlite3_exec(
        database, query, lambda _, n, values, names: rows.append(values[:n]), None, None
    )
    sql.sqlite3_free(query)
    assert rows == [[b"42", b"it's"]]
    statement = ctypes.POINTER(sql.sqlite3_stmt)()
    sql.sqlite3_prepare_v2(database, "select length(?)", -1, byref(statement), None)
    sql.sqlite3_bind_text(statement, 1, "four", -1, sql.SQLITE_TRANSIENT)
    assert (sql.sqlite3_step(statement), sql.sqlite3_column_int(statement, 0)) == (
        sql.SQLITE_ROW,
        4,
    )


def test_curl_writes_and_reads_a_binary_file_through_callbacks(bind, tmp_path):
    curl = bind("conda:libcurl", ["curl/curl.h"])
    data, path = b"\0" + RANDOM.bytes(300_000), tmp_path / "data.bin"
    source, chunks = io.BytesIO(data), []

    def read(buffer, size, count, _):
        chunk = source.read(size * count)
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def write(buffer, size, count, _):
        chunks.append(buffer[: size * count])
        return size * count

    handle = curl.curl_easy_init()
    curl.curl_easy_setopt(handle, curl.CURLOPT_URL, path.as_uri())
    curl.curl_easy_setopt(handle, curl.CURLOPT_READFUNCTION, curl.curl_read_callback(read))
    curl.curl_easy_setopt(handle, curl.CURLOPT_WRITEFUNCTION, curl.curl_write_callback(write))
    for is_upload in (True, False):
        curl.curl_easy_setopt(handle, curl.CURLOPT_UPLOAD, is_upload)
        assert curl.curl_easy_perform(handle) == curl.CURLE_OK
    assert (path.read_bytes(), b"".join(chunks), len(chunks) > 1) == (data, data, True)
    escaped = curl.curl_easy_escape(handle, "a b", 0)
    assert escaped == b"a%20b"
    curl.curl_free(escaped)
    curl.curl_easy_cleanup(handle)


def test_expat(bind):
    expat, events = bind("conda:expat", ["expat.h"]), []
    parser, text = expat.XML_ParserCreate(None), b"<a k='v'>one<b/>two</a>"
    expat.XML_SetStartElementHandler(parser, lambda _, name, pairs: events.append((name, pairs[0])))
    expat.XML_SetCharacterDataHandler(parser, lambda _, data, n: events.append(data[:n]))
    assert expat.XML_Parse(parser, text, len(text), True) == expat.XML_STATUS_OK
    expat.XML_ParserFree(parser)
    assert events == [(b"a", b"k"), b"one", (b"b", None), b"two"]


def test_gsl(bind):
    gsl = bind("conda:gsl", ["gsl/gsl_integration.h", "gsl/gsl_complex_math.h", "gsl/gsl_rng.h"])
    function = gsl.gsl_function(lambda x, _: math.sin(x))
    area, error, count = ctypes.c_double(), ctypes.c_double(), ctypes.c_size_t()
    gsl.gsl_integration_qng(function, 0, math.pi, 0, 1e-9, area, error, count)
    root = gsl.gsl_complex_sqrt(gsl.gsl_complex_rect(-4, 0))
    assert (area.value, list(root.dat)) == (pytest.approx(2), [0, 2])
    assert gsl.gsl_rng_name(gsl.gsl_rng_alloc(gsl.gsl_rng_mt19937)) == b"mt19937"


def test_gmp(bind):
    gmp = bind("conda:gmp")
    gmp.mpz_init(number := gmp.mpz_t())
    gmp.mpz_fac_ui(number, 30)
    assert int(gmp.mpz_get_str(None, 10, number)) == math.factorial(30)
    assert gmp.mpz_get_ui(number) == math.factorial(30) % 2**64  # an inline that is also exported


def test_openssl(bind):
    ssl = bind("conda:openssl", ["openssl/evp.h"])
    assert (
        ssl.EVP_Digest(TEXT, len(TEXT), digest := bytearray(32), None, ssl.EVP_sha256(), None) == 1
    )
    assert digest == hashlib.sha256(TEXT).digest()


def test_openblas(bind):
    blas = bind("conda:openblas", ["cblas.h"])
    a, b, c = RANDOM.random((2, 3)), RANDOM.random((3, 4)), np.empty((2, 4))
    plain = blas.CblasNoTrans
    blas.cblas_dgemm(blas.CblasRowMajor, plain, plain, 2, 4, 3, 1, a, 3, b, 4, 0, c, 4)
    np.testing.assert_allclose(c, a @ b)


def test_hdf5(bind, tmp_path):
    h5 = bind("conda:hdf5", ["hdf5.h", "hdf5_hl.h"])
    values, read = RANDOM.random(5), np.empty(5, "f4")
    file = h5.H5Fcreate(str(tmp_path / "a.h5"), h5.H5F_ACC_TRUNC, h5.H5P_DEFAULT, h5.H5P_DEFAULT)
    h5.H5LTmake_dataset(file, "x", 1, np.uint64([5]), h5.H5T_NATIVE_DOUBLE, values)
    assert (h5.H5LTread_dataset_float(file, "x", read), h5.H5Fclose(file)) == (0, 0)
    np.testing.assert_allclose(read, values, 1e-6)


def test_a_onednn_primitive(bind):
    dnnl = bind("mkl")
    x, y = RANDOM.standard_normal(8, "f4"), np.empty(8, "f4")

    def made(kind, create, *arguments):
        create(byref(handle := kind()), *arguments)
        return handle

    engine = made(dnnl.dnnl_engine_t, dnnl.dnnl_engine_create, dnnl.dnnl_cpu, 0)
    stream = made(
        dnnl.dnnl_stream_t, dnnl.dnnl_stream_create, engine, dnnl.dnnl_stream_default_flags
    )
    layout = made(
        dnnl.dnnl_memory_desc_t,
        dnnl.dnnl_memory_desc_create_with_tag,
        1,
        dnnl.dnnl_dims_t(8),
        dnnl.dnnl_f32,
        dnnl.dnnl_a,
    )
    describe = dnnl.dnnl_eltwise_forward_primitive_desc_create
    how = engine, dnnl.dnnl_forward_inference, dnnl.dnnl_eltwise_relu, layout, layout, 0, 0, None
    relu = made(
        dnnl.dnnl_primitive_t,
        dnnl.dnnl_primitive_create,
        made(dnnl.dnnl_primitive_desc_t, describe, *how),
    )
    arguments = (dnnl.dnnl_exec_arg_t * 2)()
    for argument, role, array in zip(
        arguments, (dnnl.DNNL_ARG_SRC, dnnl.DNNL_ARG_DST), (x, y), strict=True
    ):
        argument.arg = role
        argument.memory = made(dnnl.dnnl_memory_t, dnnl.dnnl_memory_create, layout, engine, array)
    dnnl.dnnl_primitive_execute(relu, stream, 2, arguments)
    dnnl.dnnl_stream_wait(stream)
    assert (y == np.maximum(x, 0)).all()
    with pytest.raises(extdeps.OpError, match="dnnl_sgemm returned 2: dnnl_invalid_arguments"):
        dnnl.dnnl_sgemm("?", "N", 1, 1, 1, 1, x, 1, x, 1, 0, y, 1)


@pytest.mark.cuda
def test_nvidias_libraries_name_their_statuses(bind):
    aligned = [r"\w+4_32a"]  # ctypes has nothing that is aligned to 32 bytes
    curand = bind("curand", unbound=aligned)
    generator, numbers = curand.curandGenerator_t(), np.empty(1000, "f4")
    curand.curandCreateGeneratorHost(byref(generator), curand.CURAND_RNG_PSEUDO_DEFAULT)
    curand.curandGenerateUniform(generator, numbers, 1000)
    assert numbers.mean() == pytest.approx(0.5, abs=0.05)
    with pytest.raises(extdeps.OpError, match="105: CURAND_STATUS_LENGTH_NOT_MULTIPLE"):
        curand.curandGenerateNormal(generator, numbers, 3, 0, 1)
    with pytest.raises(extdeps.OpError, match="CUBLAS_STATUS_NOT_INITIALIZED"):
        bind("cublas", unbound=aligned).cublasSnrm2(None, 1, numbers, 1, numbers)
    with pytest.raises(extdeps.OpError, match=r"returned \d+: cudaError\w+: \w+"):
        bind("cuda", unbound=aligned).cudaSetDevice(-1)

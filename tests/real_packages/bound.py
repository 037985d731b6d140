"""The cases that Python does through `bind`. Each function does what its C source does."""

import ctypes
from ctypes import byref, c_double, c_size_t

import numpy

from extdeps import bind


def proj(spec):
    lib = bind(spec, "proj.h")
    system = lib.proj_create(None, "EPSG:2154")
    change = lib.proj_create_crs_to_crs(None, "EPSG:4171", "EPSG:2154", None)
    place = lib.proj_trans(change, lib.PJ_FWD, lib.proj_coord(45.76, 4.84, 0, 0))
    print(f"{lib.proj_get_name(system).decode()}: {place.xy.x:.3f} {place.xy.y:.3f}")


def udunits(spec):
    lib = bind(spec, "udunits2.h")
    units = lib.ut_read_xml(None)
    pair = (lib.ut_parse(units, name, lib.UT_ASCII) for name in ("furlong/fortnight", "mm/minute"))
    speed = lib.cv_convert_double(lib.ut_get_converter(*pair), 3)
    print(f"3 furlongs a fortnight are {speed:.9f} mm a minute")


def magic(spec):
    lib = bind(spec)
    cookie = lib.magic_open(lib.MAGIC_NONE)
    assert lib.magic_load(cookie, None) == 0
    for text in (b"#!/bin/sh\necho hello\n", b"%PDF-1.7\n", b"GIF89a\x20\x01\x10\x01    "):
        print(lib.magic_buffer(cookie, text, len(text)).decode())


def gsl(spec):
    lib = bind(spec, ["gsl/gsl_integration.h", "gsl/gsl_rng.h", "gsl/gsl_sf_bessel.h"])
    function, area, error = lib.gsl_function(), c_double(), c_double()
    function.function = lambda x, _: lib.gsl_sf_bessel_J0(x)
    room = lib.gsl_integration_workspace_alloc(99)
    assert lib.gsl_integration_qags(function, 0, 9, 0, 1e-9, 99, room, area, error) == 0
    number = lib.gsl_rng_get(lib.gsl_rng_alloc(lib.gsl_rng_ranlxd2))
    print(f"area {area.value:.9f}, random {number}")


def fftw(spec):
    lib = bind(spec)
    assert lib.fftw_init_threads()
    lib.fftw_plan_with_nthreads(2)
    signal, spectrum = numpy.arange(30.0) ** 2 % 11, numpy.zeros(16, complex)
    lib.fftw_execute(lib.fftw_plan_dft_r2c_1d(30, signal, spectrum, lib.FFTW_ESTIMATE))
    print(lib.fftw_planner_nthreads(), "threads")
    for value in spectrum[1:6]:
        print(f"{value.real:.6f} {value.imag:.6f}")


def cliquer(spec):
    lib = bind(spec, "cliquer/cliquer.h")
    graph = lib.graph_new(30)
    for i in range(30):
        for j in range(30):
            if i != j and (i * j + i + j) % 3 != 1:
                graph.contents.edges[i][0] |= 1 << j  # GRAPH_ADD_EDGE is a macro
    lib.clique_default_options.contents.time_function = None
    clique = lib.clique_unweighted_find_single(graph, 0, 0, lib.FALSE, None)
    print(f"{lib.graph_edge_count(graph)} edges, and a clique of {lib.set_size(clique)}")


def zbar(spec):
    lib = bind(spec)
    bars = "1010011001001001101111010100011010101001110101000010001001110010101".center(87, "0")
    row = numpy.array([0 if bar == "1" else 255 for bar in bars], "uint8").repeat(3)
    pixels, image = numpy.tile(row, 20), lib.zbar_image_create()
    lib.zbar_image_set_format(image, lib.zbar_fourcc_parse("Y800"))
    lib.zbar_image_set_size(image, len(row), 20)
    lib.zbar_image_set_data(image, pixels, len(pixels), None)
    assert lib.zbar_scan_image(lib.zbar_image_scanner_create(), image) == 1
    symbol = lib.zbar_image_first_symbol(image)
    kind = lib.zbar_get_symbol_name(lib.zbar_symbol_get_type(symbol))
    print(f"{kind.decode()} code that reads {lib.zbar_symbol_get_data(symbol).decode()}")


def sqlite(spec):
    def show(unused, count, values, names):
        print(f"{values[0].decode()}: {values[1].decode()}")
        return 0

    lib = bind(spec)
    base = ctypes.POINTER(lib.sqlite3)()
    assert lib.sqlite3_open(":memory:", byref(base)) == lib.SQLITE_OK
    script = """
        create virtual table notes using fts5(text, tokenize=porter);
        insert into notes values ('the dogs were running'), ('a cat sleeps');
        select sqlite_version(), highlight(notes, 0, '[', ']') from notes('run')
    """
    assert lib.sqlite3_exec(base, script, show, None, None) == lib.SQLITE_OK


def zlib(spec):
    lib = bind(spec)
    plain, packed = bytes(i * i % 23 for i in range(3000)), bytearray(4000)
    size = lib.uLongf(len(packed))
    assert lib.compress2(packed, byref(size), plain, len(plain), 9) == lib.Z_OK
    print(lib.zlibVersion().decode(), packed[: size.value].hex())


def nvrtc(spec):
    lib = bind(spec, "nvrtc.h")
    program, size = lib.nvrtcProgram(), c_size_t()
    text = "__global__ void wave(float* x) { x[threadIdx.x] = __sinf(x[0]); }"
    options = (ctypes.c_char_p * 1)(b"--gpu-architecture=compute_80")
    assert lib.nvrtcCreateProgram(byref(program), text, "wave.cu", 0, None, None) == 0
    status = lib.nvrtcCompileProgram(program, 1, options)
    assert status == lib.NVRTC_SUCCESS, lib.nvrtcGetErrorString(status)
    lib.nvrtcGetPTXSize(program, byref(size))
    ptx = ctypes.create_string_buffer(size.value)
    lib.nvrtcGetPTX(program, ptx)
    print(ptx.value.decode())


BOUND = {
    function.__name__: function
    for function in (proj, udunits, magic, gsl, fftw, cliquer, zbar, sqlite, zlib, nvrtc)
}

"""extdeps.bind on a small library that has one of everything."""

import array
import ctypes
import inspect
import json
import pydoc
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from support.children import read_only, run_cli, run_python, wait_until
from support.libraries import Recipes, write_tree

import extdeps

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """Its library is found in ../prefix."""
    folder = tmp_path_factory.mktemp("tour")
    prefix = write_tree(
        folder / "prefix", {"include/tour.h": (HERE / "tour.h").read_text(), "lib/x": ""}
    )
    compiling = ["gcc", "-shared", "-fPIC", "-pthread", "-Wno-psabi", HERE / "tour.c"]
    subprocess.run([*compiling, "-o", prefix / "lib/libtour.so"], check=True)
    status = {"type": "tour_status", "success": "TOUR_OK", "describe": "tour_describe"}
    detect = {"prefixes": [str(prefix)]}
    return Recipes(folder / "recipes").write(
        "tour", [], "int main() {}", detect=detect, status=status
    )


@pytest.fixture(scope="module")
def tour(recipe):
    return extdeps.bind(recipe)


def test_constants_are_the_compilers(tour, recipe):
    values = [tour.TOUR_COUNT, tour.TOUR_HUGE, tour.TOUR_HALF, tour.TOUR_NAME, tour.TOUR_STATIC]
    assert values == [16, 2**64 - 1, 0.5, "tour", 11]
    assert (tour.TOUR_FAILED, tour.TOUR_SIZE) == (-3, 8)
    assert extdeps.bind(recipe, ["tour.h"], defines=["TOUR_WIDE=2*3"]).TOUR_WIDTH == 6


def test_variables_and_macros_reach_the_library(tour):
    tour.tour_counter.value = 40
    assert (tour.tour_plus(2, -3), tour.TOUR_LIVE, tour.tour_counter.value) == (-1, 42, 42)
    assert (tour.tour_version.value, tour.tour_old(), tour.tour_inline()) == (b"1.2", 77, 1)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("TOUR_TWICE", "takes arguments"),
        ("TOUR_TYPE", "not a value"),
        ("TOUR_LOST", "no shared library"),
        ("tour_missing", "no shared library"),
        ("tour_unreadable", "cannot be read"),
        ("tour_vector", "a vector"),
        ("tour_list", "no __builtin_va_list"),
        ("tour_aligned", "tour_aligned cannot be laid out"),
        ("tour_take", "tour_aligned cannot be laid out"),
    ],
)
def test_what_cannot_be_bound_says_why(tour, name, why):
    with pytest.raises(AttributeError, match=f"{name} cannot be bound: .*{why}.*extdeps.code"):
        getattr(tour, name)
    assert name not in dir(tour)


def test_it_lists_and_documents_only_the_librarys_names(tour):
    assert {"tour_add", "tour_plus", "TOUR_OK", "tour_node", "tour_counter"} <= {*dir(tour)}
    assert [name for name in dir(tour) if "tour" not in name.lower()] == []
    assert "int tour_add(int a, signed char b)" in pydoc.render_doc(tour.tour_add)
    assert "int tour_get(const tour_number number)" in pydoc.render_doc(tour)
    assert list(inspect.signature(tour.tour_add).parameters)[:2] == ["a", "b"]


def test_handles(tour):
    handle, untyped, number = tour.tour_handle_t(), ctypes.c_void_p(), tour.tour_number()
    tour.tour_open(ctypes.byref(handle), "é")
    tour.tour_open(ctypes.byref(untyped), b"z")
    assert [tour.tour_letter(one, "-") for one in (handle, untyped, None)] == [b"\xc3", b"z", b"-"]
    tour.tour_set(number, 9)
    assert (tour.tour_get(number), number[0].used) == (9, 9)


def test_structs_and_unions_by_value(tour):
    either = tour.tour_either(f=(1, 2))
    swapped = tour.tour_swap(either, tour.tour_bits(b=100, c=-4), tour.tour_packed(d=0.5))
    assert list(swapped.f) == [98, 1.5]
    assert tour.tour_conjugate(1 + 2j) == 1 - 2j


def test_members_that_are_nested_anonymous_or_callbacks(tour):
    node = tour.tour_node(weigh=lambda x: x * 10)
    node.whole, node.items[1].value = 3 << 16, 4
    assert (node.high, tour.tour_weigh(node)) == (3, 34)
    node.weigh = lambda x: 1 // 0
    with pytest.raises(ZeroDivisionError):
        tour.tour_weigh(ctypes.pointer(node))
    assert ctypes.sizeof(type(node.owner)._type_) == ctypes.sizeof(node)


def test_a_callbacks_exception_is_raised_by_the_call(tour):
    seen = []
    assert (tour.tour_apply(lambda i: i * i, 4), tour.tour_in_a_thread(lambda i: i + 1)) == (14, 6)
    assert tour.tour_apply(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(abs), 3) == 3
    with pytest.raises(KeyError):
        tour.tour_apply(lambda i: seen.append(i) or {0: 1}[i], 5)
    with pytest.raises(KeyError):
        tour.tour_in_a_thread({}.__getitem__)
    with pytest.raises(extdeps.ArgumentError, match="result must be an integer, not str"):
        tour.tour_apply(str, 1)
    assert (seen, tour.tour_add(1, 1)) == ([0, 1], 2)


def test_variadic_arguments(tour):
    given = -1, 2**40, 0.5, np.float32(0.25), ctypes.c_float(2), "abc"
    assert tour.tour_total("ilddds", *given) == 2**40 + 4.75


def test_a_pointer_takes_memory_by_its_address(tour):
    values = np.array([1.0, 2.0, 4.0])
    kinds = values, array.array("d", values), memoryview(values), (ctypes.c_double * 3)(*values)
    assert [tour.tour_sum(3, one) for one in (*kinds, values)] == [7] * 5
    tour.tour_fill(filled := bytearray(3), np.int64(2))
    tour.tour_fill(values.ctypes.data, 1)
    assert (filled, values[0] > 1) == (b"\1\1\0", True)
    assert tour.tour_imaginary(np.complex64([1, 2 + 3j])) == 3


@pytest.mark.torch
def test_a_pointer_takes_tensors(tour):
    import jax
    import torch

    tour.tour_fill(tensor := torch.zeros(2, dtype=torch.uint8), 2)
    assert (tensor.tolist(), tour.tour_sum(2, torch.ones(2, dtype=torch.float64))) == ([1, 1], 2)
    for wrong in (
        torch.ones(2),
        torch.ones(4, dtype=torch.float64)[::2],
        torch.ones(2).to_sparse(),
    ):
        with pytest.raises(extdeps.ArgumentError, match="tour_sum: values"):
            tour.tour_sum(2, wrong)
    with pytest.raises(extdeps.ArgumentError, match="read-only"):
        tour.tour_fill(jax.numpy.ones(2), 1)


class OnAGpu:
    """Describes host memory as CuPy describes a GPU's."""

    def __init__(self, values):
        self.values, self.__cuda_array_interface__ = values, values.__array_interface__

    def __dlpack__(self):
        raise AssertionError("its address is all that is needed")

    def __dlpack_device__(self):
        return 2, 0


def test_a_pointer_takes_a_gpus_array(tour):
    assert tour.tour_sum(2, OnAGpu(np.ones((1, 2)))) == 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("tour_sum(2, np.ones(2, 'f4'))", "values must have the dtype float64, and has float32"),
        ("tour_sum(2, np.ones(4)[::2])", "values is strided"),
        ("tour_sum(2, np.ones(2, '>f8'))", "values is strided, unaligned or byte-swapped"),
        ("tour_sum(2, OnAGpu(np.ones(4)[::2]))", "values is strided"),
        ("tour_sum(2, [1.0, 2.0])", "values must be an array"),
        ("tour_sum(1, 1.0)", "values must be an array"),
        ("tour_sum(1, b'12345678')", "values must have the dtype float64"),
        ("tour_sum(1, ctypes.byref(ctypes.c_float()))", "not a pointer to c_float"),
        ("tour_fill(b'ab', 2)", "bytes is read-only"),
        ("tour_fill(np.broadcast_to(np.ones(2), (2,)), 2)", "bytes is read-only"),
        ("tour_fill(np.array([None]), 2)", "bytes must be an array of plain data"),
        ("tour_fill(None, -1)", "count is -1, which does not fit"),
        ("tour_add(2**31, 0)", "a is 2147483648, which does not fit"),
        ("tour_add(0, 128)", "b is 128"),
        ("tour_add(1.5, 0)", "a must be an integer, not float"),
        ("tour_add(1)", "takes 2 arguments, not 1; b is missing"),
        ("tour_add(1, 2, 3)", "takes 2 arguments, not 3"),
        ("tour_total()", "takes at least 1"),
        ("tour_total('l', 2**64)", "does not fit"),
        ("tour_total('a\\0')", "kinds holds a NUL"),
        ("tour_letter(np.ones(1), 'a')", "handle must be a handle"),
        ("tour_get(tour.tour_pair())", "number must be a pointer to"),
        ("tour_apply(3, 1)", "function must be a callable"),
        ("tour_swap(1, 2, 3)", "either must be a tour_either"),
    ],
)
def test_a_bad_argument_is_named_before_the_call(tour, call, words):
    with pytest.raises(extdeps.ArgumentError, match=f"^{call.partition('(')[0]}: .*{words}"):
        eval(f"tour.{call}")


def test_a_status_raises_unless_unchecked(tour, recipe):
    with pytest.raises(extdeps.OpError, match="tour_check returned -3: TOUR_FAILED: it went wrong"):
        tour.tour_check(1)
    assert (tour.tour_check(0), extdeps.bind(recipe, check=False).tour_check(1)) == (0, -3)


def test_other_threads_run_during_a_call(tour):
    flag = ctypes.c_int(0)
    thread = threading.Thread(target=tour.tour_wait, args=[flag], daemon=True)
    thread.start()
    wait_until(lambda: flag.value == 1)
    flag.value = 2
    thread.join()


@pytest.mark.parametrize("text", ["namespace tour { int a; }", "#include <string>", "class A {};"])
def test_a_cxx_header_points_to_code(recipe, text):
    (recipe.parents[1] / "prefix/include/tour.hpp").write_text(text)
    with pytest.raises(extdeps.CompileError, match=r"(?s)tour.hpp is C\+\+.*extdeps.code"):
        extdeps.bind(recipe, "tour.hpp")


def test_a_binding_is_cached_renewed_recorded_and_shipped(recipe, store, tmp_path):
    header = recipe.parents[1] / "prefix/include/changing.h"
    program = """
        import os
        if sys.argv[2:]:
            del os.posix_spawn
        changing = extdeps.bind(sys.argv[1], "changing.h", defines="MORE=1")
        print(changing.VALUE, "pycparser" in sys.modules)
    """
    for value in (1, 2):
        header.write_text(f"#define VALUE ({value} + MORE)")
        assert run_python(program, recipe) == f"{value + 1} True"
    assert (
        run_python(program, recipe, "warm", env={"EXTDEPS_RECORD": tmp_path / "k.json"})
        == "3 False"
    )
    assert [one["headers"] for one in json.loads((tmp_path / "k.json").read_text())] == [
        ["changing.h"]
    ]
    shutil.rmtree(store)
    assert run_cli("build", tmp_path / "k.json").returncode == 0
    shipped = store.rename(tmp_path / "shipped")
    with read_only(shipped):
        env = {"EXTDEPS_HOME": shipped, "PATH": "/nowhere"}
        assert run_python(program, recipe, "warm", env=env, unprivileged=True) == "3 False"

"""A bound call is the call that C would make, and a value is what C would see, or it is refused."""

import copy
import ctypes
import errno
import functools
import gc
import math
import os
import pickle
import pydoc
import shutil
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from support.children import run_python

import extdeps
from extdeps.bindings.declarations import Declarations
from extdeps.bindings.preprocessed import Preprocessed
from extdeps.build import builder, compiler

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def recipe(c_library):
    sources = [(HERE / "traps.c").read_text(), "double gamma(double x) { return x + 1; }"]
    versions = {"versions": "OLD {}; NEW {} OLD;"}
    header = (HERE / "traps.h").read_text()
    return c_library("traps", header, sources, ["-Wl,--version-script=versions"], versions)


@pytest.fixture(scope="module", params=["g++", pytest.param("clang++", marks=pytest.mark.tools)])
def lib(recipe, request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "g++":
            patch.setenv("CXX", request.param)
        return extdeps.bind(recipe)


@pytest.fixture
def reported(monkeypatch):
    """The exceptions that no call could raise."""
    errors = []
    monkeypatch.setattr(threading, "excepthook", lambda facts: errors.append(facts.exc_value))
    return errors


def reuse_freed_memory():
    """Returns what now lies where freed bytes and callbacks lay."""
    gc.collect()
    unary = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)
    return [(b"?" * (n % 90), unary(lambda _: -1)) for n in range(500)]


def refused(lib, name, why):
    with pytest.raises(AttributeError, match=f"{name} cannot be bound: .*{why}"):
        getattr(lib, name)
    return name not in dir(lib)


@pytest.mark.parametrize("read", [lambda data, n: data[:n], ctypes.string_at])
def test_a_callback_reads_a_buffer_with_nuls_or_without_an_end(lib, read):
    seen = []
    for give in (lib.give_bytes, lib.give_const_bytes, lib.give_last_bytes):
        give(lambda data, n: seen.append(read(data, n)))
    lib.give_range(lambda begin, end: seen.append(read(begin, end.address - begin.address)))
    assert seen == [b"ab\0cd", b"ab\0c", b"xyz", b"ab\0cd"]


def test_a_callbacks_writes_reach_c(lib):
    def fill(place, n):
        place[:3] = b"\1\0\2"
        place[3] = 4

    assert lib.sum_of_filled(fill) == 7
    assert lib.sum_of_filled(lambda place, n: ctypes.memmove(place, b"\0\5\0\6", n) and 0) == 11
    with pytest.raises(extdeps.ArgumentError, match="const char"):
        lib.give_const_bytes(fill)
    with pytest.raises(extdeps.ArgumentError, match=r"2 bytes cannot be written to \[0:4\]"):
        lib.sum_of_filled(lambda place, n: place.__setitem__(slice(n), b"ab"))


def test_a_callbacks_string_is_bytes_and_outlives_it(lib):
    seen = []
    lib.give_message(lambda level, message: seen.append(message))
    lib.sum_of_filled(lambda place, n: (place.__setitem__(slice(2), b"hi"), seen.append(place))[1])
    lib.sum_of_filled(lambda place, n: None)
    assert (b" ".join(seen[:1]), seen[1], seen[1].decode()) == (b"hello", b"hi", "hi")


def test_a_returned_string_is_bytes_and_cs_pointer(lib):
    text = lib.new_text("42")
    assert (isinstance(text, bytes), text, int(text)) == (True, b"42", 42)
    assert lib.address_of(text) == text.address
    assert [type(made) for made in (pickle.loads(pickle.dumps(text)), copy.copy(text))] == [
        bytes
    ] * 2
    lib.free_text(text)  # glibc aborts for any other address
    zeros = lib.new_zeros(4)
    lib.set_byte(zeros, 2, 9)
    assert (lib.sum_bytes(zeros, 4), zeros.pointer[:4]) == (9, b"\0\0\x09\0")
    assert [lib.address_of(lib.small_handle(n)) for n in (0, 1, -1)] == [0, 1, -1]


def test_a_const_string_keeps_its_value_when_c_reuses_its_memory(lib):
    first, second = lib.in_static(1), lib.in_static(22)
    assert (lib.to_number(first), lib.address_of(second)) == (1, second.address)
    assert lib.to_number(first.pointer) == 22
    with pytest.raises(extdeps.ArgumentError, match="data is a string whose memory has changed"):
        lib.sum_bytes(first, 2)
    with pytest.raises(extdeps.ArgumentError, match="data is read-only"):
        lib.set_byte(second, 0, 0)


def test_members_that_are_strings_or_buffers(lib):
    note = b"quiet"
    someone = lib.person(b"Ada", note, b"a\0b", [b"one", None])
    lib.shout(someone)
    assert (someone.name, someone.note, note.decode()) == (b"Ada", b"Quiet", "quiet")
    assert (someone.tag, someone.tag.raw, someone.words[:]) == (b"a", b"a\0b\0", [b"one", None])
    lib.set_byte(someone.tag, 1, 65)
    lib.set_byte(someone.words[0], 0, 65)
    assert (someone.tag, someone.words[0]) == (b"aAb", b"Ane")
    given = lib.the_buffer()
    assert given.data[: given.size] == ctypes.string_at(given.data, 5) == b"ab\0cd"
    given.data = memory = bytearray(2)
    given.data[1] = 7
    assert memory == b"\0\7"


def test_what_a_callback_returns_stays_alive_and_bytes_stay_as_they_are(lib):
    held = []
    assert lib.length_of_both(lambda n: held.append(reuse_freed_memory()) or b"x" * n) == 4041
    assert lib.length_of_both(lambda n: "é" * n) == 8082
    text = b"abc"
    assert (lib.scribble(lambda: text), text.decode()) == (ord("b"), "abc")


@pytest.mark.parametrize("wrap", ["bare", "the header's type", "ctypes' type"])
def test_a_callable_outlives_the_call_and_the_view(lib, wrap):
    kinds = {"the header's type": lib.unary, "ctypes' type": ctypes.CFUNCTYPE(*[ctypes.c_int] * 2)}
    wrapped = kinds.get(wrap, lambda function: function)
    lib.remember(wrapped(lambda x: x + 1))
    lib.the_hooks().contents.function = wrapped(lambda x: x + 2)
    _held = reuse_freed_memory()
    assert (lib.call_remembered(1), lib.call_hooks(1)) == (2, 3)


def test_data_that_is_stored_in_cs_memory_stays_alive(lib):
    lib.the_person().contents.name = b"n" * len(lib.in_static(1)) * 40
    lib.the_person()[0].words[1] = "w" * 41
    lib.greeting = "g" * 42
    _held = reuse_freed_memory()
    someone = lib.the_person().contents
    assert (someone.name, someone.words[1], lib.greeting_length()) == (b"n" * 40, b"w" * 41, 42)


def test_a_member_keeps_what_it_took_from_another(lib):
    last = lib.node(value=3)
    first, watch = lib.node(last), weakref.ref(last)
    first.next = lib.node(first.next, 2)
    someone = lib.person(note=b"old" * 20)
    note, someone.note = someone.note, b"new"
    del last
    _held = reuse_freed_memory()
    assert (first.next[0].next[0].value, watch().value, note[:60]) == (3, 3, b"old" * 20)
    del first
    gc.collect()
    gc.collect()
    assert watch() is None


def test_a_callable_is_wrapped_once_and_can_be_released(lib):
    def function(x):
        return x

    callback, watch = lib.unary(function), weakref.ref(function)
    assert lib.unary(function) is callback
    lib.remember(callback)
    del function
    callback.release()
    assert watch() is None
    with pytest.raises(extdeps.ArgumentError, match="released"):
        lib.call_remembered(1)


def test_a_decorated_bound_function_is_called_as_decorated(lib):
    lib.remember(functools.wraps(lib.exported_inline)(lambda x: -x))
    assert lib.call_remembered(3) == -3


def test_an_exception_goes_to_its_own_call_or_is_reported(lib, reported):
    with pytest.raises(ZeroDivisionError):
        lib.run_hooks_in_a_thread(lib.hooks(lambda x: 1 // 0))
    lib.remember({}.__getitem__)
    lib.start_thread()
    assert (lib.join_thread(), lib.negate(False)) == (0, True)
    assert (lib.library.cdll.call_remembered(6), lib.negate(False)) == (0, True)
    assert [error.args for error in reported] == [(5,), (6,)]


def test_the_linker_chooses_each_symbol(lib):
    assert (lib.gamma(3), lib.versioned(), lib.renamed(), lib.labelled()) == (4, 1, 2, 2)
    lib.tentative = lib.tentative.value + 1
    assert lib.get_tentative() == lib.tentative.value > 9
    assert refused(lib, "internal", "rejects")


def test_a_library_that_python_has_loaded_does_not_come_first(recipe):
    program = """
        import ctypes
        ctypes.CDLL("libz.so.1", ctypes.RTLD_GLOBAL)
        print(extdeps.bind(sys.argv[1]).zlibVersion())
    """
    assert run_python(program, recipe) == "b'ours'"


def test_a_macro_stands_before_the_function_of_its_name(lib):
    assert (lib.replaced(2**40), lib.only_a_macro(2), lib.adjusted(1)) == (2**41, 4, 2)
    assert (lib.located(1, 2), lib.checked(1, 0)) == (3, 1)
    assert refused(lib, "shifted", "takes arguments")


def test_the_compiler_chooses_each_convention(lib):
    assert (lib.mixed(1, 2, 3), lib.subtract(7, 3), lib.call_foreign(lib.subtract)) == (123, 4, 5)
    assert refused(lib, "narrow", "rejects")
    if os.uname().machine == "x86_64":
        with pytest.raises(extdeps.ArgumentError, match="must be a C function"):
            lib.call_foreign(lambda a, b: a - b)
        assert refused(lib, "call_foreign_inline", "rejects")


def test_bit_fields_of_mixed_types(lib):
    switches = lib.switches(level=5)
    assert switches.on is False
    switches.on = True
    assert (switches.on, switches.level, lib.read_switches(switches)) == (True, 5, 0b1011)


def test_a_structured_dtype_must_have_the_structs_fields(lib):
    for fields in ([("count", "i4"), ("weight", "f4")], "i4,f4"):
        assert lib.weight_of(np.array([(1, 2), (3, 4)], fields)) == 4
    assert lib.y_of(np.array([([1, 2],)], [("both", "f4", 2)])) == 2
    for function, fields in (
        (lib.weight_of, [("weight", "f4"), ("count", "i4")]),
        (lib.weight_of, "i4,>f4"),
        (lib.weight_of, "i4,i2,i2"),
        (lib.weight_of, [("whole", "f8")]),
        (lib.y_of, [("y", "f4"), ("x", "f4")]),
        (lib.y_of, [("both", ">f4", 2)]),
    ):
        with pytest.raises(extdeps.ArgumentError, match=r"fields are not those|byte-swapped"):
            function(np.zeros(2, fields))


@pytest.mark.parametrize("name", ["reversed", "reversed_array", "reversed_bits"])
def test_the_other_byte_order_is_refused(recipe, name):
    assert refused(extdeps.bind(recipe), name, "other byte order")


def test_a_member_of_an_odd_type_costs_no_other(lib):
    assorted = lib.assorted(usual=3, precise=2**63 + 1)
    assert (assorted.usual, lib.assorted.usual.offset, int(assorted.precise)) == (3, 18, 2**63 + 1)
    for name in ("wide", "tiny"):
        with pytest.raises(AttributeError, match=f"assorted.{name} cannot be bound"):
            getattr(assorted, name)


def test_a_typedefs_own_alignment_counts(lib):
    assert refused(lib, "spaced_item", "beyond 16 bytes")


def test_flexible_arrays(lib):
    numbers, text = lib.new_flexible().contents, lib.new_flexible_text().contents
    assert (numbers.values[: numbers.count], text.text[: text.count]) == ([1.5, 2.5], b"a\0b")


def test_constants_have_all_their_bytes(lib):
    assert (lib.MAGIC, lib.ENDS_IN_NUL, lib.CAST_TEXT) == ("\0asm", "ab\0", "text")
    assert (lib.RIFF, lib.WAVE, lib.PADDED, lib.POINTED_AT) == ("RIFF", "WAVE", "abc", "there")
    assert (lib.WIDE, lib.WIDE_16, lib.TABLE[:]) == ("wide\U0001f600", "wide", [1, 2, 3])
    assert (lib.HUGE_NUMBER, lib.HUGE_NEGATIVE) == (2**100, -(2**100))
    assert (np.log10(lib.VAST).round(), lib.THIRD) == (4000, np.longdouble(1) / 3)
    assert (type(lib.HALF), lib.FAILED.value, lib.AFTER_THOSE) == (float, 2**64 - 1, 7)
    assert (lib.PLACE, lib.MEMBER_SIZE) == (4, 2)
    for name in ("LIST", "SAME_LIST", "OPEN_CALL", "ALSO_OPEN", "TOO_MANY"):
        assert refused(lib, name, "not a value")
    for name in ("OPERATOR", "TWO_NUMBERS", "BRACKETS", "NO_QUOTIENT"):
        assert refused(lib, name, "not a constant")


def test_looking_runs_nothing_and_asking_runs_it_each_time(lib):
    before = lib.resets.value
    assert "MAGIC" in pydoc.plain(pydoc.render_doc(lib))
    assert refused(lib, "RESET_QUIETLY", "not a number")
    assert (lib.resets.value, lib.RESET, lib.RESET) == (before, before + 1, before + 2)


def test_assigning_to_a_variable_reaches_c(lib):
    lib.verbosity = 5
    assert (lib.get_verbosity(), lib.verbosity.value) == (5, 5)
    lib.verbosity.value += 1
    assert (lib.get_verbosity(), lib.precise.value) == (6, np.longdouble(1) / 3)


def test_variadic_arguments_are_promoted(lib):
    given = np.True_, ctypes.c_short(-3), ctypes.c_ubyte(200), ctypes.c_bool(1), ctypes.c_char(b"a")
    assert lib.sum_of_ints(6, *given, np.int8(-4)) == 1 - 3 + 200 + 1 + 97 - 4


def test_numbers_cross_exactly(lib):
    third = np.longdouble(1) / 3
    assert (lib.same_long_double(third), lib.same_float(-math.inf)) == (third, -math.inf)
    assert lib.same_complex(complex(1, math.inf)) == complex(1, math.inf)
    assert (lib.negate(np.True_), lib.doubler()(4)) == (False, 8)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("lib.verbosity = 2**31", "verbosity is 2147483648, which does not fit"),
        ("lib.verbosty = 1", "(?s)verbosty is not a variable.*'verbosity'"),
        ("lib.limit = 1", "limit is const"),
        ("lib.limit.value = 1", "limit is const"),
        ("lib.verbosity.value = 2**31", "does not fit"),
        ("lib.fill_out(lambda out: out.__setitem__(0, 2**15))", "is 32768"),
        ("lib.MAGIC = 1", "MAGIC is not a variable"),
        ("lib.same_float(1e300)", r"x is 1e\+300, which does not fit in a float"),
        ("lib.same_float(10**5000)", "x is a number of 16610 bits"),
        ("lib.same_float(np.complex64(1j))", "x must be a number"),
        ("lib.sum_of_ints(1, 1j)", "must be a number"),
        ("lib.sum_of_ints(1, abs)", "is a Python callable"),
        ("lib.sum_of_ints(1, lib.switches())", "cannot pass by value"),
        ("lib.result_of(lambda: 2**32 + 7)", "result is 4294967303"),
        ("lib.result_of(lambda: 1.5)", "result must be an integer"),
        ("lib.float_result_of(lambda: 1e300)", "does not fit in a float"),
        ("lib.length_of_both(lambda n: 1.5)", "result must be an array"),
        ("lib.doubler()(2**32)", "does not fit"),
        ("lib.unary()(1)", "null function pointer"),
        ("lib.item().wieght = 1", "(?s)item has no member wieght.*'weight'"),
        ("lib.item(wieght=1)", "item has no member wieght"),
        ("lib.item(1, 2, 3)", "more values than it has members"),
        ("lib.item(2**31)", "item.count is 2147483648"),
        ("lib.item(1, 1e300)", "item.weight is 1e"),
        ("lib.switches(level=8)", "switches.level is 8, which does not fit in 3 bits"),
        ("lib.assorted().several[1] = 2**15", "is 32768"),
        ("lib.assorted(several=(1, 2, 3))", "has room for 2 items"),
        ("lib.person(tag=b'12345')", "has room for 4 items"),
        ("lib.hooks(b'code')", "hooks.function must be a callable"),
    ],
)
def test_what_c_cannot_hold_is_refused(lib, statement, words):
    with pytest.raises(extdeps.ArgumentError, match=words):
        exec(statement)


def test_inline_functions(lib):
    assert (lib.exported_inline(1), lib.only_inline(2)) == (2, 5)
    assert refused(lib, "outer_inline", "no shared library of it has the symbol absent")


def test_errno_and_a_function_without_a_prototype(recipe, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-std=gnu17")
    lib = extdeps.bind(recipe, defines=["BEFORE_C23"])
    assert lib.fail_with(errno.EDOM) == -1
    assert not os.path.exists(HERE / "sets another errno")
    assert (ctypes.get_errno(), lib.unprototyped(1, 2.0)) == (errno.EDOM, 3)


def test_the_keywords_of_c23_are_read():
    """gcc 15 has them by default, and leaves them in its preprocessor's output."""
    text = """# 1 "new.h" 1
        enum small : unsigned char { A }; struct s { alignas(8) bool b; };
        [[nodiscard]] bool negate(bool x [[maybe_unused]]);"""
    names = Declarations(Preprocessed(text, ()).declarations).names
    boolean = ["plain", "c_bool"]
    assert names["negate"]["type"] == ["function", boolean, [["x", boolean]], False]
    assert [names[name]["kind"] for name in ("A", "s")] == ["number", "type"]


def test_an_inline_function_that_cannot_be_compiled_costs_no_function(c_library):
    header = 'int fine(void); static inline void broken(void) { __asm__("no instruction"); }'
    lib = extdeps.bind(c_library("odd", header, ["int fine(void) { return 1; }"]))
    assert (lib.fine(), refused(lib, "broken", "rejects")) == (1, True)


def test_macros_that_are_not_values_do_not_reach_the_compiler(c_library, monkeypatch):
    """It would look among all names for one like each unknown word."""
    bodies = "unknown@", "struct s@*", "unsigned long", "(member@ + 1)"
    header = "".join(
        f"struct s@ {{ int member@; }};\n#define M@ {bodies[n % 4]}\n".replace("@", str(n))
        for n in range(2000)
    )
    recipe, run_tool, rejections = c_library("many", header, [""]), builder.run_tool, []

    def noting(*arguments):
        try:
            return run_tool(*arguments)
        except compiler.RejectedError as error:
            rejections.append(error)
            raise

    monkeypatch.setattr(builder, "run_tool", noting)
    assert (refused(extdeps.bind(recipe), "M1999", "not a value"), rejections) == (True, [])


def test_nesting_has_a_stated_limit(c_library):
    header = "struct s0 { int x; };\n"
    header += "".join(f"struct s{n + 1} {{ struct s{n} inner; }};\n" for n in range(600))
    header += "struct deep {" + "struct {" * 600 + "int x;" + "} inner;" * 600 + "};"
    lib = extdeps.bind(c_library("nested", header, [""]))
    assert functools.reduce(getattr, ["inner"] * 100 + ["x"], lib.s100()) == 0
    with pytest.raises(AttributeError, match=r"s600\.inner cannot .* more than 128 levels deep"):
        _ = lib.s600().inner
    assert refused(lib, "deep", "nested")


def test_a_first_bind_does_not_need_the_logs(recipe, monkeypatch):
    """gc may take them at any moment."""
    keep_log, taken = compiler._keep_log, []

    def keep_and_lose(command, folder, output, kept, is_scratch):
        hint = keep_log(command, folder, output, kept, is_scratch)
        taken.append(shutil.rmtree(kept))
        return hint

    monkeypatch.setattr(compiler, "_keep_log", keep_and_lose)
    assert (extdeps.bind(recipe, defines="ANEW").AFTER_THOSE, len(taken) > 0) == (7, True)

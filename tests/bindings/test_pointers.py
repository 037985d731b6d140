"""A pointer is a value that keeps its target alive, and what is const is not written."""

import ctypes
import gc
import weakref
from ctypes import byref
from pathlib import Path

import numpy as np
import pytest

import extdeps

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def lib(c_library):
    header, source = ((HERE / f"pointers.{end}").read_text() for end in "hc")
    return extdeps.bind(c_library("pointers", header, [source]))


class Arrays:
    """Makes arrays, and tells which are still alive."""

    def __init__(self):
        self._made = weakref.WeakValueDictionary()

    def __call__(self, first):
        self._made[first] = array = np.arange(first, first + 2, dtype="i4")
        return array

    def alive(self):
        gc.collect()
        gc.collect()
        return sorted(self._made)


@pytest.fixture
def arrays():
    return Arrays()


def test_a_pointer_that_was_read_stays_as_it_was_and_keeps_its_target(lib, arrays):
    held = lib.holder(arrays(10))
    start = held.numbers
    lib.advance(held)
    advanced, held.numbers = held.numbers, None
    assert (start[0], advanced[0], bool(held.numbers)) == (10, 11, False)
    del start, held
    assert arrays.alive() == [10]
    del advanced
    assert arrays.alive() == []


@pytest.mark.parametrize("member", ["numbers", "anything"])
def test_members_can_be_swapped(lib, arrays, member):
    one, other = lib.holder(**{member: arrays(10)}), lib.holder(**{member: arrays(20)})
    for _ in range(3):
        taken = [getattr(other, member), getattr(one, member)]
        setattr(one, member, taken.pop(0))
        setattr(other, member, taken.pop(0))
    assert arrays.alive() == [10, 20]
    assert [ctypes.string_at(getattr(held, member), 1)[0] for held in (one, other)] == [20, 10]


def test_items_can_be_swapped(lib, arrays):
    rows = (lib.row * 2)(arrays(10), arrays(20))
    rows[0], rows[1] = rows[1], rows[0]
    links = (lib.link_pointer * 2)(lib.link(value=1), lib.link(value=2))
    links[:] = links[1], links[0]
    assert (arrays.alive(), [row[0] for row in rows]) == ([10, 20], [20, 10])
    assert [link.contents.value for link in links] == [2, 1]


def test_a_hook_can_call_the_one_before_it(lib):
    held = lib.holder(hook=lambda x: x + 1)
    before = held.hook
    held.hook = lambda x: before(x) * 10
    assert lib.call_hook(held, 2) == 30


def test_a_variable_can_be_saved_and_restored(lib, arrays):
    lib.first, lib.title, lib.context, lib.hook = lib.link(value=1), "one" * 20, arrays(10), abs
    saved = lib.first, lib.title, lib.context, lib.hook
    lib.first = lib.title = lib.context = lib.hook = None
    assert (bool(lib.first), lib.title.value, arrays.alive()) == (False, None, [10])
    lib.first, lib.title, lib.context, lib.hook = saved
    del saved
    assert (lib.first[0].value, lib.title.value, lib.hook(-3)) == (1, b"one" * 20, 3)
    lib.title.value, lib.level = b"two", 0
    assert (lib.title == b"two", lib.level == 0, lib.level != 0) == (True, True, False)
    assert arrays.alive() == [10]


@pytest.mark.parametrize("address_of", [byref, ctypes.pointer, lambda pointer: pointer])
def test_the_address_of_a_member_an_item_or_a_variable_is_its_place(lib, address_of):
    node, links, lib.first = lib.link(), (lib.link_pointer * 2)(), None
    for pointer in (node.next, links[1], lib.first):
        lib.make_link(address_of(pointer))
        assert pointer[0].value == 42
    assert [pointer[0].value for pointer in (node.next, links[1], lib.first)] == [42] * 3


def test_a_pointer_whose_place_has_changed_has_its_own_address(lib):
    node = lib.link()
    saved, node.next = node.next, lib.link(value=1)
    lib.make_link(byref(saved))
    lib.make_link_variadic(1, byref(node.next[0].next))
    assert (saved[0].value, node.next[0].value, node.next[0].next[0].value) == (42, 1, 42)


def test_each_copy_of_a_struct_keeps_its_own_targets(lib, arrays):
    source, several, nested, single = lib.holder(), (lib.holder * 3)(), lib.outer(), lib.holder()
    source.numbers = arrays(10)
    several[0] = source
    several[1] = several[0]
    several[0].numbers = None
    source.numbers = arrays(20)
    nested.inner = source
    source.numbers = arrays(30)
    nested.several = [lib.holder(), source]
    whole, nested = (lib.outer * 1)(nested), None
    source.numbers = arrays(40)
    ctypes.pointer(single)[0] = source
    source.numbers = arrays(50)
    lib.the_holder()[0] = source
    source.numbers = None
    copies = several[1], whole[0].inner, whole[0].several[1], single, lib.the_holder()[0]
    assert arrays.alive() == [copy.numbers[0] for copy in copies] == [10, 20, 30, 40, 50]
    several[1] = lib.the_holder()[0] = source
    assert arrays.alive() == [20, 30, 40]


def test_ctypes_own_types_keep_what_they_take_from_ours(lib, arrays):
    class Own(ctypes.Structure):
        _fields_ = (("whole", lib.holder), ("numbers", ctypes.POINTER(ctypes.c_int)))

    own = Own(lib.holder(arrays(10)), lib.holder(arrays(20)).numbers)
    assert (arrays.alive(), own.whole.numbers[0], own.numbers[0]) == ([10, 20], 10, 20)


def test_walking_a_list_holds_only_the_current_node(lib):
    ring = lib.link()
    ring.next = ring
    pointer = ring.next
    watch = weakref.ref(pointer)
    for _ in range(3):
        pointer = pointer.contents.next
    assert watch() is None


def test_what_is_const_can_be_read_copied_and_cast(lib):
    assert (lib.read_settings(lib.defaults), lib.read_settings(lib.the_defaults())) == (1, 1)
    assert (lib.the_table().contents.value, lib.unsized[1], lib.defaults.tag) == (1, 5, b"abc")
    assert lib.address_of(lib.the_table()) == ctypes.addressof(lib.table)
    assert isinstance(lib.the_defaults(), ctypes.POINTER(lib.settings))
    lib.defaults.elsewhere[0] = 7
    copies = (lib.settings * 1)(lib.defaults)
    lib.write_settings(copies[0])
    assert (lib.level.value, copies[0].x) == (7, 9)


@pytest.mark.parametrize(
    "statement",
    [
        "lib.defaults.x = 5",
        "lib.defaults.bits = 5",
        "lib.defaults.pair[0] = 5",
        "lib.defaults.tag.pointer[0] = 5",
        "lib.table[0] = 5",
        "lib.unsized[0] = 5",
        "lib.motto[0] = b'x'",
        "lib.motto.value = b'x'",
        "lib.unit.real = 5",
        "lib.the_defaults().contents.x = 5",
        "lib.the_defaults()[0].pair[:] = 5, 6",
        "lib.the_defaults()[0] = lib.settings()",
        "lib.the_table()[0] = 5",
        "lib.the_table().contents.value = 5",
        "lib.write_settings(lib.defaults)",
        "lib.write_settings(byref(lib.defaults))",
        "lib.write_settings(ctypes.pointer(lib.defaults))",
        "lib.write_settings(lib.the_defaults())",
        "lib.write_ints(lib.defaults.pair)",
        "lib.write_chars(lib.defaults.tag)",
        "lib.write_chars(lib.motto)",
        "lib.write_chars(lib.title)",
        "lib.address_of(lib.table)",
        "lib.address_of(lib.unsized)",
        "lib.address_of(lib.defaults.tag)",
        "lib.holder(lib.table)",
        "lib.address_of(byref(lib.defaults.elsewhere))",
    ],
)
def test_what_is_const_is_not_written(lib, statement):
    for writable in (lib.settings(), byref(lib.settings()), ctypes.pointer(lib.settings())):
        lib.write_settings(writable)
    lib.address_of(type(lib.table)())
    lib.address_of(lib.the_table())
    with pytest.raises(extdeps.ArgumentError, match="const"):
        exec(statement)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("lib.the_holder().name = b'x'", r"Assign to p\.contents\.name"),
        ("ctypes.pointer(lib.link()).value = 5", r"Assign to p\.contents\.value"),
        ("lib.holder().numbers.value = 5", r"Assign to p\[0\]"),
        ("lib.link().next.contents = lib.link()", "is a copy of a member"),
        ("lib.make_text(ctypes.c_void_p())", "made is a null c_void_p"),
        ("lib.make_link(ctypes.c_void_p())", "made is a null c_void_p"),
        ("lib.make_link_variadic(1, np.array(5))", "an array without axes"),
        ("lib.write_chars(ctypes.c_char_p(b'abc'))", "given is read-only"),
        (
            "lib.last_of(np.zeros((2, 3), 'i4')); lib.last_of(np.zeros((3, 2), 'i4'))",
            "shape \\(3, 2\\)",
        ),
        ("lib.is_null(1, None)", "node must be an array"),
        ("lib.second_letter('a\\0')", "text holds a NUL"),
        ("saved = lib.level; lib.level = 1; lib.level = saved", "level is given itself"),
    ],
)
def test_what_would_be_lost_or_misread_is_refused(lib, statement, words):
    with pytest.raises(extdeps.ArgumentError, match=words):
        exec(statement)


def test_the_declarators_of_a_type_without_a_tag_share_it(lib):
    assert lib.sum_of_three(lib.image(100), lib.either(10), lib.mode(lib.ON)) == 111
    span = lib.span((5,))
    span.to = getattr(span, "from")
    assert (span.to.x, lib.either_pointer._type_.__name__) == (5, "either")


def test_what_can_be_read_in_only_one_way_is_taken(lib):
    text, numbers = ctypes.c_char_p(b"mine"), np.arange(6, dtype="i4")
    lib.make_text(ctypes.c_void_p(ctypes.addressof(text)))
    lib.write_chars(text)
    assert (text.value, lib.last_of(numbers), lib.last_of(numbers.reshape(2, 3))) == (b"Zade", 5, 5)


def test_zero_strings_and_paths_are_taken_as_c_takes_them(lib):
    assert (lib.is_null(0, 0), lib.second_byte("é"), lib.second_byte(Path("a/b"))) == (1, 0xA9, 47)
    for text in ("a€", Path("a€"), ctypes.create_unicode_buffer("a€")):
        assert lib.second_letter(text) == ord("€")
    data = bytes([1, 2])
    held = lib.holder(bytes=data, name=Path("a/b"))
    held.bytes[0] = 7
    assert (held.bytes[:2], list(data), held.name) == ([7, 2], [1, 2], b"a/b")


def test_a_member_with_a_name_that_ctypes_needs_gains_an_underscore(lib, arrays):
    clashing = lib.clashing(1, 2, arrays(10))
    assert (clashing._fields__, clashing._objects_, arrays.alive()) == (1, 2, [10])
    assert "clashing" in dir(lib)


def test_a_last_member_of_one_char_is_the_string_that_starts_there(lib):
    assert (lib.new_counted().contents.text, lib.counted(1, b"h").text) == (b"hello", b"h")


@pytest.mark.parametrize("name", ["jump", "jump_too"])
def test_only_c_may_leave_a_callback_by_longjmp(lib, name):
    with pytest.raises(extdeps.ArgumentError, match=f"{name} never returns"):
        lib.protect(lambda: getattr(lib, name)())
    assert lib.protect(getattr(lib, name)) == 1


def test_a_pointer_from_a_cast_can_be_passed_again_and_again(lib):
    texts, text = (ctypes.c_char_p * 2)(b"a", b"b"), ctypes.c_char_p(b"ab")
    for _ in range(2):
        lib.make_text(ctypes.cast(texts, ctypes.POINTER(ctypes.c_char_p)))
        assert lib.second_byte(ctypes.cast(text, ctypes.POINTER(ctypes.c_ubyte))) == ord("b")
        assert lib.address_of(ctypes.cast(byref(lib.defaults), ctypes.POINTER(lib.settings)))
    assert texts[0].endswith(b"ade")

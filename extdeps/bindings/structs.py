"""Structs, unions and arrays whose members lie where the compiler says, and check what they get."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from weakref import WeakValueDictionary

from extdeps.bindings import conversions, memory, numbers, strings
from extdeps.bindings.conversions import Slot
from extdeps.bindings.probe import CType, UnbindableError
from extdeps.errors import ArgumentError, ArgumentTypeError, ArgumentValueError, suggest
from extdeps.forks import cached_property

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar


_ALIGNED_TO: dict[int, Any] = {
    2: ctypes.c_int16,
    4: ctypes.c_int32,
    8: ctypes.c_int64,
    16: ctypes.c_longdouble,
}
_containers: WeakValueDictionary[Any, Any] = WeakValueDictionary()


class AssignmentError(ArgumentError, AttributeError):
    """A name that is assigned to is neither a member nor a variable."""


class StructMember:
    """A member that is no bit field, an item or a variable.

    It stands in a struct's class only if ctypes would read it wrongly.
    """

    def __init__(self, label: str, slot: Slot, offset: int = 0, is_item: bool = False) -> None:
        self.label, self.slot, self.offset = label, slot, offset
        self._read = conversions.reader(slot, is_result=is_item)[1]
        self.is_pointer, is_array = slot.kind[0] == "pointer", slot.kind[0] == "array"
        self._is_text = is_array and slot.ctype._type_ is ctypes.c_char
        self._is_flexible = is_array and not slot.ctype._length_
        self.is_loaded = self.is_pointer or bool(self._read)
        self.is_ordinary = not (self.is_loaded or self._is_text or self._is_flexible)

    @cached_property
    def size(self) -> int:
        return ctypes.sizeof(self.slot.ctype)

    @cached_property
    def _convert(self) -> numbers.Converter:
        """It is made late, since it looks at structs that may be laid out after this one."""
        return conversions.stored_converter(self.slot, self.label)

    def __get__(self, record: Any, owner: type | None = None) -> Any:
        if record is None:
            return self
        address = ctypes.addressof(record) + self.offset
        if self.is_loaded:
            return self.load(record, address)
        array, is_const = self.slot.ctype.from_buffer(record, self.offset), memory.is_const(record)
        value: strings.Addressed
        if not self._is_text:
            return ctypes.cast(array, pointer_to(array._type_, self.slot.kind[1], is_const))
        if self._is_flexible:
            value = strings.CharPointer(address, is_const, is_buffer=True)
        else:
            if self.size == 1 and self._may_run_on(record):
                array = (ctypes.c_char * (len(strings.read(address) or b"") + 1)).from_address(
                    address
                )
                vars(array)["_owner_"] = record
            value = strings.ArrayString(array.value)
        value.address, value.is_const, value._owner_ = address, is_const, array
        return value

    def _may_run_on(self, record: Any) -> bool:
        """Before C99, a last member `char s[1]` stood for a string allocated with the struct."""
        is_last = next(reversed(record._members_.values())) is self
        return is_last and isinstance(record._b_base_, ctypes._Pointer)

    def __set__(self, record: Any, value: Any) -> None:
        self.store(record, ctypes.addressof(record) + self.offset, value)

    def load(self, holder: Any, place: int) -> Any:
        if not self.is_pointer:
            return numbers.exact_real(numbers.LongDouble.from_address(place))
        if not (self._read or self.slot.ctype is ctypes.c_void_p):
            return memory.read_pointer(self.slot.ctype, holder, place)
        if not (address := memory.load(memory.kept_by(holder), place)):
            return None
        if not self._read:
            return address if address._owner_ else int(address)
        value = self._read(int(address))
        # The text is taken now, since a program may use it after it has freed the struct.
        getattr(value, "value", None)
        value._owner_ = address._owner_
        return value

    def store(self, holder: Any, place: int, value: Any) -> None:
        memory.require_writable(holder, self.label)
        value = self._convert(value)
        if self.is_pointer:
            memory.store(memory.kept_by(holder), place, value)
        elif type(value) in (int, float):
            self.slot.ctype.from_address(place).value = value
        else:
            memory.copy(holder, place, value, self.slot.ctype)


class BitField:
    def __init__(self, label: str, is_bool: bool, first: int, width: int, is_signed: bool) -> None:
        self._label, self._type = label, bool if is_bool else int
        self.offset, self._shift = divmod(first, 8)
        self._width, self._bytes = width, (self._shift + width + 7) // 8
        self._lowest = -(1 << width - 1) if is_signed else 0
        self._mask = (1 << width) - 1

    def __get__(self, record: Any, owner: type | None = None) -> Any:
        if record is None:
            return self
        bits = self._load(record) >> self._shift
        return self._type(((bits - self._lowest) & self._mask) + self._lowest)

    def __set__(self, record: Any, value: Any) -> None:
        memory.require_writable(record, self._label)
        limits = self._lowest, self._lowest + self._mask
        number = numbers.to_integer(value, limits, self._label, f"{self._width} bits")
        bits = self._load(record) & ~(self._mask << self._shift)
        data = (bits | (number & self._mask) << self._shift).to_bytes(self._bytes, "little")
        ctypes.memmove(ctypes.addressof(record) + self.offset, data, self._bytes)

    def _load(self, record: Any) -> int:
        data = ctypes.string_at(ctypes.addressof(record) + self.offset, self._bytes)
        return int.from_bytes(data, "little")


class RefusedMember:
    """One whose type Python cannot have. The rest of its struct can still be used."""

    def __init__(self, label: str, why: UnbindableError) -> None:
        self._message = f"{label} cannot be bound: {why}"

    def __get__(self, record: Any, owner: type | None = None) -> Any:
        if record is None:
            return self
        raise AttributeError(self._message)

    def __set__(self, record: Any, value: Any) -> None:
        raise AssignmentError(self._message, "Set it from C++, through extdeps.code.")


AnyMember = StructMember | BitField | RefusedMember


class Record:
    """The base of a header's structs and unions."""

    _members_: ClassVar[dict[str, AnyMember]]
    _positional_: ClassVar[list[str]]
    _is_natural_: ClassVar[bool]
    """Whether its `_fields_` alone describe it, so that libffi passes it as the compiler does."""

    def __init__(self, /, *values: Any, **named: Any) -> None:
        kind = type(self)
        if not hasattr(kind, "_fields_"):
            raise ArgumentTypeError(
                f"{kind.__name__} cannot be made, since its members are not known",
                "Get a pointer to one from the library.",
            )
        if not (values or named):
            return
        given = dict(zip(kind._positional_, values, strict=False))
        if len(given) < len(values) or not given.keys().isdisjoint(named):
            raise ArgumentTypeError(
                f"{kind.__name__} is given more values than it has members, or one twice",
                f"Its members are: {', '.join(kind._members_)}.",
            )
        for name, value in (given | named).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if member := self._members_.get(name):
            member.__set__(self, value)
        elif name.startswith("_") or "_members_" not in vars(type(self)):  # or a user's subclass
            super().__setattr__(name, value)
        else:
            kind = type(self).__name__
            raise AssignmentError(f"{kind} has no member {name}", suggest(name, self._members_))


def derive(name: str, bases: tuple[type, ...], kind: CType, **attributes: Any) -> Any:
    """A type of a binding. `T * n` gives an array that checks its items."""
    metaclass: Any = type(bases[-1])
    if not hasattr(bases[-1], "_kind_"):
        metaclass = _multiplying(metaclass)
    return metaclass(name, bases, {"_kind_": kind, **attributes})


@cache
def _multiplying(metaclass: Any) -> type:
    def multiply(item: Any, length: int) -> Any:
        return array_of(metaclass.__mul__(item, length), item._kind_)

    return type(metaclass.__name__, (metaclass,), {"__mul__": multiply, "__rmul__": multiply})


def new_record(name: str, kind: CType, is_union: bool) -> Any:
    base = ctypes.Union if is_union else ctypes.Structure
    made = derive(name, (Record, base), kind, _members_={}, _positional_=[])
    # ctypes.POINTER and ctypes.pointer are to give our type too.
    if sys.version_info >= (3, 14):
        made.__pointer_type__ = pointer_to(made, kind, False)
    else:
        vars(ctypes)["_pointer_type_cache"][made] = pointer_to(made, kind, False)
    return made


def lay_out(made: Any, members: dict[str, AnyMember], size: int, alignment: int) -> None:
    """Gives a Record its members. Those that ctypes cannot place stay out of its `_fields_`."""
    if alignment > max(_ALIGNED_TO) or size % alignment:
        raise UnbindableError(f"ctypes cannot align it to {alignment} bytes")
    is_union = issubclass(made, ctypes.Union)
    fields: list[tuple[str, Any]] = []
    placed, end, strictest, natural = set(), 0, 1, 1
    for name, member in members.items():
        if not isinstance(member, StructMember):
            continue
        step = min(ctypes.alignment(member.slot.ctype) or 1, alignment)
        if member.offset % step or (member.offset > 0 if is_union else member.offset < end):
            continue
        if member.offset - end >= step:
            fields.append((f"_padding{len(fields)}", ctypes.c_ubyte * (member.offset - end)))
        fields.append((name, member.slot.ctype))
        placed.add(name)
        end, strictest = max(end, member.offset + member.size), max(strictest, step)
        natural = max(natural, ctypes.alignment(member.slot.ctype))
    if size - end >= alignment:
        fields.append(("_padding", ctypes.c_ubyte * (size if is_union else size - end)))
    if strictest < alignment:
        fields.append(("_alignment", _ALIGNED_TO[alignment] * 0))
    if natural > alignment:
        made._pack_, made._layout_ = alignment, "ms"
    made._fields_ = fields
    made._is_natural_ = (
        not is_union
        and natural == alignment
        and len(fields) == len(placed) == len(members)
        and all(map(_is_passed_naturally, (ctype for _, ctype in fields)))
    )
    for name, member in members.items():
        if not (isinstance(member, StructMember) and member.is_ordinary):
            setattr(made, name, member)
        elif name not in placed:
            setattr(made, name, _field_at(member))
        if name in placed or not isinstance(member, StructMember):
            made._positional_.append(name)
    made._members_.update(members)


def _is_passed_naturally(ctype: Any) -> bool:
    if issubclass(ctype, ctypes.Structure | ctypes.Union | ctypes.Array):
        return bool(getattr(ctype, "_is_natural_", False))
    return True


def _field_at(member: StructMember) -> Any:
    """A descriptor of ctypes for any offset."""
    fields = [("before", ctypes.c_ubyte * member.offset), ("field", member.slot.ctype)]
    layout = {"_pack_": 1, "_layout_": "ms", "_fields_": fields}
    return vars(type("holder", (ctypes.Structure,), layout))["field"]


class Guarded:
    """For ctypes' own attributes that write, such as `value`."""

    def __setattr__(self, name: str, value: Any) -> None:
        memory.require_writable(self, f"the {name} of a {type(self).__name__}")
        super().__setattr__(name, value)


class CheckedItems:
    """The base of a binding's arrays and pointers."""

    _item_: ClassVar[StructMember]

    def __setitem__(self, index: Any, value: Any) -> None:
        if not isinstance(index, slice):
            self._item_.store(self, self._place(index), value)
            return
        indexes = self._indexes(index)
        if len(indexes) != len(value):
            raise ArgumentValueError(
                f"a slice of {len(indexes)} items is given {len(value)}", "Give as many."
            )
        for at, item in zip(indexes, value, strict=True):
            self[at] = item

    def _indexes(self, index: Any) -> Any:
        if isinstance(self, ctypes.Array):
            return range(len(self))[index]
        if isinstance(index, slice):
            return range(index.start or 0, index.stop, index.step or 1)
        return index

    def _place(self, index: Any) -> int:
        start: Any = self.contents if isinstance(self, ctypes._Pointer) else self
        return int(ctypes.addressof(start) + self._indexes(index) * self._item_.size)


class ReadItems(CheckedItems):
    """For items that ctypes would read wrongly."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[at] for at in self._indexes(index)]
        return self._item_.load(self, self._place(index))


class Pointer:
    _type_: ClassVar[Any]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "contents" and "_origin_" in vars(self):
            raise AssignmentError(
                "this pointer is a copy of a member, an item or a variable",
                "Assign to that itself.",
            )
        is_member = name in getattr(self._type_, "_members_", ())
        if name != "contents" and (is_member or not name.startswith("_")):
            raise AssignmentError(
                f"a pointer to {self._type_.__name__} has no attribute {name}",
                f"Assign to p.contents.{name}." if is_member else "Assign to p[0].",
            )
        super().__setattr__(name, value)


def array_of(plain: Any, item: CType) -> Any:
    """`plain` is ctypes' own array type."""
    if (made := _containers.get(key := (plain, str(item)))) is None:
        bases, kind = (Guarded, plain), ["array", item, None]
        made = _containers[key] = _container(plain.__name__, bases, kind, plain._type_)
    return made


def pointer_to(ctype: Any, target: CType, is_const: bool) -> Any:
    if (made := _containers.get(key := (ctype, str(target), is_const))) is not None:
        return made
    attributes: dict[str, Any] = {"_is_const_": is_const}
    if is_const:
        base = pointer_to(ctype, target, False)
        if issubclass(ctype, ctypes._SimpleCData):
            attributes["contents"] = _const_contents(ctype, base.contents)
    else:
        base = ctypes._Pointer if target[0] == "record" else ctypes.POINTER(ctype)
    bases, kind = (base,) if is_const else (Pointer, base), ["pointer", target, is_const]
    made = _containers[key] = _container(f"LP_{ctype.__name__}", bases, kind, ctype, **attributes)
    return made


def _const_contents(ctype: Any, contents: Any) -> property:
    guarded: Any = type(ctype.__name__, (Guarded, ctype), {"_is_const_": True})

    def get(pointer: Any) -> Any:
        view = guarded.from_address(ctypes.addressof(contents.__get__(pointer)))
        vars(view)["_owner_"] = pointer
        return view

    return property(get, contents.__set__)


def _container(name: str, bases: tuple[type, ...], kind: CType, item: Any, **more: Any) -> Any:
    member = StructMember(f"an item of a {name}", Slot("", kind[1], item), is_item=True)
    if not issubclass(bases[-1], CheckedItems):
        bases = (ReadItems if member.is_loaded else CheckedItems, *bases)
    # Unwrapped, a StructMember would act as a descriptor.
    return derive(name, bases, kind, _item_=staticmethod(member), _type_=item, **more)  # type: ignore[arg-type]

"""Structs, unions and arrays whose members lie where the compiler says, and check what they get."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from extdeps.bindings import conversions, numbers, strings
from extdeps.bindings.conversions import Slot
from extdeps.bindings.probe import UnbindableError
from extdeps.errors import ArgumentError, ArgumentTypeError, ArgumentValueError, suggest
from extdeps.forks import cached_property

_ALIGNED_TO: dict[int, Any] = {
    2: ctypes.c_int16,
    4: ctypes.c_int32,
    8: ctypes.c_int64,
    16: ctypes.c_longdouble,
}


class AssignmentError(ArgumentError, AttributeError):
    """A name that is assigned to is neither a member nor a variable."""


class StructMember:
    """Any member but a bit field. It stands in the class only if ctypes would read it wrongly."""

    field: Any
    """ctypes' own descriptor."""

    def __init__(self, label: str, slot: Slot, offset: int) -> None:
        self.label, self.slot, self.offset = label, slot, offset
        self.size = ctypes.sizeof(slot.ctype)
        self._raw, self._read = conversions.reader(slot)
        is_array = slot.kind[0] == "array"
        self._is_text = is_array and slot.ctype._type_ is ctypes.c_char
        self._is_flexible = is_array and not slot.ctype._length_
        self.is_ordinary = not (self._read or self._is_text or self._is_flexible)

    @cached_property
    def _convert(self) -> numbers.Converter:
        """It is made late, since it looks at structs that may be laid out after this one."""
        return conversions.stored_converter(self.slot, self.label)

    def __get__(self, record: Any, owner: type | None = None) -> Any:
        if record is None:
            return self
        address = ctypes.addressof(record) + self.offset
        if self._read:
            return self.read_at(address, self._read)
        array = self._raw.from_buffer(record, self.offset)
        value: strings.Addressed
        if not self._is_text:
            return ctypes.cast(array, ctypes.POINTER(array._type_))
        if self._is_flexible:
            value = strings.CharPointer(address, is_const=False, is_buffer=True)
        else:
            value = strings.ArrayString(array.value)
        value.address, value.owner = address, array
        return value

    def read_at(self, address: int, read: numbers.Converter) -> Any:
        raw = self._raw.from_address(address)
        if self._raw is numbers.LongDouble:
            return read(raw)
        if (value := read(raw.value)) is not None:
            # The text is taken now, since a program may use it after it has freed the struct.
            getattr(value, "value", None)
            value.owner = conversions.targets.get(value.address)
        return value

    def __set__(self, record: Any, value: Any) -> None:
        value = self._convert(value)
        if type(value) in (int, float):
            self.field.__set__(record, value)
        elif self._is_text:  # ctypes would stop at a NUL
            ctypes.memmove(ctypes.addressof(record) + self.offset, value, self.size)
        else:
            self.field.__set__(record, value)
            conversions.keep_if_in_c_memory(record, self.offset, value)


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


def new_record(name: str, is_union: bool = False) -> Any:
    base = ctypes.Union if is_union else ctypes.Structure
    return type(name, (Record, base), {"_members_": {}, "_positional_": []})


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
    for index, (name, member) in enumerate(members.items(), len(fields)):
        if isinstance(member, StructMember):
            member.field = vars(made)[name] if name in placed else _field_at(member, index)
        setattr(made, name, member.field if getattr(member, "is_ordinary", False) else member)  # type: ignore[union-attr]
        if name in placed or not isinstance(member, StructMember):
            made._positional_.append(name)
    made._members_.update(members)


def _is_passed_naturally(ctype: Any) -> bool:
    if issubclass(ctype, ctypes.Structure | ctypes.Union | ctypes.Array):
        return bool(getattr(ctype, "_is_natural_", False))
    return True


def _field_at(member: StructMember, index: int) -> Any:
    """A descriptor of ctypes for any offset. It keeps what a pointer is given under its index."""
    before = [(f"_{at}", ctypes.c_ubyte * (0 if at else member.offset)) for at in range(index + 1)]
    layout = {"_pack_": 1, "_layout_": "ms", "_fields_": [*before, ("field", member.slot.ctype)]}
    return vars(type("holder", (ctypes.Structure,), layout))["field"]


class CheckedItems:
    """The base of arrays of numbers or pointers, and of pointers to those."""

    _item_: ClassVar[StructMember]

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            indexes = self._indexes(index)
            if len(indexes) != len(value):
                raise ArgumentValueError(
                    f"a slice of {len(indexes)} items is given {len(value)}", "Give as many."
                )
            for at, item in zip(indexes, value, strict=True):
                self[at] = item
            return
        super().__setitem__(index, value := self._item_._convert(value))  # type: ignore[misc]
        if type(value) not in (int, float):
            conversions.keep_if_in_c_memory(self, self._indexes(index) * self._item_.size, value)

    def _indexes(self, index: Any) -> Any:
        if isinstance(self, ctypes.Array):
            return range(len(self))[index]
        if isinstance(index, slice):
            return range(index.start or 0, index.stop, index.step or 1)
        return index


class ReadItems(CheckedItems):
    """For items that ctypes would read wrongly."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[at] for at in self._indexes(index)]
        _, read = conversions.reader(self._item_.slot, is_result=True)
        assert read
        start: Any = self.contents if isinstance(self, ctypes._Pointer) else self
        address = ctypes.addressof(start) + self._indexes(index) * self._item_.size
        return self._item_.read_at(address, read)


def with_checked_items(container: Any, item: Slot) -> Any:
    """A subclass of an array or pointer type."""
    member = StructMember(f"an item of a {container.__name__}", item, 0)
    base = CheckedItems if member.is_ordinary else ReadItems
    # Unwrapped, a StructMember would act as a descriptor.
    attributes = {"_item_": staticmethod(member), "_type_": item.ctype}  # type: ignore[arg-type]
    return type(container.__name__, (base, container), attributes)


def variable_setter(slot: Slot, address: int) -> Callable[[Any], None]:
    """It assigns as to a struct's only member, which checks and keeps what it is given."""
    holder, member = new_record(slot.name), StructMember(slot.name, slot, 0)
    lay_out(holder, {"value": member}, member.size, 1)
    return partial(member.__set__, holder.from_address(address))

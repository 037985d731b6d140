"""From a header's types to ctypes'."""

from __future__ import annotations

import ctypes
from contextlib import suppress

from extdeps.bindings import structs
from extdeps.bindings.callbacks import Callback
from extdeps.bindings.conversions import Slot, reader, with_lengths
from extdeps.bindings.functions import Signature
from extdeps.bindings.probe import CType, Probe, UnbindableError, is_aggregate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


_INTEGERS = {
    (ctypes.sizeof(signed), is_signed): signed if is_signed else unsigned
    for signed, unsigned in (
        (ctypes.c_int8, ctypes.c_uint8),
        (ctypes.c_int16, ctypes.c_uint16),
        (ctypes.c_int32, ctypes.c_uint32),
        (ctypes.c_int64, ctypes.c_uint64),
    )
    for is_signed in (0, 1)
}
# What ctypes and we look up on a struct.
_RESERVED = {
    *("_fields_", "_pack_", "_layout_", "_align_", "_anonymous_", "_swappedbytes_", "_objects"),
    *("_type_", "_length_", "_b_base_", "_b_needsfree_", "_as_parameter_", "_obj", "_members_"),
    *("_positional_", "_is_natural_", "_is_const_", "_kind_", "_owner_"),
}


class Types:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._made: dict[str, Any] = {}
        self._problems: dict[str, str] = {}
        """By each record that has been laid out, or tried: what is wrong with it, if anything."""
        self._pointed_at: list[str] = []

    def ctype(self, kind: CType) -> Any:
        return self._with_targets(self._ctype, kind)

    def signature(self, kind: CType) -> Signature:
        return self._with_targets(self._signature, kind)  # type: ignore[no-any-return]

    def _with_targets(self, make: Callable[[CType], Any], kind: CType) -> Any:
        try:
            return make(kind)
        finally:
            # Only now, since one of them may hold the struct that points at it.
            while self._pointed_at:
                with suppress(UnbindableError):
                    self._complete(self._pointed_at.pop())

    def _ctype(self, kind: CType) -> Any:
        match kind:
            case ["void"]:
                return None
            case ["plain", name, *_]:
                return getattr(ctypes, name)
            case ["enum", size, is_signed]:
                if (key := (self._probe.number(size), self._probe.number(is_signed))) in _INTEGERS:
                    return _INTEGERS[key]
                raise UnbindableError(f"ctypes has no integer of {key[0]} bytes")
            case ["array", item, length]:
                count = 0 if length is None else self._probe.number(length)
                array = self._ctype(item) * count
                return array if hasattr(array, "_kind_") else structs.array_of(array, item)
            case ["record", key]:
                return self._complete(key)
            case ["complex", name]:
                parts = [(part, getattr(ctypes, name)) for part in ("real", "imag")]
                return self._once(
                    f"complex {name}", kind, structs.Guarded, ctypes.Structure, _fields_=parts
                )
            case ["function", *_]:
                return self._callback(kind)
            case ["pointer", target, is_const]:
                return self._pointer(target, is_const)
        raise UnbindableError(kind[1])

    def _once(self, key: str, kind: CType, *bases: type, name: str = "", **attributes: Any) -> Any:
        if key not in self._made:
            self._made[key] = structs.derive(name or key, bases, kind, **attributes)
        return self._made[key]

    def _pointer(self, target: CType, is_const: bool) -> Any:
        if target[0] == "record":
            self._pointed_at.append(target[1])
            return structs.pointer_to(self._record(target[1]), target, is_const)
        try:
            inner = self._ctype(target)
        except UnbindableError:
            return ctypes.c_void_p
        if inner is None or inner is ctypes.c_char:
            return ctypes.c_char_p if inner else ctypes.c_void_p
        if target[0] == "function":
            return inner
        return structs.pointer_to(inner, target, is_const)

    def _signature(self, kind: CType) -> Signature:
        _, result, parameters, is_variadic = kind
        slots = [Slot(name or "", inner, self._ctype(inner)) for name, inner in parameters]
        return Signature(
            Slot("", result, self._ctype(result)), with_lengths(slots, len(slots)), is_variadic
        )

    def _callback(self, kind: CType) -> Any:
        signature = self._signature(kind)
        result, parameters = signature.result, signature.parameters
        by_value = (slot.ctype for slot in parameters if is_aggregate(slot.kind))
        are_natural = all(getattr(ctype, "_is_natural_", False) for ctype in by_value)
        if signature.is_variadic or is_aggregate(result.kind) or not are_natural:
            raise UnbindableError(
                "ctypes cannot pass its arguments or its result as the compiler does"
            )
        attributes = {
            "_restype_": ctypes.c_void_p if result.kind[0] == "pointer" else result.ctype,
            "_argtypes_": tuple(reader(slot)[0] for slot in parameters),
            "_flags_": Callback._flags_,
            "signature": signature,
        }
        key = str([result.kind, [(slot.kind, slot.has_length) for slot in parameters]])
        return self._once(key, ["pointer", kind, False], Callback, name="callback", **attributes)

    def _record(self, key: str) -> Any:
        record = self._probe.records[key]
        if key not in self._made:
            name = record["name"] or key
            self._made[key] = structs.new_record(name, ["record", key], record["is_union"])
        return self._made[key]

    def _complete(self, key: str) -> Any:
        """One that is only declared stays without members."""
        made, record = self._record(key), self._probe.records[key]
        if key not in self._problems and "members" in record:
            self._problems[key] = f"{made.__name__} is needed to lay out itself"
            try:
                size, alignment = map(self._probe.number, (record["size"], record["alignment"]))
                members = self._members(made.__name__, record["members"], size)
                structs.lay_out(made, members, size, alignment)
                self._problems[key] = ""
            except UnbindableError as error:
                self._problems[key] = f"{made.__name__} cannot be laid out: {error}"
        if self._problems.get(key):
            raise UnbindableError(self._problems[key])
        return made

    def _members(self, record: str, declared: list[Any], size: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        slots, offsets = [], []
        for given, kind, is_bit_field, question in declared:
            name = f"{given}_" if given in _RESERVED else given
            label = f"{record}.{name}"
            if is_bit_field:
                place = self._probe.bit_field(question, size)
                members[name] = structs.BitField(label, kind == ["plain", "c_bool"], *place)
                continue
            offset = self._probe.number(question, f"{name} is stored in the other byte order")
            try:
                slots.append(Slot(name, kind, self._ctype(kind)))
                offsets.append(offset)
                members[name] = None
            except UnbindableError as error:
                members[name] = structs.RefusedMember(label, error)
        for slot, offset in zip(with_lengths(slots, 2), offsets, strict=True):
            members[slot.name] = structs.StructMember(f"{record}.{slot.name}", slot, offset)
        return members

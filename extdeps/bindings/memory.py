"""Whose memory a ctypes object shows, whether it is const, and what its pointers keep alive.

ctypes reads a pointer as a view of its place, and lets a copy of a struct share what the original
keeps. Here both are values: each place that holds a pointer has its own reference to an `Owner`.
"""

from __future__ import annotations

import ctypes
from functools import cache
from weakref import WeakValueDictionary

from extdeps.bindings.dtypes import parts_of
from extdeps.errors import ArgumentValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_kept_for_c: dict[Any, Any] = {}
"""The owners for places in memory whose end we cannot see."""
_owners: WeakValueDictionary[int, Owner] = WeakValueDictionary()


class Owner:
    """Keeps the memory at an address alive."""

    def __init__(self, address: int, held: Any) -> None:
        self.address, self.held = address, held
        _owners[address] = self


class Address(int):
    """A pointer's value, which keeps its target alive."""

    _owner_: Owner | None

    def __new__(cls, address: int, owner: Owner | None = None) -> Address:
        made = super().__new__(cls, address)
        made._owner_ = owner or _owners.get(address)
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Origin:
    """Where a pointer was read from. `held` keeps that place alive."""

    def __init__(self, place: int, is_const: bool, kept: dict[Any, Any], held: Any) -> None:
        self.place, self.is_const, self.kept, self.held = place, is_const, kept, held


def root_of(view: Any) -> Any:
    """The object that has a view's memory, or the pointer through which it was reached."""
    while view._b_base_ is not None and not isinstance(view, ctypes._Pointer):
        view = view._b_base_
    return view


def is_const(view: Any) -> bool:
    """Of a pointer: whether its target is."""
    return getattr(root_of(view), "_is_const_", False)


def require_writable(view: Any, name: str) -> None:
    if is_const(view):
        raise ArgumentValueError(f"{name} is const here", "Write to a copy.")


def kept_by(holder: Any) -> dict[Any, Any]:
    """The owner for each place in a struct or an array, or behind a pointer."""
    root = root_of(holder)
    if isinstance(root, ctypes._Pointer) or not root._b_needsfree_:
        return _kept_for_c
    return _objects_of(root)


def _objects_of(root: Any) -> dict[Any, Any]:
    """ctypes' own dict, which it also keeps when `root` is copied into a type that is not ours."""
    if root._objects is None:
        ctypes.pointer(root)  # which makes it
    return root._objects  # type: ignore[no-any-return]


def load(kept: dict[Any, Any], place: int) -> Address:
    address, owner = ctypes.c_void_p.from_address(place).value or 0, kept.get(place)
    if owner and owner.address != address:  # C has put another there, or advanced this one
        owner = (_owners.get(address) or Owner(address, owner.held)) if address else None
    return Address(address, owner)


def store(kept: dict[Any, Any], place: int, address: Address) -> None:
    ctypes.c_void_p.from_address(place).value = address
    if address._owner_:
        kept[place] = address._owner_
    elif not address:  # any other may lie within the old target
        kept.pop(place, None)


def copy(holder: Any, place: int, source: Any, ctype: type) -> None:
    start, offsets = ctypes.addressof(source), _pointer_offsets(ctype)
    addresses = [load(kept_by(source), start + offset) for offset in offsets]
    ctypes.memmove(place, start, ctypes.sizeof(ctype))
    for offset, address in zip(offsets, addresses, strict=True):
        store(kept_by(holder), place + offset, address)


@cache
def _pointer_offsets(ctype: Any) -> list[int]:
    if issubclass(ctype, ctypes._Pointer | ctypes.c_void_p | ctypes.c_char_p):
        return [0]
    if issubclass(ctype, ctypes.Array):
        step, inner = ctypes.sizeof(ctype._type_), _pointer_offsets(ctype._type_)
        return [at * step + offset for offset in inner for at in range(ctype._length_)]
    return [at + offset for _, part, at in parts_of(ctype) for offset in _pointer_offsets(part)]


def read_pointer(ctype: Any, holder: Any, place: int) -> Any:
    root, pointer = root_of(holder), ctype()
    # Holding a pointer itself would chain up all the nodes of a list that is being walked.
    held = root._objects if isinstance(root, ctypes._Pointer) else root
    vars(pointer)["_origin_"] = Origin(place, is_const(root), kept_by(root), held)
    return read_again(pointer)


def read_again(pointer: Any) -> Any:
    address = load(pointer._origin_.kept, pointer._origin_.place)
    ctypes.c_void_p.from_address(ctypes.addressof(pointer)).value = address
    vars(pointer)["_owner_"] = address._owner_
    if address._owner_ and isinstance(pointer, ctypes._Pointer):
        _objects_of(pointer)["owner"] = address._owner_
    return pointer


class PointerAddress(ctypes.c_void_p):
    """The argument for `&s.pointer`. After the call, the value that was read follows its place."""

    pointer: Any

    def __del__(self) -> None:
        read_again(self.pointer)


def place_of(pointer: Any) -> PointerAddress | None:
    """Where it was read from, unless that cannot be written or has had another value since."""
    origin = getattr(pointer, "_origin_", None)
    if not origin or origin.is_const:
        return None
    if ctypes.string_at(origin.place, ctypes.sizeof(pointer)) != bytes(pointer):
        return None
    place = PointerAddress(origin.place)
    place.pointer = pointer
    return place

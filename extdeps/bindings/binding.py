"""What `extdeps.bind` returns. Each name is made when it is first asked for."""

from __future__ import annotations

import _thread
import ctypes
import os
from contextlib import suppress
from functools import partial
from types import ModuleType

from extdeps.bindings import memory
from extdeps.bindings.callbacks import outside_callbacks
from extdeps.bindings.conversions import Slot
from extdeps.bindings.numbers import exact_real, plain_number
from extdeps.bindings.probe import Probe, UnbindableError, is_aggregate
from extdeps.bindings.structs import AssignmentError, StructMember
from extdeps.bindings.types import Types
from extdeps.errors import OpError, suggest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from extdeps.bindings.functions import Status
    from extdeps.loading.library import Library

    StatusType = tuple[str, str, str]
    """The fields of a recipe's `status`: type, success and describe."""

_binding = _thread.RLock()
os.register_at_fork(after_in_child=_binding._at_fork_reinit)  # type: ignore[attr-defined]


class Binding(ModuleType):
    """Being a module, it works with help() and dir()."""

    __binder: _Binder

    def __init__(self, library: Library, probe: Probe, statuses: Sequence[StatusType]) -> None:
        super().__init__(library.name, f"The C interface of {library.name} {library.version}.")
        vars(self)["_Binding__binder"] = _Binder(probe, statuses)
        if "library" not in probe.names:
            vars(self)["library"] = library

    def __getattr__(self, name: str) -> Any:
        binder = self.__binder
        if name == "__all__":  # or help() would pass over its functions
            return dir(self)
        if name not in binder.probe.names:
            near = suggest(name, binder.probe.names) if name[:2] != "__" else ""
            hint = f". {near}" if near.startswith("Did") else ""
            raise AttributeError(f"the headers of {self.__name__} declare no {name}{hint}")
        facts = binder.probe.names[name]
        try:
            if facts["kind"] == "value" and not binder.probe.is_constant(facts):
                return binder.probe.value(facts)
            # A struct that is being laid out cannot be used yet.
            with _binding:
                if facts["kind"] == "variable" and facts["type"][0] == "pointer":
                    return binder.make(name)
                return vars(self).setdefault(name, binder.make(name))
        except UnbindableError as error:
            raise AttributeError(
                f"{name} cannot be bound: {str(error).rstrip('.')}. Use it from C++, through "
                f"extdeps.code(..., needs=['{self.__name__}'])."
            ) from None

    def __setattr__(self, name: str, value: Any) -> None:
        names = self.__binder.probe.names
        kind = names.get(name, {}).get("kind")
        if kind == "variable":
            getattr(self, name)
            self.__binder.variable(name).set(value)
        elif (kind == "function" and callable(value)) or (not kind and name.startswith("_")):
            super().__setattr__(name, value)  # such as a test's mock
        else:
            variables = [known for known, facts in names.items() if facts["kind"] == "variable"]
            raise AssignmentError(
                f"{name} is not a variable of {self.__name__}",
                suggest(name, variables) if variables else "It has none.",
            )

    def __dir__(self) -> list[str]:
        """What can be bound, but for macros that run code: help() evaluates all that is listed."""
        probe, found = self.__binder.probe, []
        for name, facts in probe.names.items():
            with suppress(UnbindableError):
                runs_code = facts["kind"] == "value" and not probe.is_constant(facts)
                if (not runs_code or "is_const" in facts) and hasattr(self, name):
                    found.append(name)
        return found

    def __repr__(self) -> str:
        return f"<binding of {self.__name__}>"


class _Variable:
    """A pointer is read anew each time. Any other variable is one view of C's memory."""

    def __init__(self, name: str, facts: dict[str, Any], address: int, types: Types) -> None:
        kind, is_const = facts["type"], facts["is_const"]
        self._name, self._address = name, address
        self._refusal = "is const" if is_const else ""
        self._is_pointer = kind[0] == "pointer"
        if kind == ["void"] or (kind[0] == "array" and kind[2] is None):
            item = kind[1] if kind[0] == "array" else kind
            self._view = ctypes.cast(address, types.ctype(["pointer", item, is_const]))
            self._refusal = self._refusal or "has no known size"
        else:
            ctype = types.ctype(kind)
            self._member = StructMember(name, Slot(name, kind, ctype))
            if issubclass(ctype, ctypes._SimpleCData):
                ctype = self._scalar_type(ctype, self._is_pointer and kind[2])
            self._ctype = ctype
            self._view = (ctypes.c_void_p if self._is_pointer else ctype).from_address(address)
        if is_const:
            vars(self._view)["_is_const_"] = True

    def get(self) -> Any:
        if self._is_pointer:
            return memory.read_pointer(self._ctype, self._view, self._address)
        return self._view

    def set(self, value: Any) -> None:
        if self._refusal:
            raise AssignmentError(f"{self._name} {self._refusal}", "It cannot be assigned to.")
        if value is self._view:
            raise AssignmentError(
                f"{self._name} is given itself, which has followed every change",
                "To restore it later, save its .value or a copy.",
            )
        self._member.store(self._view, self._address, value)

    def _scalar_type(self, ctype: Any, points_to_const: bool) -> type:
        """ctypes' own `value` checks nothing, and its `==` compares no values."""

        def assign(scalar: Any, value: Any) -> None:
            self.set(value)
            if self._is_pointer:
                memory.read_again(scalar)

        get = exact_real if ctype is ctypes.c_longdouble else ctype.value.__get__
        attributes = {
            "value": property(get, assign),
            "__eq__": lambda scalar, other: scalar.value == plain_number(other),
            "_is_const_": points_to_const,
        }
        return type(ctype.__name__, (ctype,), attributes)


class _Binder:
    def __init__(self, probe: Probe, statuses: Sequence[StatusType]) -> None:
        self.probe, self._types = probe, Types(probe)
        self._statuses = {status[0]: status for status in statuses}
        self._variables: dict[str, _Variable] = {}

    def make(self, name: str, is_checked: bool = True) -> Any:
        facts = self.probe.names[name]
        match facts["kind"]:
            case "number":
                return self.probe.number(facts["number"])
            case "value":
                return self.probe.value(facts)
            case "type" if facts["type"] != ["void"]:
                return self._types.ctype(facts["type"])
            case "variable":
                return self.variable(name).get()
            case "function":
                return self._function(name, facts, is_checked)
        raise UnbindableError(facts.get("why", "it is void"))

    def variable(self, name: str) -> _Variable:
        if name not in self._variables:
            facts = self.probe.names[name]
            self._variables[name] = _Variable(name, facts, self._address(facts), self._types)
        return self._variables[name]

    def _function(self, name: str, facts: dict[str, Any], is_checked: bool) -> Any:
        signature = self._types.signature(facts["type"])
        address, stub = self._address(facts), self.probe.stub(facts["question"])
        if not (stub or address):
            raise UnbindableError(f"the compiler rejects our use of {name}")
        slots = signature.result, *signature.parameters
        if not stub and any(is_aggregate(slot.kind) for slot in slots):
            raise UnbindableError("ctypes cannot pass its structs by value as the compiler does")
        status = self._status(facts["result_names"]) if is_checked else None
        function = signature.function(name, facts["prototype"], stub or address, bool(stub), status)
        if "never_returns" in facts:
            function = outside_callbacks(function)
        if address:
            function.c_function = ctypes.CFUNCTYPE(None)(address)
        return function

    def _address(self, facts: dict[str, Any]) -> int:
        self.probe.require_symbols(facts["uses"])
        return self.probe.address(facts["question"])

    def _status(self, type_names: Sequence[str]) -> Status | None:
        status = next((self._statuses[name] for name in type_names if name in self._statuses), None)
        if status is None:
            return None
        _, success, _ = status
        if not (success.isdecimal() or success in self.probe.names):
            raise UnbindableError(f"its recipe's status.success, {success}, is not declared")
        return int(success if success.isdecimal() else self.make(success)), partial(
            self._failure, status
        )

    def _failure(self, status: StatusType, function: str, value: int) -> OpError:
        _, success, describer = status
        members = next((enum for enum in self.probe.enums if success in enum), [])
        names = [name for name in members if self.make(name) == value]
        text = ""
        with suppress(KeyError, UnbindableError):
            describe: Callable[[int], bytes | None] = self.make(describer, is_checked=False)
            text = (describe(value) or b"").decode(errors="replace")
        parts = dict.fromkeys(filter(None, [*names[:1], text]))
        return OpError(
            f"{function} returned {value}" + "".join(f": {part}" for part in parts),
            "To get such a status as the result, bind with check=False.",
        )

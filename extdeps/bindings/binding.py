"""What `extdeps.bind` returns. Each name is made when it is first asked for."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any

from extdeps.bindings.conversions import Slot
from extdeps.bindings.functions import Status
from extdeps.bindings.probe import Probe, UnbindableError, is_aggregate
from extdeps.bindings.structs import AssignmentError, Record, StructMember, lay_out
from extdeps.bindings.types import Types
from extdeps.errors import OpError, suggest
from extdeps.forks import one_thread
from extdeps.library.model import Library
from extdeps.recipe.schema import StatusType


class Binding(ModuleType):
    """Being a module, it works with help() and dir()."""

    def __init__(self, library: Library, probe: Probe, statuses: Sequence[StatusType]) -> None:
        super().__init__(library.name, f"The C interface of {library.name} {library.version}.")
        self.__binder = _Binder(probe, statuses)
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
        with self.__refusing(name):
            facts = binder.probe.names[name]
            if facts["kind"] == "value" and not binder.probe.is_constant(facts):
                return binder.probe.value(facts)
            # A struct that is being laid out cannot be used yet.
            with one_thread("binding"):
                return vars(self).setdefault(name, binder.make(name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_Binding__binder" or (
            name[:1] == "_" and name not in self.__binder.probe.names
        ):
            return super().__setattr__(name, value)
        names = self.__binder.probe.names
        facts = names.get(name, {})
        if facts.get("kind") == "function" and callable(value):  # as a test's mock does
            return super().__setattr__(name, value)
        if facts.get("kind") != "variable" or facts["is_const"]:
            variables = [known for known, facts in names.items() if facts.get("is_const") is False]
            raise AssignmentError(
                f"{name} is not a variable of {self.__name__} that can be assigned to",
                suggest(name, variables) if variables else "It has none.",
            )
        with self.__refusing(name), one_thread("binding"):
            holder = self.__binder.holder(name)
        holder.value = value

    @contextmanager
    def __refusing(self, name: str) -> Iterator[None]:
        try:
            yield
        except UnbindableError as error:
            raise AttributeError(
                f"{name} cannot be bound: {error}. Use it from C++, through "
                f"extdeps.code(..., needs=['{self.__name__}'])."
            ) from None

    def __dir__(self) -> list[str]:
        """What can be bound, but for macros that run code: help() evaluates all that is listed."""
        probe, found = self.__binder.probe, []
        for name, facts in probe.names.items():
            with suppress(UnbindableError):
                is_macro = facts["kind"] == "value" and not facts.get("is_variable")
                if (not is_macro or probe.is_constant(facts)) and hasattr(self, name):
                    found.append(name)
        return found

    def __repr__(self) -> str:
        return f"<binding of {self.__name__}>"


class _Binder:
    def __init__(self, probe: Probe, statuses: Sequence[StatusType]) -> None:
        self.probe, self._types = probe, Types(probe)
        self._statuses = {status.type: status for status in statuses}
        self._holders: dict[str, Any] = {}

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
                kind, address = facts["type"], self._address(facts)
                if kind[0] == "array" and kind[2] is None:  # it is known only by its start
                    return ctypes.cast(address, self._types.ctype(["pointer", kind[1], False]))
                return self._variable_type(kind).from_address(address)
            case "function":
                return self._function(name, facts, is_checked)
        raise UnbindableError(facts.get("why", "it is void"))

    def holder(self, name: str) -> Any:
        """A variable as the member `value` of a struct, which checks and keeps what it is given."""
        if name not in self._holders:
            facts = self.probe.names[name]
            member = StructMember(
                name, Slot(name, facts["type"], self._variable_type(facts["type"])), 0
            )
            made: Any = type(
                name, (Record, ctypes.Structure), {"_members_": {}, "_positional_": []}
            )
            lay_out(made, {"value": member}, member.size, 1)
            self._holders[name] = made.from_address(self._address(facts))
        return self._holders[name]

    def _variable_type(self, kind: list[Any]) -> Any:
        if kind == ["void"]:
            raise UnbindableError("it is void")
        return self._types.ctype(kind)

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
        if not (status.success.isdecimal() or status.success in self.probe.names):
            raise UnbindableError(f"its recipe's status.success, {status.success}, is not declared")
        success = int(status.success) if status.success.isdecimal() else self.make(status.success)
        return int(success), partial(self._failure, status)

    def _failure(self, status: StatusType, function: str, value: int) -> OpError:
        members = next((enum for enum in self.probe.enums if status.success in enum), [])
        names = [name for name in members if self.make(name) == value]
        text = ""
        with suppress(KeyError, UnbindableError):
            describe: Callable[[int], bytes | None] = self.make(status.describe, is_checked=False)
            text = (describe(value) or b"").decode(errors="replace")
        parts = dict.fromkeys(filter(None, [*names[:1], text]))
        return OpError(
            f"{function} returned {value}" + "".join(f": {part}" for part in parts),
            "To get such a status as the result, bind with check=False.",
        )

"""What `extdeps.bind` returns. Each name is made when it is first asked for."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from extdeps.bindings.conversions import Slot
from extdeps.bindings.functions import Status
from extdeps.bindings.numbers import exact_real
from extdeps.bindings.probe import Probe, UnbindableError, is_aggregate
from extdeps.bindings.structs import AssignmentError, variable_setter
from extdeps.bindings.types import Types
from extdeps.errors import OpError, suggest
from extdeps.forks import one_thread
from extdeps.library.model import Library
from extdeps.recipe.schema import StatusType


class Binding(ModuleType):
    """Being a module, it works with help() and dir()."""

    __binder: "_Binder"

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
            with one_thread("binding"):
                return vars(self).setdefault(name, binder.make(name))
        except UnbindableError as error:
            raise AttributeError(
                f"{name} cannot be bound: {error}. Use it from C++, through "
                f"extdeps.code(..., needs=['{self.__name__}'])."
            ) from None

    def __setattr__(self, name: str, value: Any) -> None:
        names = self.__binder.probe.names
        kind = names.get(name, {}).get("kind")
        if kind == "variable":
            getattr(self, name)
            self.__binder.setters[name](value)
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


class _Binder:
    def __init__(self, probe: Probe, statuses: Sequence[StatusType]) -> None:
        self.probe, self._types = probe, Types(probe)
        self._statuses = {status.type: status for status in statuses}
        self.setters: dict[str, Callable[[Any], None]] = {}
        """Of each variable that has been made."""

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
                return self._variable(name, facts)
            case "function":
                return self._function(name, facts, is_checked)
        raise UnbindableError(facts.get("why", "it is void"))

    def _variable(self, name: str, facts: dict[str, Any]) -> Any:
        kind, address = facts["type"], self._address(facts)
        has_size = not (kind == ["void"] or (kind[0] == "array" and kind[2] is None))

        def assign(value: Any) -> None:
            why = "is const" if facts["is_const"] else "has no known size"
            raise AssignmentError(f"{name} {why}", "It cannot be assigned to.")

        self.setters[name] = assign
        if not has_size:  # it is known only by its start
            item = kind[1] if kind[0] == "array" else kind
            return ctypes.cast(address, self._types.ctype(["pointer", item, False]))
        ctype = self._types.ctype(kind)
        if not facts["is_const"]:
            self.setters[name] = variable_setter(Slot(name, kind, ctype), address)
        if issubclass(ctype, ctypes._SimpleCData):  # whose own `value` checks nothing
            get = exact_real if ctype is ctypes.c_longdouble else ctype.value.__get__
            value = property(get, lambda _, value: self.setters[name](value))
            ctype = type(ctype.__name__, (ctype,), {"value": value})
        return ctype.from_address(address)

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

"""The question that tells how a function is called: at its address, or through a stub."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pycparser import c_ast
from pycparser.c_generator import CGenerator

from extdeps.bindings.probe import CType, is_aggregate

_RESIZING = re.compile(r"[(,:]_*(vector_size|ext_vector_type|mode)_*\(")


class Prototype(NamedTuple):
    name: str
    kind: CType
    node: Any
    """Its FuncDecl."""
    extras: str

    def wordings(self, expansion: str | None) -> list[str]:
        """`expansion` is that of a macro of the same name, with arguments from `argument_names`.

        libffi makes the call only if the compiler agrees that the function has the type that we
        read, convention included, and if it takes no struct: libffi passes some of those wrongly.
        """
        _, result, parameters, is_variadic = self.kind
        names = argument_names(len(parameters))
        returned, types = f"__typeof__({type_text(self.node.type)})", self._parameter_types(names)
        listed = [f"{kind} {name}" for kind, name in zip(types, names, strict=True)]
        if is_variadic:
            listed += ["..."] if listed else [""]
        address = f"EXTDEPS_ADDRESS(extdeps_answer, {self.name})"
        check = f"EXTDEPS_HAS_TYPE({self.name}, {returned}({', '.join(listed or ['void'])}))"
        if is_variadic and (parameters or not is_aggregate(result)):
            return [address + check]
        kinds = [kind for _, kind in parameters]
        call = f"{self.name}({', '.join(names)})" if expansion is None else expansion
        stub = _stub(result, returned, kinds, types, call)
        # A stub converts numbers and conventions, but not the convention of a callback.
        takes_callback = any(text.count("(") > 1 for text in (returned, *types))
        if _RESIZING.search(self.extras) or (self.extras and takes_callback):
            stub += check
        if expansion is not None or any(map(is_aggregate, (result, *kinds))):
            return [address + stub]
        return [address + check, address + stub]

    def _parameter_types(self, names: Sequence[str]) -> list[str]:
        given = self.node.args.params[: len(names)] if names else []
        renamed = {node.name: name for node, name in zip(given, names, strict=True)}
        types = []
        for node in given:
            is_array = isinstance(node.type, c_ast.ArrayDecl)
            text = type_text(node.type.type if is_array else node.type)
            if "[" in text:  # a length may be another parameter
                start, bracket, rest = text.partition("[")
                text = start + bracket + re.sub(r"\w+", lambda w: renamed.get(w[0], w[0]), rest)
            types.append(f"__typeof__({text})*" if is_array else f"__typeof__({text})")
        return types


def argument_names(count: int) -> list[str]:
    return [f"extdeps_a{at}" for at in range(count)]


def type_text(node: Any) -> str:
    return str(CGenerator()._generate_type(node, emit_declname=False))


def _stub(
    result: CType, returned: str, kinds: Sequence[CType], types: Sequence[str], call: str
) -> str:
    """It takes each struct by address, and first of all the place for one that it returns."""
    parameters, body = [], ""
    for kind, text, name in zip(kinds, types, argument_names(len(kinds)), strict=True):
        if is_aggregate(kind):
            parameters.append(f"{text}* {name}_at")
            body += f"{text} {name} = *{name}_at; "
        else:
            parameters.append(f"{text} {name}")
    if is_aggregate(result):
        parameters.insert(0, "void* extdeps_out")
        body += f"{returned} extdeps_result = {call}; "
        body += "__builtin_memcpy(extdeps_out, &extdeps_result, sizeof extdeps_result);"
        returned = "void"
    elif result == ["void"]:
        body += f"{call};"
    else:
        body += f"EXTDEPS_FITS(({call}), {returned}) return {call};"
    return f"{returned} extdeps_answer_stub({', '.join(parameters or ['void'])}) {{ {body} }}"

"""What an op's header declares, and how Python would write it."""

import re
from typing import Literal, NamedTuple

ParameterKind = Literal["tensor", "int", "bool", "float", "string", "shape", "word"]
"""Var*, any integer type, bool, float or double, string, NanoVector and NanoString."""

_NAMES = {"true": "True", "false": "False", "nullptr": "None", "NULL": "None", "nullopt": "None"}


class Parameter(NamedTuple):
    name: str
    cxx_type: str
    """As declared, less a top-level const and reference: `vector<Var*>`, `unsigned int`."""
    kind: ParameterKind
    list_depth: int = 0
    """How many vectors enclose `kind`."""
    optional: bool = False
    """Whether the outermost type is an optional."""
    default: str | None = None
    """The C++ expression, on one line and without comments."""


class Constructor(NamedTuple):
    parameters: tuple[Parameter, ...]
    line: int
    doc: str = ""
    """The block comment above it, or else the one above the struct."""
    multiple_outputs: bool = False


class OpDeclaration(NamedTuple):
    name: str
    """What `name()` returns, such as `row_sum`."""
    cxx_class: str
    """With its namespaces, such as `jittor::RowSumOp`."""
    constructors: tuple[Constructor, ...]
    specialised: bool
    """Whether it has DECLARE_jit_run."""


def python_default(default: str) -> str:
    """An expression that has no plain counterpart is left as it is."""
    text = default.strip().removeprefix("std::").removeprefix("jittor::")
    if text in _NAMES:
        return _NAMES[text]
    if re.fullmatch(r"ns_\w+", text):
        return f'"{text[3:]}"'
    if number := re.fullmatch(r"(-?\s*[\d.]+(?:e[-+]?\d+)?)[fFuUlL]*", text):
        return number[1].replace(" ", "")
    if items := re.fullmatch(r"(?:NanoVector|vector\s*<.*>)?\s*(?:\{([^{}]*)\}|\(\s*\))", text):
        parts = [python_default(part) for part in (items[1] or "").split(",") if part.strip()]
        return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
    return text


def signature_text(name: str, constructor: Constructor) -> str:
    parts = (
        parameter.name
        if parameter.default is None
        else f"{parameter.name}={python_default(parameter.default)}"
        for parameter in constructor.parameters
    )
    return f"{name}({', '.join(parts)})"

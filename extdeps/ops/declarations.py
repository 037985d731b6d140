"""What an op's header declares."""

from typing import Literal, NamedTuple

Kind = Literal["tensor", "int", "bool", "float", "string", "shape", "word"]
"""Var*, any integer type, bool, float or double, string, NanoVector and NanoString."""


class Parameter(NamedTuple):
    name: str
    cxx_type: str
    """As declared, less a top-level const and reference: `vector<Var*>`, `unsigned int`."""
    kind: Kind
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

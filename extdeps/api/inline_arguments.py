"""Reading the arguments of extdeps.code."""

from collections.abc import Mapping, Sequence
from typing import Any

from extdeps.api.custom import read_text
from extdeps.api.session import Flags, Needs, read_flags, read_needs
from extdeps.api.snippets import Program
from extdeps.errors import ArgumentError, ArgumentTypeError, ArgumentValueError, suggest
from extdeps.ops.inline import Snippet
from extdeps.ops.keys import DeviceName
from extdeps.runtime.hooks import is_array

SEQUENCES = (list, tuple)

_ARGUMENTS = (
    *("shape", "dtype", "inputs", "cpu_src", "cpu_grad_src", "cpu_header", "cuda_src"),
    *("cuda_grad_src", "cuda_header", "data", "extra_flags", "needs", "out", "like"),
)
_POSITIONAL = _ARGUMENTS[:10]
_USAGE = (
    "Call it as code(shape, dtype, inputs, ...), code(shapes, dtypes, inputs, ...) "
    "or code(inputs, outputs, ...)."
)
_LISTED = {"shapes": "each shape", "dtypes": "each dtype", "data": "each value in data"}


def by_name(arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """The arguments of any form, by the names of the first."""
    second = arguments[1] if len(arguments) > 1 else ()
    is_in_place = "outputs" in keywords or (
        type(second) in SEQUENCES and any(map(is_array, second))
    )
    positional = ("inputs", "outputs", *_POSITIONAL[3:]) if is_in_place else _POSITIONAL
    if len(arguments) > len(positional):
        raise ArgumentTypeError(f"code: takes up to {len(positional)} arguments by position")
    named = dict(zip(positional, arguments, strict=False))
    for keyword, value in keywords.items():
        name = {"shapes": "shape", "dtypes": "dtype"}.get(keyword, keyword)
        if name not in (*_ARGUMENTS, "outputs"):
            raise ArgumentTypeError(
                f"code: there is no argument '{name}'", suggest(name, _ARGUMENTS)
            )
        if name in named or (is_in_place and name in ("shape", "dtype", "out")):
            raise ArgumentTypeError(f"code: the argument {keyword} is given twice")
        named[name] = value
    if is_in_place:
        outputs = named["out"] = named.pop("outputs")
        if type(outputs) not in SEQUENCES or not all(hasattr(one, "dtype") for one in outputs):
            raise ArgumentTypeError("code: outputs must be a list of arrays")
        named.update(shape=[one.shape for one in outputs], dtype=[one.dtype for one in outputs])
    if "shape" not in named or "dtype" not in named:
        raise ArgumentTypeError("code: needs a shape and a dtype, or inputs and outputs", _USAGE)
    return named


def read_program(
    cpu_src: str, cpu_header: str, cuda_src: str, cuda_header: str, extra_flags: Flags, needs: Needs
) -> Program:
    flags = read_flags(extra_flags)
    snippets: dict[DeviceName, Snippet] = {
        "cpu": Snippet(
            read_text("code: cpu_src", cpu_src), read_text("code: cpu_header", cpu_header), flags
        ),
        "cuda": Snippet(
            read_text("code: cuda_src", cuda_src),
            read_text("code: cuda_header", cuda_header),
            flags,
        ),
    }
    if not (cpu_src or cuda_src):
        raise ArgumentValueError("code: there is no source", "Give cpu_src, cuda_src or both.")
    return Program(
        {device: one for device, one in snippets.items() if one.body}, tuple(read_needs(needs))
    )


def read_data(data: Mapping[str, float] | None) -> tuple[list[str], list[float]]:
    if data is not None and not (
        isinstance(data, Mapping) and all(isinstance(k, str) for k in data)
    ):
        raise ArgumentTypeError("code: data must be a dict from strings to numbers")
    return (list(data), list(data.values())) if data else ([], [])


def read_gradients(device: str, sources: Sequence[str], inputs: Sequence[Any]) -> Sequence[str]:
    if type(sources) not in SEQUENCES or not all(isinstance(source, str) for source in sources):
        raise ArgumentTypeError(
            f"code: {device}_grad_src must be a list of strings, one for each input"
        )
    if type(inputs) in SEQUENCES and len(sources) > len(inputs):
        raise ArgumentValueError(
            f"code: {device}_grad_src has {len(sources)} entries, for {len(inputs)} inputs",
            "Give one for each input.",
        )
    return sources


def restate(error: ArgumentError) -> ArgumentError:
    """A refusal by the op that runs snippets, in terms of the call that the user wrote."""
    message = error.message
    for name, each in _LISTED.items():
        message = message.replace(f"{name} must be a list, each item", f"{each} must be")
    return type(error)(message, _USAGE if "code(snippet, " in error.hint else error.hint)

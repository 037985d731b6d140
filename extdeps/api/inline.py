"""extdeps.code."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from extdeps.api.session import Flags, Needs, read_flags, read_needs
from extdeps.api.snippets import Program, prepare
from extdeps.errors import ArgumentTypeError, ArgumentValueError, OpError, suggest
from extdeps.ops.inline import Snippet
from extdeps.ops.keys import DeviceName
from extdeps.runtime.hooks import is_array

_ARGUMENTS = (
    *("shape", "dtype", "inputs", "cpu_src", "cpu_grad_src", "cpu_header", "cuda_src"),
    *("cuda_grad_src", "cuda_header", "data", "extra_flags", "needs", "out", "like"),
)
_POSITIONAL = _ARGUMENTS[:10]
_SEQUENCES = (list, tuple)

_prepared: dict[object, Callable[..., Any]] = {}


def code(*arguments: Any, **keywords: Any) -> Any:
    """Compiles a snippet of C++ or CUDA, or finds it compiled, and runs it.

        code(shape, dtype, inputs=[], cpu_src="", cpu_grad_src=[], cpu_header="",
             cuda_src="", cuda_grad_src=[], cuda_header="", data={},
             *, extra_flags="", needs=[], out=None, like=None)    # returns one array
        code(shapes, dtypes, inputs, ...)                         # returns a tuple
        code(inputs, outputs, ...)                                # writes into existing arrays

    In the source, `@in0(i, j)` and `@out(i, j)` are elements, and `in0_shape0` is an extent.
    """
    if len(arguments) < 2 or type(arguments[1]) in _SEQUENCES:
        arguments, keywords = (), _by_name(arguments, keywords)
    try:
        return _code(*arguments, **keywords)
    except TypeError as error:
        traceback = error.__traceback__
        if traceback and traceback.tb_next:
            raise
    # The call itself was wrong. Naming its arguments says how, or mends another form's.
    return _code(**_by_name(arguments, keywords))


def _code(
    shape: Any,
    dtype: Any,
    inputs: Sequence[Any] = (),
    cpu_src: str = "",
    cpu_grad_src: Sequence[str] = (),
    cpu_header: str = "",
    cuda_src: str = "",
    cuda_grad_src: Sequence[str] = (),
    cuda_header: str = "",
    data: Mapping[str, float] | None = None,
    *,
    extra_flags: Flags = "",
    needs: Needs = (),
    out: Any = None,
    like: Any = None,
) -> Any:
    # A repeated call runs only this function, so it does the least that it can.
    sources = cpu_src, cpu_header, cuda_src, cuda_header
    identity = (sources, repr(extra_flags), repr(needs)) if extra_flags or needs else sources
    try:
        run = _prepared[identity]
    except (KeyError, TypeError):
        run = prepare(_program(*sources, extra_flags, needs))
        _prepared[identity] = run
    is_several = type(dtype) in _SEQUENCES
    if not is_several:
        shape, dtype = (shape,), (dtype,)
    if data is None and out is None and like is None and not (cpu_grad_src or cuda_grad_src):
        results = run(inputs, shape, dtype)
        return results if is_several else results[0]

    names, values = _read_data(data)
    call = partial(run, inputs, shape, dtype, names, values, out=out, like=like)
    gradients = {
        "cpu": _read_gradients("cpu", cpu_grad_src, inputs),
        "cuda": _read_gradients("cuda", cuda_grad_src, inputs),
    }
    if out is None and any(gradients.values()) and _wants_gradient(inputs):
        program = _program(*sources, extra_flags, needs)
        results = _record(call, program, gradients, inputs, names, values)
    else:
        results = call()
    return results if is_several else results[0]


def _by_name(arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """The arguments of any form, by the names of the first."""
    second = arguments[1] if len(arguments) > 1 else ()
    is_in_place = "outputs" in keywords or (
        type(second) in _SEQUENCES and any(map(is_array, second))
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
        if type(outputs) not in _SEQUENCES or not all(hasattr(one, "dtype") for one in outputs):
            raise ArgumentTypeError("code: outputs must be a list of arrays")
        named.update(shape=[one.shape for one in outputs], dtype=[one.dtype for one in outputs])
    if "shape" not in named or "dtype" not in named:
        raise ArgumentTypeError("code: needs a shape and a dtype, or inputs and outputs")
    return named


def _program(
    cpu_src: str, cpu_header: str, cuda_src: str, cuda_header: str, extra_flags: Flags, needs: Needs
) -> Program:
    texts = {
        "cpu_src": cpu_src,
        "cpu_header": cpu_header,
        "cuda_src": cuda_src,
        "cuda_header": cuda_header,
    }
    for name, text in texts.items():
        if not isinstance(text, str):
            raise ArgumentTypeError(f"code: {name} must be a string, not {type(text).__name__}")
    if not (cpu_src or cuda_src):
        raise ArgumentValueError("code: there is no source", "Give cpu_src, cuda_src or both.")
    flags = read_flags(extra_flags)
    snippets: dict[DeviceName, Snippet] = {
        "cpu": Snippet(cpu_src, cpu_header, flags),
        "cuda": Snippet(cuda_src, cuda_header, flags),
    }
    return Program(
        {device: one for device, one in snippets.items() if one.body}, tuple(read_needs(needs))
    )


def _read_data(data: Mapping[str, float] | None) -> tuple[list[str], list[float]]:
    if data is not None and not (
        isinstance(data, Mapping) and all(isinstance(k, str) for k in data)
    ):
        raise ArgumentTypeError("code: data must be a dict from strings to numbers")
    return (list(data), list(data.values())) if data else ([], [])


def _read_gradients(device: str, sources: Sequence[str], inputs: Sequence[Any]) -> Sequence[str]:
    if type(sources) not in _SEQUENCES or not all(isinstance(source, str) for source in sources):
        raise ArgumentTypeError(
            f"code: {device}_grad_src must be a list of strings, one for each input"
        )
    if type(inputs) in _SEQUENCES and len(sources) > len(inputs):
        raise ArgumentValueError(
            f"code: {device}_grad_src has {len(sources)} entries, for {len(inputs)} inputs",
            "Give one for each input.",
        )
    return sources


def _wants_gradient(inputs: Sequence[Any]) -> bool:
    from extdeps.runtime.calls import wants_gradient

    return type(inputs) in _SEQUENCES and wants_gradient(inputs)


def _record(
    call: Callable[[], Sequence[Any]],
    program: Program,
    gradients: Mapping[str, Sequence[str]],
    inputs: Sequence[Any],
    *data: Sequence[Any],
) -> tuple[Any, ...]:
    from extdeps.runtime import autograd

    is_on_gpu = any(getattr(array, "is_cuda", False) for array in inputs)
    device: DeviceName = "cuda" if is_on_gpu or "cpu" not in program.snippets else "cpu"
    sources, forward = tuple(gradients[device]), program.snippets.get(device, Snippet(""))
    reads_outputs = any("pout" in text for text in (*sources, forward.header))

    def gradient(
        saved: Sequence[Any], outputs: Sequence[Any], output: int, given: Any, wanted: int
    ) -> Any:
        if not sources:
            raise OpError(
                f"code: it has no gradient; give it {device}_grad_src, or detach its inputs"
            )
        if wanted >= len(sources) or not sources[wanted].strip():
            return None
        extra = {"dout": given, **{f"pout{index}": array for index, array in enumerate(outputs)}}
        extra |= {"pout": outputs[output]} if outputs else {}
        snippet = Snippet(
            sources[wanted], forward.header, forward.flags, f"grad_src[{wanted}]", tuple(extra)
        )
        identity = device, snippet, program.needs
        if identity not in _prepared:
            _prepared[identity] = prepare(Program({device: snippet}, program.needs))
        # Zeros, for a source that adds into only some of the elements.
        result = saved[wanted].new_zeros(saved[wanted].shape)
        _prepared[identity](
            [*saved, *extra.values()], [result.shape], [result.dtype], *data, out=result
        )
        return result

    return tuple(autograd.record(call, gradient, inputs, reads_outputs))

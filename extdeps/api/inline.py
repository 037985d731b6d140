"""extdeps.code."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from extdeps.api.inline_arguments import (
    SEQUENCES,
    by_name,
    read_data,
    read_gradients,
    read_program,
    restate,
)
from extdeps.api.session import Flags, Needs
from extdeps.api.snippets import prepare
from extdeps.errors import ArgumentError

_prepared: dict[object, Callable[..., Any]] = {}
_prepared_for_cpu_src: dict[str, Callable[..., Any]] = {}


def code(*arguments: Any, **keywords: Any) -> Any:
    """Compiles a snippet of C++ or CUDA, or finds it compiled, and runs it.

        code(shape, dtype, inputs=[], cpu_src="", cpu_grad_src=[], cpu_header="",
             cuda_src="", cuda_grad_src=[], cuda_header="", data={},
             *, extra_flags="", needs=[], out=None, like=None)    # returns one array
        code(shapes, dtypes, inputs, ...)                         # returns a tuple
        code(inputs, outputs, ...)                                # writes into existing arrays

    In the source, `@in0(i, j)` and `@out(i, j)` are elements, and `in0_shape0` is an extent.
    """
    try:
        # The usual form is repeated from here, since passing arguments on costs as much as the op.
        if len(arguments) == 3 and len(keywords) == 1:
            shape, dtype, inputs = arguments
            source = keywords.get("cpu_src")
            run = _prepared_for_cpu_src.get(source) if type(source) is str else None
            if run and type(dtype) is not list and type(dtype) is not tuple:
                return run(inputs, (shape,), (dtype,))[0]
        if len(arguments) < 2 or type(arguments[1]) in SEQUENCES:
            arguments, keywords = (), by_name(arguments, keywords)
        return _code(*arguments, **keywords)
    except ArgumentError as error:
        raise restate(error) from None
    except TypeError as error:
        traceback = error.__traceback__
        if traceback and traceback.tb_next:
            raise
    # The call itself was wrong. Naming its arguments says how, or mends another form's.
    return code(**by_name(arguments, keywords))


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
    sources = cpu_src, cpu_header, cuda_src, cuda_header
    identity = (sources, repr(extra_flags), repr(needs)) if extra_flags or needs else sources
    try:
        run = _prepared[identity]
    except (KeyError, TypeError):
        run = prepare(read_program(*sources, extra_flags, needs))
        _prepared[identity] = run
        if identity == (cpu_src, "", "", ""):
            _prepared_for_cpu_src[cpu_src] = run
    is_several = type(dtype) in SEQUENCES
    if not is_several:
        shape, dtype = (shape,), (dtype,)
    if data is None and out is None and like is None and not (cpu_grad_src or cuda_grad_src):
        results = run(inputs, shape, dtype)
        return results if is_several else results[0]

    names, values = read_data(data)
    call = partial(run, inputs, shape, dtype, names, values, out=out, like=like)
    gradients = {
        "cpu": read_gradients("cpu", cpu_grad_src, inputs),
        "cuda": read_gradients("cuda", cuda_grad_src, inputs),
    }
    if out is None and any(gradients.values()) and _wants_gradient(inputs):
        from extdeps.api.inline_gradients import record

        program = read_program(*sources, extra_flags, needs)
        results = record(call, program, gradients, inputs, names, values)
    else:
        results = call()
    return results if is_several else results[0]


def _wants_gradient(inputs: Sequence[Any]) -> bool:
    from extdeps.runtime.calls import wants_gradient

    return type(inputs) in SEQUENCES and wants_gradient(inputs)

"""extdeps.code, and the reading of its arguments."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from typing import Any, NoReturn

from extdeps import frameworks as frameworks  # which registers their adapters
from extdeps.api.arguments import (
    Flags,
    NeedsLike,
    read_flags,
    read_needs,
    split_flags,
)
from extdeps.build.anchoring import anchored, depend_on_files
from extdeps.build.toolchain import (
    COMPILER_VARIABLES,
    HEADER_VARIABLES,
    STEERING,
    compiler_variables,
)
from extdeps.cxx.sources import read_source_text
from extdeps.errors import ArgumentError, ArgumentTypeError, ArgumentValueError, suggest
from extdeps.loading.options import LockLike, lock_path_of, nearest_pyproject
from extdeps.ops.targets import DeviceName, Snippet
from extdeps.runtime.descriptions import Bridge
from extdeps.runtime.functions import Traceable
from extdeps.runtime.hooks import backend_of
from extdeps.runtime.inline import (
    Gradients,
    InlineDispatcher,
    Program,
    prepare,
)
from extdeps.runtime.untraced import untraced
from extdeps.settings import Settings, current_folder

_NAMES = tuple(map(os.fsencode, COMPILER_VARIABLES))
_environ = vars(os.environ)["_data"]  # os.environ itself takes a microsecond for each

_prepared: dict[object, Callable[..., Any]] = {}
_plain_programs: dict[Bridge, dict[str, tuple[object, ...]]] = {}
"""Those that are only a cpu_src, for a bridge to repeat without entering Python."""


@untraced
def _code_in_any_form(*arguments: Any, **keywords: Any) -> Any:
    """Compiles a snippet of C++ or CUDA, or finds it compiled, and runs it.

        code(shape, dtype, inputs=[], cpu_src="", cpu_grad_src=[], cpu_header="",
             cuda_src="", cuda_grad_src=[], cuda_header="", data={},
             *, extra_flags="", needs=[], out=None, like=None,
             lock=None, offline=False)                            # returns one array
        code(shapes, dtypes, inputs, ...)                         # returns a tuple
        code(inputs, outputs, ...)                                # writes into existing arrays

    In the source, `@in0(i, j)` and `@out(i, j)` are elements, and `in0_shape0` is an extent.
    """
    try:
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
    return _code_in_any_form(**by_name(arguments, keywords))


class _Code(Traceable):
    key = "code"

    def __reduce__(self) -> str:
        return "code"

    def __repr__(self) -> str:
        return "<function extdeps.code>"


code: Callable[..., Any] = update_wrapper(_Code(_code_in_any_form), _code_in_any_form)
code.__name__ = code.__qualname__ = "code"


def _variables() -> tuple[bytes | None, ...]:
    return tuple(map(_environ.get, _NAMES))


def _repeat_in_bridge(source: str, op: InlineDispatcher) -> None:
    programs = _plain_programs.setdefault(op.bridge, {})
    programs[source] = op.handle, *op.first_arguments, _variables()
    function = op.bridge.make_code_function(
        programs, _code_in_any_form, _raise_again, _environ, _NAMES
    )
    code.__setstate__((function, (), {}, vars(code)))  # type: ignore[attr-defined]


@untraced
def _raise_again(error: BaseException) -> NoReturn:
    raise (restate(error) if isinstance(error, ArgumentError) else error) from error.__cause__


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
    needs: NeedsLike = (),
    out: Any = None,
    like: Any = None,
    lock: LockLike = None,
    offline: bool = False,
) -> Any:
    sources = cpu_src, cpu_header, cuda_src, cuda_header
    variables = _variables()
    identity: object = sources, variables
    gradients: Gradients = (), ()
    if cpu_grad_src or cuda_grad_src:
        gradients = (
            read_gradients("cpu", cpu_grad_src, inputs),
            read_gradients("cuda", cuda_grad_src, inputs),
        )
        identity = identity, gradients
    if extra_flags or needs or offline or lock is not None:
        # Relative paths in flags, SPECs and `lock` start from the current folder.
        project = nearest_pyproject() if lock is True else None
        identity = identity, repr((extra_flags, needs, offline, lock)), current_folder(), project
    try:
        run = _prepared[identity]
    except (KeyError, TypeError):
        program = read_program(*sources, extra_flags, needs, lock, offline)
        run = _prepare(program, gradients, split_flags(extra_flags, "extra_flags"))
        _prepared[identity] = run
        if identity == ((cpu_src, "", "", ""), variables) and (op := getattr(run, "op", None)):
            _repeat_in_bridge(cpu_src, op)
    is_several = type(dtype) in SEQUENCES
    if not is_several:
        shape, dtype = (shape,), (dtype,)
    if data is None and out is None and like is None:
        results = run(inputs, shape, dtype)
    else:
        results = run(inputs, shape, dtype, *read_data(data), out=out, like=like)
    return results if is_several else results[0]


SEQUENCES = (list, tuple)

_ARGUMENTS = (
    *("shape", "dtype", "inputs", "cpu_src", "cpu_grad_src", "cpu_header", "cuda_src"),
    *("cuda_grad_src", "cuda_header", "data", "extra_flags", "needs", "out", "like"),
    *("lock", "offline"),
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
        type(second) in SEQUENCES and any(map(backend_of, second))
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
        if type(outputs) not in SEQUENCES or not all(
            hasattr(output, "dtype") for output in outputs
        ):
            raise ArgumentTypeError("code: outputs must be a list of arrays")
        named.update(
            shape=[output.shape for output in outputs], dtype=[output.dtype for output in outputs]
        )
    if "shape" not in named or "dtype" not in named:
        raise ArgumentTypeError("code: needs a shape and a dtype, or inputs and outputs", _USAGE)
    return named


def read_program(
    cpu_src: str,
    cpu_header: str,
    cuda_src: str,
    cuda_header: str,
    extra_flags: Flags,
    needs: NeedsLike,
    lock: LockLike,
    offline: bool,
) -> Program:
    flags = read_flags(extra_flags)
    snippets: dict[DeviceName, Snippet] = {
        "cpu": Snippet(
            read_source_text("code: cpu_src", cpu_src),
            read_source_text("code: cpu_header", cpu_header),
            flags,
        ),
        "cuda": Snippet(
            read_source_text("code: cuda_src", cuda_src),
            read_source_text("code: cuda_header", cuda_header),
            flags,
        ),
    }
    if not (cpu_src or cuda_src):
        raise ArgumentValueError("code: there is no source", "Give cpu_src, cuda_src or both.")
    given = {device: snippet for device, snippet in snippets.items() if snippet.body}
    variables = compiler_variables(Settings())
    return Program(given, tuple(read_needs(needs)), lock_path_of(lock), bool(offline), variables)


def _prepare(program: Program, gradients: Gradients, flags: Sequence[str]) -> Callable[..., Any]:
    """As `prepare`, but each call follows what the given flags and the variables then stand for."""
    settings = Settings()
    given = [word for name in STEERING for word in settings.words(name)]
    paths = ":".join(filter(None, map(os.environ.get, (*HEADER_VARIABLES, "LIBRARY_PATH")))) or "/"
    is_relative = anchored(given) != given or not all(map(os.path.isabs, paths.split(":")))
    followed = [*flags, *given] if depend_on_files([*flags, *given]) else []
    if not (followed or is_relative):
        return prepare(program, gradients)
    prepared: dict[object, Callable[..., Any]] = {}

    def run(*arguments: Any, **keywords: Any) -> Any:
        if (now := (current_folder(), *anchored(followed))) not in prepared:
            snippets = {
                device: snippet._replace(flags=read_flags(flags))
                for device, snippet in program.snippets.items()
            }
            todays = program._replace(snippets=snippets, variables=compiler_variables(Settings()))
            prepared[now] = prepare(todays, gradients)
        return prepared[now](*arguments, **keywords)

    return run


def read_data(data: Mapping[str, float] | None) -> tuple[list[str], list[float]]:
    if data is not None and not (
        isinstance(data, Mapping) and all(isinstance(k, str) for k in data)
    ):
        raise ArgumentTypeError("code: data must be a dict from strings to numbers")
    return (list(data), list(data.values())) if data else ([], [])


def read_gradients(device: str, sources: Sequence[str], inputs: Sequence[Any]) -> tuple[str, ...]:
    if type(sources) not in SEQUENCES or not all(isinstance(source, str) for source in sources):
        raise ArgumentTypeError(
            f"code: {device}_grad_src must be a list of strings, one for each input"
        )
    if type(inputs) in SEQUENCES and len(sources) > len(inputs):
        raise ArgumentValueError(
            f"code: {device}_grad_src has {len(sources)} entries, for {len(inputs)} inputs",
            "Give one for each input.",
        )
    return tuple(sources)


def restate(error: ArgumentError) -> ArgumentError:
    """A refusal by the op that runs snippets, in terms of the call that the user wrote."""
    message = error.message
    for name, each in _LISTED.items():
        message = message.replace(f"{name} must be a list, each item", f"{each} must be")
    return type(error)(message, _USAGE if "code(snippet, " in error.hint else error.hint)

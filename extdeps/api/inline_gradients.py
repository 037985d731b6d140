"""Inline code in torch's graph. Each gradient source is a snippet of its own."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from extdeps.api.custom import read_text
from extdeps.api.snippets import Program, prepare
from extdeps.errors import OpError
from extdeps.ops.inline import Snippet
from extdeps.ops.keys import DeviceName
from extdeps.recipe.spec import Spec
from extdeps.runtime import autograd


def record(
    call: Callable[[], Sequence[Any]],
    program: Program,
    gradients: Mapping[str, Sequence[str]],
    inputs: Sequence[Any],
    *data: Sequence[Any],
) -> tuple[Any, ...]:
    """Makes `call` so that its outputs lead back to `inputs`."""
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
        snippet = forward._replace(
            body=sources[wanted], argument=f"grad_src[{wanted}]", extra_inputs=tuple(extra)
        )
        # Zeros, for a source that adds into only some of the elements.
        result = saved[wanted].new_zeros(saved[wanted].shape)
        run = _prepared(device, snippet, program.needs)
        run([*saved, *extra.values()], [result.shape], [result.dtype], *data, out=result)
        return result

    return tuple(autograd.record(call, gradient, inputs, reads_outputs))


@cache
def _prepared(device: DeviceName, snippet: Snippet, needs: tuple[Spec, ...]) -> Callable[..., Any]:
    read_text(f"code: {device}_{snippet.argument}", snippet.body)
    return prepare(Program({device: snippet}, needs))

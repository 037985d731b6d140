"""The backward pass of a call, for any framework. It consists of further calls."""

from collections.abc import Callable, Sequence
from typing import Any

from extdeps.runtime.calls import TRACE_CHECK, WITH_TICKET, GradientOf, OpCall
from extdeps.runtime.descriptions import MAY_KEEP_STATE, MAY_WRITE_INPUTS, Device, Layout
from extdeps.runtime.hooks import to_dtype

Apply = Callable[[OpCall, Sequence[Any]], Sequence[Any]]
"""Makes a call in such a way that the framework can differentiate it."""


def layout_of(array: Any) -> Layout:
    return Layout(str(to_dtype(array.dtype)), tuple(array.shape))


class Backward:
    def __init__(self, apply: Apply, device: Device) -> None:
        self.apply, self.device = apply, device

    def gradients(
        self,
        call: OpCall,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        given: Sequence[Any],
        needed: Sequence[bool],
    ) -> list[Any]:
        """One for each input, or None. `given` has the same for each output.

        `outputs` are those that were saved, and then the ticket if the call has one.
        """
        if call.mode == TRACE_CHECK:
            return [None] * len(inputs)
        if call.gradient and call.mode == WITH_TICKET:
            return [*self._through_gradient(call, inputs[:-1], given[0], needed[:-1]), None]
        if call.gradient:
            return self._through_gradient(call, inputs, given[0], needed)
        gradients: list[Any] = [None] * len(inputs)
        for output, incoming in enumerate(given):
            for wanted, is_needed in enumerate(needed):
                if incoming is None or not is_needed:
                    continue
                of, arrays = GradientOf(output, wanted, len(inputs)), (*inputs, incoming, *outputs)
                if found := call.op.gradient_call(call, of, arrays, self.device):
                    gradients[wanted] = _sum(gradients[wanted], self.apply(*found)[0])
        return gradients

    def _through_gradient(
        self, call: OpCall, arrays: Sequence[Any], given: Any, needed: Sequence[bool]
    ) -> list[Any]:
        """Repeats the calls that the op's grad() makes, and differentiates those."""
        assert call.gradient
        layouts = [layout_of(array) for array in arrays[: call.gradient.input_count]]
        layouts = [Layout(dtype, tuple(map(int, shape))) for dtype, shape in layouts]
        forward = call.describe(layouts, self.device, loads_kernel=True)
        gradients: dict[int, Any] = {}
        if forward.gradient_reads_outputs or forward.effects & MAY_KEEP_STATE:
            check = OpCall(call.op, call.overload, call.arguments, call.gradient, TRACE_CHECK)
            # In a graph it gives zeros. Both of these keep a compiler from dropping it.
            check.effects = MAY_WRITE_INPUTS
            gradients[call.gradient.input] = self.apply(check, arrays[: len(layouts)])[0]
        traced, result = call.trace_gradient(layouts, self.device)
        absent = len(layouts) + 1 + len(forward.outputs) - len(arrays)
        values, is_needed = [*arrays, *[None] * absent], [*needed, *[False] * absent]
        library, steps = call.op.library, []
        for index, arguments, numbers, count, reads_outputs in traced:
            step = library.call_of(index, arguments)
            own = range(len(values), len(values) + count)
            is_read = reads_outputs or any(number in own for one in traced for number in one[2])
            values += (
                self.apply(step, [values[at] for at in numbers]) if is_read else [None] * count
            )
            is_needed += [any(is_needed[at] for at in numbers)] * count
            steps.append((step, numbers, own, own if reads_outputs else ()))

        gradients[result] = _sum(gradients.get(result), given)
        for step, numbers, own, saved in reversed(steps):
            parts = self.gradients(
                step,
                [values[at] for at in numbers],
                [values[at] for at in saved],
                [gradients.get(at) for at in own],
                [is_needed[at] and is_inexact(values[at]) for at in numbers],
            )
            for number, part in zip(numbers, parts, strict=True):
                gradients[number] = _sum(gradients.get(number), part)
        return [gradients.get(at) if wanted else None for at, wanted in enumerate(needed)]


def is_inexact(array: Any) -> bool:
    return layout_of(array).dtype.startswith(("float", "bfloat", "complex"))


def _sum(first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else first + second

"""The Python side of an op, and a call of it that a framework can keep."""

import ctypes
from _thread import allocate_lock
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

from extdeps.errors import ArgumentValueError, DeviceError
from extdeps.forks import cached_property
from extdeps.runtime.arrays import refuse_output
from extdeps.runtime.descriptions import (
    MAY_KEEP_STATE,
    MAY_WRITE_INPUTS,
    Bridge,
    CallDescription,
    Device,
    Layout,
    Overload,
    read_description,
)
from extdeps.runtime.untraced import untraced

if TYPE_CHECKING:
    from extdeps.build.builder import Job
    from extdeps.build.cache import Build, BuildTarget
    from extdeps.build.toolchain import Toolchain
    from extdeps.runtime.cuda import CudaRuntime
    from extdeps.runtime.staging import Staging

ARRAY, DEFAULT = Ellipsis, NotImplemented
"""In an OpCall's arguments: the next array, and an argument that was left out."""

PLAIN, ON_ZEROS, ON_COPIES, WITH_TICKET, TRACE_CHECK = range(5)
"""The modes of an OpCall. Exported programs store these numbers.

ON_ZEROS     The outputs start as zeros.
ON_COPIES    The outputs start as copies of the last arrays, which stand for `out=`.
WITH_TICKET  A last output stands for the op object that ran, and is a gradient's last array.
TRACE_CHECK  Gives no gradient, but fails if `trace_gradient` might miss what a run stored.
"""

_OUT_PROBLEMS = {
    "read-only": "is read-only",
    "strided": "is strided, unaligned, byte-swapped or conjugated",
    "overlap": "overlaps another output",
}


class Provider(Protocol):
    """What ops need from the layers that install and compile."""

    observes_calls: bool
    """Whether to pass every call to `observe`, which makes calls slower."""
    is_checked: bool
    key: str
    """Stands for the op library in a graph, on any machine and in any release."""
    headers_key: str
    """A digest of the headers that it was built from, which a graph insists on."""
    build_key: str
    """Tells it from any other build with the same key."""

    def observe(self, call: CallDescription) -> None: ...

    def compile_all(self, call: "OpCall", description: CallDescription) -> None:
        """Does what EXTDEPS_COMPILE_ALL asks, if it is set."""

    def kernel(self, call: CallDescription) -> int:
        """Finds or compiles it, loads it, and returns its address."""

    def cuda_runtime(self) -> "CudaRuntime": ...

    def record_jax(self) -> None: ...

    def build(
        self, make_target: "Callable[[Toolchain], BuildTarget]", make_job: "Callable[[], Job]"
    ) -> "Build": ...

    def reduce(self, op: str) -> tuple[Any, ...]:
        """The op's __reduce__."""


class OpLibrary(NamedTuple):
    bridge: Bridge
    api: int
    """The address of its ExtdepsApi."""
    provider: Provider
    overloads: Sequence[Overload]
    dispatchers: "dict[str, Dispatcher]"

    def call_of(self, index: int, arguments: tuple[Any, ...]) -> "OpCall":
        """`index` counts the overloads of all its ops."""
        op = self.dispatchers[self.overloads[index].name]
        return OpCall(op, op.indices.index(index), arguments)


@untraced
class Dispatcher:
    """One op. The bridge calls the methods from `find_kernel` on by name."""

    has_op_gradient = True
    """Whether its gradients come from the op object's grad()."""

    def __init__(self, library: OpLibrary, name: str) -> None:
        self.library, self.name = library, name
        self.bridge, self.provider = library.bridge, library.provider
        self.key = f"{self.provider.key}/{name}"
        self.build_key = self.provider.build_key
        self.indices = tuple(
            at for at, overload in enumerate(library.overloads) if overload.name == name
        )
        self.overloads = [library.overloads[index] for index in self.indices]
        self.function, self.handle = self.bridge.make_function(
            library.api, self.indices, self, self.provider.observes_calls
        )

    @cached_property
    def writes_inputs(self) -> bool:
        """As far as is known. A graph that catches it doing so sets this."""
        return False

    @property
    def dout_position(self) -> int:
        """Only the op of a call with the mode ON_ZEROS has one."""
        raise NotImplementedError

    def own_arguments(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Those of a call that was made to another build of this op."""
        return arguments

    def saves_outputs(self, gradient_reads_outputs: bool) -> bool:
        return gradient_reads_outputs

    def gradient_call(
        self, call: "OpCall", of: "GradientOf", arrays: Sequence[Any], device: Device
    ) -> "tuple[OpCall, Sequence[Any]] | None":
        """The call that computes a gradient, and its arrays; or None if there is none.

        `arrays` are the inputs, the output's gradient, and the outputs if they were saved.
        """
        gradient = OpCall(self, call.overload, call.arguments, of, call.mode, call.ran)
        gradient.effects = call.effects & ~MAY_WRITE_INPUTS
        return gradient, arrays

    def find_kernel(self, fields: tuple[Any, ...]) -> int:
        return self.provider.kernel(read_description(fields))

    def observe(self, fields: tuple[Any, ...], overload: int, arguments: tuple[Any, ...]) -> None:
        self.provider.observe(description := read_description(fields))
        self.provider.compile_all(OpCall(self, overload, arguments), description)

    def fill_new_output(self, data: int, size: int, byte: int, on_gpu: bool, stream: int) -> None:
        if self.provider.is_checked and on_gpu:
            self.provider.cuda_runtime().fill(data, byte, size, stream)
        elif self.provider.is_checked:
            ctypes.memset(data, byte, size)

    def require_gpu(self, fields: tuple[Any, ...]) -> tuple[int, int]:
        """The addresses of cudaGetDevice and cudaSetDevice."""
        runtime, call = self.provider.cuda_runtime(), read_description(fields)
        if problem := runtime.why_unusable():
            # A machine without a GPU can still compile the kernel, and report its mistakes.
            if call.key is not None:
                self.provider.kernel(call)
            raise DeviceError(f"{self.name} cannot run: {problem.message}", problem.hint)
        return runtime.address_of("cudaGetDevice"), runtime.address_of("cudaSetDevice")

    def stage(self, device: int, stream: int) -> "Staging":
        from extdeps.runtime.staging import Staging

        return Staging(self.provider.cuda_runtime(), device, stream)

    def copy_on_gpu(self, target: int, source: int, size: int, stream: int) -> None:
        self.provider.cuda_runtime().copy(target, source, size, stream)

    def read_gpu(self, target: int, source: int, size: int, stream: int) -> bool:
        return self.provider.cuda_runtime().read(target, source, size, stream)

    def fail_on_gpu(self, name: str, status: int) -> None:
        self.provider.cuda_runtime().check(name, status)

    def fail(self, status: int, message: bytes, arrays: Sequence[tuple[str, Any]]) -> NoReturn:
        from extdeps.runtime.failures import failed_step

        raise failed_step(self.overloads, status, message.decode(errors="replace"), arrays)

    def refuse(self, mismatches: Sequence[tuple[str, str, object]]) -> NoReturn:
        from extdeps.runtime.failures import mismatched_arguments

        raise mismatched_arguments(self.overloads, mismatches)

    def refuse_stored(self, arguments: object) -> NoReturn:
        raise ArgumentValueError(
            f"{self.name}: a graph holds the arguments {arguments}, which do not fit the op",
            "Trace or export the graph again.",
        )

    def refuse_lost_write(self, name: str) -> NoReturn:
        raise ArgumentValueError(
            f"{self.name} wrote into {name}, but only got a copy of it, so the write is lost",
            "Pass a dense array that lies on the op's device and overlaps no output.",
        )

    def refuse_read_only_write(self, name: str) -> NoReturn:
        raise ArgumentValueError(
            f"{self.name} wrote into {name}, which is read-only and has now been changed",
            "Pass a NumPy array or a tensor that can be written, or have the op write an output.",
        )

    def refuse_out_count(self, wanted: int, given: int) -> NoReturn:
        raise ArgumentValueError(
            f"{self.name} has {wanted} outputs, and out holds {given}",
            "Give one array for each output.",
        )

    def refuse_out_layout(self, index: int, count: int, wanted: Layout, given: Layout) -> NoReturn:
        texts = (f"{dtype}{list(shape)}" for dtype, shape in (wanted, given))
        self.refuse_out(index, count, "must be {}, and is {}".format(*texts))

    def refuse_out(self, index: int, count: int, problem: str) -> NoReturn:
        name = f"{self.name}: {'out' if count == 1 else f'out[{index}]'}"
        raise refuse_output(name, _OUT_PROBLEMS.get(problem, problem))


class GradientOf(NamedTuple):
    """An input's gradient, from that of an output."""

    output: int
    input: int
    input_count: int


class Run(NamedTuple):
    outputs: Sequence[Any]
    op_object: object = None
    gradient_reads_outputs: bool = False
    effects: int = 0
    written_input: str | None = None
    """The name of an input that the op was seen to change."""

    @property
    def locked_op(self) -> tuple[object, Any]:
        """For OpCall.ran."""
        return self.op_object, allocate_lock()


class OpCall:
    """A call without its arrays. It is no tuple, since frameworks would look inside one.

    `arguments` has a number, a string, None, a tuple, ARRAY or DEFAULT for each parameter, and
    its integers may be symbolic. With `gradient`, it stands for that gradient of the call: an op
    with one output, whose arrays are as for Dispatcher.gradient_call.
    """

    effects = 0
    """What a graph has allowed for; or what an eager call turned out to have."""
    expected: Sequence[tuple[str, Sequence[Any]]] | None = None
    """The dtypes and shapes that a graph expects of the outputs. None stands for any extent."""
    tickets: tuple[Any, ...] = ()
    """Keeps alive those of its runs."""

    def __init__(
        self,
        op: Dispatcher,
        overload: int,
        arguments: tuple[Any, ...],
        gradient: GradientOf | None = None,
        mode: int = PLAIN,
        ran: tuple[object, Any] | None = None,
    ) -> None:
        """`ran` is the op object that made the outputs, and a lock for it."""
        self.op, self.overload, self.arguments = op, overload, arguments
        self.gradient, self.mode, self.ran = gradient, mode, ran
        self._stored = op.handle, overload, arguments

    @property
    def name(self) -> str:
        return f"{self.op.name}_backward" if self.gradient else self.op.name

    @property
    def input_count(self) -> int:
        leaves: list[Any] = []
        map_leaves(leaves.append, self.arguments)
        return sum(leaf is ARRAY for leaf in leaves)

    def _copy(self) -> "OpCall":
        call = OpCall.__new__(OpCall)
        vars(call).update(vars(self))
        return call

    def with_mode(self, mode: int) -> "OpCall":
        call = self._copy()
        call.mode = mode
        return call

    def with_arguments(self, arguments: tuple[Any, ...]) -> "OpCall":
        return OpCall(self.op, self.overload, arguments, self.gradient, self.mode)

    def in_graph(self, description: CallDescription) -> "OpCall":
        """The call with the effects that a graph must allow for. Its kernel must be loaded."""
        self.require_traceable(description)
        call = self._copy()
        call.effects = description.effects
        if call.effects & MAY_WRITE_INPUTS and not description.inputs:
            call.effects = MAY_KEEP_STATE  # it makes something from nothing
        return call

    @property
    def needs_ticket(self) -> bool:
        """Whether its gradient needs the very op object that ran, since another might differ."""
        is_plain = self.mode == PLAIN and not self.gradient
        return is_plain and bool(self.effects & MAY_KEEP_STATE) and self.op.has_op_gradient

    def describe(
        self, layouts: Sequence[Layout], device: Device, loads_kernel: bool = False
    ) -> CallDescription:
        """Runs the op's constructor and infer_shape."""
        fields = self.op.bridge.describe(self._stored, layouts, device, loads_kernel)
        return read_description(fields)

    def require_traceable(self, description: CallDescription) -> None:
        """A graph knows only of outputs, so it would lose any other effect."""
        has_outputs = not all(output.is_shapeless for output in description.outputs)
        if self.op.writes_inputs or not has_outputs:
            reason = "it writes into an input" if has_outputs else "it has no outputs"
            self.refuse_tracing(reason, "Let it write only into outputs, or call it eagerly.")

    def refuse_tracing(self, reason: str, hint: str) -> NoReturn:
        raise ArgumentValueError(f"{self.name} cannot be traced or transformed: {reason}", hint)

    def run(self, arrays: Sequence[Any], outs: Any, like: Any, watches_inputs: bool) -> Run:
        return tuple.__new__(
            Run, self.op.bridge.run(self._stored, arrays, outs, like, watches_inputs)
        )

    def run_gradient(self, arrays: Sequence[Any]) -> Any:
        """None if the input gets none."""
        assert self.gradient
        output, wanted, _ = self.gradient
        if self.mode == TRACE_CHECK:
            return self.op.bridge.check_gradient_trace(self._stored, arrays, output, wanted)
        if self.ran is None:
            return self.op.bridge.gradient(self._stored, None, arrays, output, wanted)
        with self.ran[1]:
            return self.op.bridge.gradient(self._stored, self.ran[0], arrays, output, wanted)

    def trace_gradient(self, layouts: Sequence[Layout], device: Device) -> tuple[Any, int]:
        assert self.gradient
        traced: tuple[Any, int] = self.op.bridge.trace_gradient(
            self._stored, layouts, device, *self.gradient[:2]
        )
        return traced


def map_leaves(change: Callable[[Any], Any], arguments: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(
        map_leaves(change, argument) if isinstance(argument, tuple | list) else change(argument)
        for argument in arguments
    )

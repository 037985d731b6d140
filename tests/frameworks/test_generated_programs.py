"""Generated programs of ops give what they give eagerly, in each of torch's tracing modes."""

import pytest
from support.op_programs import SIDE, generate

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.mark.parametrize("seed", range(6))
def test_each_mode(torch, stateful, seed):
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.utils.checkpoint import checkpoint

    def wrapping(step):
        return lambda a, b: checkpoint(step, a, b, use_reentrant=False)

    def with_backward(function):
        def run(*inputs):
            leaves = [x.clone().requires_grad_() for x in inputs]
            loss = function(*leaves)
            return torch.autograd.grad(loss, leaves), loss

        return run

    def outcome(function):
        stateful.restart()
        return [function(*inputs) for _ in range(2)], stateful.restart()

    (program, text), (checkpointed, _) = generate(seed), generate(seed, wrapping)
    inputs = tuple(torch.rand(2, SIDE, SIDE, generator=torch.Generator().manual_seed(seed)))
    inputs = tuple(x.clone() for x in inputs)
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x, y: program(x, y)})()
    backend = "inductor" if seed == 0 else "aot_eager"
    modes = {
        "compile": lambda: torch.compile(program, backend=backend, fullgraph=True),
        "dynamic": lambda: torch.compile(
            program, backend="aot_eager", fullgraph=True, dynamic=True
        ),
        "checkpoint": lambda: checkpointed,
        "both": lambda: torch.compile(checkpointed, backend=backend, fullgraph=True),
        "export": lambda: torch.export.export(module, inputs).module(),
        "make_fx": lambda: make_fx(program, tracing_mode="symbolic")(*inputs),
    }
    wanted = outcome(with_backward(program))
    for name, make in modes.items():
        torch.compiler.reset()
        found = outcome(with_backward(make()))
        torch.testing.assert_close(found, wanted, msg=lambda why, name=name: f"{name} {text} {why}")
    torch.testing.assert_close(outcome(torch.func.grad_and_value(program, (0, 1))), wanted)

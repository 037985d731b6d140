"""Ops that keep state, write into arrays or store values: as eagerly, or an error."""

import gc

import numpy as np
import pytest
from support.traced_ops import EACH

import extdeps

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

DOUBLE = EACH + "out_p[i] = 2 * in0_p[i];"
THROUGH_A_POINTER = "float* x = in0_p; x[0] = 9; @out() = 0;"


@pytest.fixture(autouse=True)
def fresh_compiler(torch):
    torch.compiler.reset()


def outcome(torch, stateful, function, x):
    """Of two calls, so that a constant shows: the results, the gradients and the count of runs."""
    stateful.restart()
    found = []
    for _ in range(2):
        leaf = x.clone().requires_grad_()
        y = function(leaf)
        found += [y, *torch.autograd.grad((y * y).sum(), leaf)]
    return found, stateful.restart()


def as_module(torch, function):
    return type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()


@pytest.mark.parametrize("mode", ["inductor", "aot_eager", "export", "decomposed", "make_fx"])
def test_each_call_is_made_once_and_in_its_turn(torch, stateful, mode):
    from torch.fx.experimental.proxy_tensor import make_fx

    def step(x):
        stateful.tally(x)
        first, second = stateful.tally(x), stateful.tally(x)
        constant = stateful.tally(torch.tensor(0.0))
        return stateful.dropout(second * 10 - first) + constant + stateful.noise([32], like=x)

    x = torch.rand(32)
    if mode in ("export", "decomposed"):
        program = torch.export.export(as_module(torch, step), (x,))
        traced = (program.run_decompositions() if mode == "decomposed" else program).module()
    elif mode == "make_fx":
        traced = make_fx(step)(x)
    else:
        traced = torch.compile(step, backend=mode, fullgraph=True)
    torch.testing.assert_close(*(outcome(torch, stateful, f, x) for f in (traced, step)))


@pytest.mark.parametrize("mode", ["plain", "reentrant", "nested", "compiled", "around compiled"])
def test_a_checkpoint_does_not_draw_again(torch, stateful, mode):
    from torch.utils.checkpoint import checkpoint

    def block(x):
        scale = stateful.noise([32], like=x) * stateful.tally(x.detach())
        return stateful.dropout(x.sin()).sin() * scale

    def with_numpy(x):
        written = stateful.noise([32], out=torch.empty(32))
        return block(x) * torch.from_numpy(stateful.noise([32])) * written

    def checkpointed(function, is_reentrant=False):
        return lambda x: checkpoint(function, x, use_reentrant=is_reentrant)

    def gradients(function):
        stateful.restart()
        x = torch.linspace(0, 1, 32, requires_grad=True)
        loss = function(x).sum()
        loss.backward(retain_graph=True)
        loss.backward()
        return loss, x.grad, stateful.restart()

    options = {"backend": "aot_eager", "fullgraph": True}
    ours, theirs = {
        "plain": (checkpointed(with_numpy), with_numpy),
        "reentrant": (checkpointed(with_numpy, True), with_numpy),
        "nested": (
            checkpointed(lambda x: block(checkpointed(block)(x))),
            lambda x: block(block(x)),
        ),
        "compiled": (torch.compile(checkpointed(block), **options), block),
        "around compiled": (checkpointed(torch.compile(block, **options)), block),
    }[mode]
    with torch._functorch.config.patch(donated_buffer=False):
        torch.testing.assert_close(gradients(ours), gradients(theirs))


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("kind", ["cached", "cached noise", "cached in a loop", "two branches"])
def test_a_checkpoint_whose_second_pass_goes_another_way(torch, stateful, kind, is_reentrant):
    from torch.utils.checkpoint import checkpoint

    def gradient(wrap):
        cache = {}

        def block(x):
            if kind == "cached" and not cache:
                cache[0] = stateful.dropout(torch.ones(32))
            if kind == "cached noise" and not cache:
                cache[0] = stateful.noise([32], like=x)
            if kind == "cached in a loop":
                for key, given in enumerate((torch.ones(32), x)):
                    cache[key] = cache[0] if cache and not key else stateful.dropout(given)
                return (cache[0] + cache[1]).sin()
            if kind == "two branches" and not torch.is_grad_enabled():
                return (stateful.dropout(x) * stateful.noise([32], like=x)).sin()
            return (stateful.dropout(x) * stateful.noise([32], like=x) + cache.get(0, 0)).sin()

        stateful.restart()
        x = torch.linspace(0, 1, 32, requires_grad=True)
        wrap(block)(x).sum().backward()
        return x.grad

    checkpointed = gradient(
        lambda block: lambda x: checkpoint(block, x, use_reentrant=is_reentrant)
    )
    torch.testing.assert_close(checkpointed, gradient(lambda block: block))


def test_a_checkpoint_whose_second_pass_has_one_more_call(torch, stateful):
    from torch.utils.checkpoint import checkpoint

    def block(x):
        if torch.is_grad_enabled():
            stateful.dropout(x + 1)
        return stateful.dropout(x)

    y = checkpoint(block, torch.ones(32, requires_grad=True), use_reentrant=True)
    with pytest.raises(extdeps.ArgumentValueError, match="calls it as the first did not"):
        y.sum().backward()


def test_the_mask_is_kept_even_where_the_result_hides_it(torch, stateful):
    def slope(function):
        stateful.restart()
        x = torch.zeros(64, requires_grad=True)
        return torch.autograd.grad(function(x).sum(), x)[0]

    wanted = slope(stateful.dropout)
    assert set(wanted.tolist()) == {0, 2}
    compiled = torch.compile(lambda x: stateful.dropout(x), backend="aot_eager", fullgraph=True)
    assert torch.equal(slope(compiled), wanted)
    stateful.restart()
    assert torch.equal(torch.func.grad(lambda x: stateful.dropout(x).sum())(0 * wanted), wanted)
    stateful.restart()
    assert torch.equal(torch.func.jacrev(stateful.dropout)(0 * wanted).diagonal(), wanted)


def test_op_objects_go_with_their_graphs(torch, stateful):
    from extdeps.frameworks.torch_library import _op_objects

    compiled = torch.compile(lambda x: stateful.dropout(x), backend="aot_eager", fullgraph=True)
    gc.collect()
    before = len(_op_objects)
    y = compiled(torch.ones(4, requires_grad=True))
    assert len(_op_objects) == before + 1
    del y
    torch.vmap(torch.func.grad(lambda x: stateful.dropout(x).sum()))(torch.ones(3, 4))
    gc.collect()
    assert len(_op_objects) == before


def test_vmap_makes_a_call_for_each_item(torch, stateful):
    x, shared = torch.ones(2, 3, 8), torch.ones(8)
    for item in (
        lambda x: stateful.noise([8], like=x),
        lambda x: stateful.tally(shared),
        torch.func.grad(lambda x: stateful.dropout(x).sum()),
    ):
        stateful.restart()
        wanted = torch.stack([item(row) for row in x.flatten(0, 1)])
        stateful.restart()
        found = torch.vmap(torch.vmap(item))(x).flatten(0, 1)
        assert sorted(found.tolist()) == sorted(wanted.tolist())
    same = torch.vmap(lambda x: stateful.noise([8], like=x), randomness="same")(x[0])
    assert torch.equal(same[0], same[1])


def test_a_call_without_tensors_is_not_frozen(torch, stateful):
    def noisy(x):
        return x + torch.from_numpy(stateful.noise([4]))

    for transform in (
        torch.vmap(noisy),
        lambda x: torch.export.export(as_module(torch, noisy), (x,)),
    ):
        with pytest.raises(extdeps.ArgumentValueError, match="Pass a tensor as like="):
            transform(torch.ones(2, 4))
    compiled = torch.compile(noisy, backend="aot_eager")
    assert not torch.equal(compiled(torch.ones(4)), compiled(torch.ones(4)))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_length_that_depends_on_the_state(torch, backend):
    source = f"static int n; out->set_shape({{++n}}); std::fill_n(out_p, n, 1); // {backend}"
    compiled = torch.compile(
        lambda x: (extdeps.code([-9], x.dtype, [x], source) * 2).sum(),
        backend=backend,
        fullgraph=True,
    )
    assert [compiled(torch.ones(1)) for _ in range(3)] == [2, 4, 6]


def test_torchs_control_flow_does_not_draw_again(torch, stateful):
    def step(x):
        return torch.cond(x.sum() > 0, lambda x: stateful.dropout(x), lambda x: x * 1, [x])

    with torch.no_grad():
        assert set(step(torch.ones(32)).tolist()) == {0, 2}
    for function in (step, torch.compile(step, backend="aot_eager")):
        with pytest.raises(Exception, match="Call it outside the cond"):
            function(torch.ones(32, requires_grad=True)).sum().backward()


def test_a_forwarded_input_is_that_tensor(torch, ops):
    def step(x):
        y = x + 0
        ops.powers(y)[2].mul_(2)
        return y + 0

    x = torch.ones(1, dtype=torch.float64)
    assert torch.compile(step, backend="aot_eager", fullgraph=True)(x) == step(x) == 2


def test_state_in_a_kernel_that_another_op_calls(torch):
    header = """
        struct InnerOp : Op {
            Var* y;
            InnerOp() { y = create_output({1}, ns_float32); }
            const char* name() const override { return "inner"; }
            DECLARE_jit_run;
        };
        struct OuterOp : Op {
            Var* y;
            OuterOp(Var* x) { y = create_output({1}, ns_float32); }
            const char* name() const override { return "outer"; }
            void run() override {
                *y->ptr<float>() = *get_op_info("inner").get_constructor<VarPtr>()()->ptr<float>();
            }
        };"""
    source = """
        #ifndef JIT
        void InnerOp::jit_prepare(JK&) {}
        #else
        void InnerOp::jit_run() { static int runs; *y->ptr<float>() = ++runs; }
        #endif"""
    outer = extdeps.compile_custom_op(header, source, "outer")
    compiled = torch.compile(lambda x: outer(x) - outer(x), backend="aot_eager", fullgraph=True)
    with pytest.raises(extdeps.ArgumentValueError, match="Trace it again"):
        compiled(torch.ones(1, requires_grad=True))
    torch.compiler.reset()
    assert compiled(torch.ones(1, requires_grad=True)) == -1


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_write_into_an_input_is_caught_though_the_output_is_unused(torch, backend):
    def step(x):
        y = x + 0
        extdeps.code((), "int32", [y], f"{THROUGH_A_POINTER} // {backend}")
        return y * 1

    compiled = torch.compile(step, backend=backend)
    with pytest.raises(extdeps.ArgumentValueError, match="wrote into its input"):
        compiled(torch.ones(1))
    torch.compiler.reset()
    assert compiled(torch.ones(1)) == 9  # as a graph break


def test_a_write_that_only_some_values_cause(torch):
    def clip(x):
        source = "float* x = in0_p;" + EACH + "if (x[i] < 0) x[i] = 0; @out() = 1;"
        return x * extdeps.code((), "float32", [x], source)

    compiled, x = torch.compile(clip, backend="aot_eager", fullgraph=True), torch.ones(1 << 20)
    for _ in range(3):
        assert torch.equal(compiled(x), x)
    x[654321] = -1
    with pytest.raises(extdeps.ArgumentValueError, match="wrote into its input"):
        compiled(x)


def test_an_op_whose_only_output_has_no_shape_breaks_the_graph(torch, writing):
    def step(x):
        total = torch.ones(2)
        writing.accumulate(total, x)
        return total * 2

    assert torch.compile(step, backend="aot_eager")(torch.ones(2)).tolist() == [4, 4]


@pytest.mark.parametrize("length", [1, 100_000])
@pytest.mark.parametrize("saved", ["itself", "a view", "an output"])
def test_a_write_into_a_saved_tensor_stops_the_backward_pass(torch, writing, length, saved):
    x, w = torch.ones(length, requires_grad=True), torch.full((length,), 3.0)
    y = x.exp() if saved == "an output" else x * w
    target = {"itself": w, "a view": w[-1:], "an output": y.detach()}[saved]
    writing.clip(target, 100)
    torch.autograd.grad(y.sum(), x, retain_graph=True)
    writing.clip(target, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_an_op_that_overwrites_its_input_is_not_differentiated(torch, writing):
    x = torch.full((2,), 3.0, requires_grad=True)
    writing.clip(x * 1, 5).sum().backward()
    with pytest.raises(extdeps.OpError, match="clip wrote into its input x"):
        writing.clip(x * 1, 1).sum().backward()


def test_a_grad_that_works_in_place_leaves_the_callers_array_alone(torch, writing):
    x, given = torch.ones(2, requires_grad=True), torch.ones(2)
    for _ in range(20):
        assert torch.autograd.grad(x * 1 + writing.twice(x), x, given)[0].tolist() == [3, 3]


def test_a_gradient_source_that_works_in_place_leaves_the_callers_array_alone(torch):
    x, given = torch.ones(1, requires_grad=True), torch.ones(1)
    y = extdeps.code(x.shape, x.dtype, [x], DOUBLE, ["@dout(0) *= 2; @out(0) = @dout(0);"])
    (5 * x + y).backward(given)
    assert (x.grad, given) == (7, 1)


def test_a_numpy_input_may_be_refilled(torch, matmul):
    x, w = torch.ones(1, 1, requires_grad=True), np.full((1, 1), 3, "f4")
    y = matmul(x, w)
    w[:] = 100
    y.backward()
    assert x.grad == 3


@pytest.mark.parametrize("mode", ["export", "aot_eager"])
def test_a_guessed_shape_is_checked(torch, ops, mode):
    def mean(x):
        return ops.head(x, 1, 100_000).mean()

    if mode == "export":
        shapes = ({0: torch.export.Dim.AUTO},)
        module = as_module(torch, mean)
        traced = torch.export.export(module, (torch.ones(100),), dynamic_shapes=shapes).module()
    else:
        traced = torch.compile(mean, backend=mode, dynamic=True)
    assert traced(torch.ones(100)) == traced(torch.ones(300)) == 1
    with pytest.raises(
        extdeps.OpError, match=r"gave float32\[100000\], .* expects float32\[400000"
    ):
        traced(torch.ones(400_000))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_guessed_shape_is_checked_though_no_value_is_used(torch, ops, backend):
    def share(x):
        return x[0] * x.shape[0] / ops.head(x, 1, 100_000).shape[0]

    traced = torch.compile(share, backend=backend, dynamic=True)
    assert traced(torch.ones(100)) == traced(torch.ones(300)) == 1
    with pytest.raises(extdeps.OpError, match="the graph expects"):
        traced(torch.ones(400_000))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_graph_refuses_outputs_that_overlap(torch, dynamic):
    def fill(x, z, start):
        extdeps.code([x], [z[:2], z[start:]], cpu_src="out0_p[1] = 1; out1_p[0] = 2;")
        return z

    traced = torch.compile(fill, backend="aot_eager", dynamic=dynamic)
    assert traced(torch.ones(1), torch.zeros(4), 2).tolist() == [0, 1, 2, 0]
    with pytest.raises(extdeps.ArgumentValueError, match="overlaps"):
        traced(torch.ones(1), torch.zeros(4), 1)


def test_writing_twice_into_one_tensor(torch):
    def step(x):
        z = torch.empty_like(x)
        extdeps.code(x.shape, x.dtype, [x], DOUBLE, out=z)
        w = z + 1
        extdeps.code(x.shape, x.dtype, [w], DOUBLE, out=z)
        return w + z

    assert torch.compile(step, fullgraph=True)(torch.ones(1)) == 9


@pytest.mark.parametrize(("value", "on_heap"), [(2.0, False), (2.0, True), (0.0, False)])
def test_a_second_derivative_through_a_stored_value_is_refused(torch, writing, value, on_heap):
    def square(x):
        return writing.square(x, on_heap).sum()

    x = torch.tensor(value, requires_grad=True)
    (slope,) = torch.autograd.grad(square(x) + x**3, x, create_graph=True)
    assert slope == torch.func.grad(square)(x) + 3 * value**2 == 2 * value + 3 * value**2
    for again in (slope.backward, lambda: torch.func.grad(torch.func.grad(square))(x)):
        with pytest.raises(extdeps.OpError, match="may use a value that run"):
            again()


def test_a_second_derivative_of_an_op_that_stores_nothing(torch, writing):
    curvature = torch.func.grad(torch.func.grad(lambda x: writing.scale(x, 3) ** 2))
    assert curvature(torch.tensor(1.0)) == 18
    assert torch.compile(curvature, backend="aot_eager", fullgraph=True)(torch.tensor(1.0)) == 18


def test_only_what_a_cuda_graph_could_replay_is_left_to_one(torch, stateful, matmul):
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(lambda x: stateful.tally(matmul(x, x)))(torch.eye(2)).graph
    targets = [node.target for node in graph.nodes if str(node.target).startswith("extdeps.")]
    assert [torch.Tag.cudagraph_unsafe in target.tags for target in targets] == [False, True]

"""torch.compile, torch.export, make_fx, and tensors without values."""

import pytest
from support.children import run_python
from support.traced_ops import EACH, ECHOED, exponential, positives

import extdeps

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

ACCUMULATE = EACH + "out_p[i] += in0_p[i];"


@pytest.fixture
def compile_(torch):
    """Compiles without inductor, which is slow, and keeps the graphs in `.graphs`."""
    from torch._dynamo.backends.debugging import aot_eager

    def backend(graph, inputs):
        compiled = aot_eager(graph, inputs)  # which may have the tracing start again
        compile_.graphs.append(graph)
        return compiled

    def compile_(function, fullgraph=True, **options):
        return torch.compile(function, backend=backend, fullgraph=fullgraph, **options)

    torch.compiler.reset()
    compile_.graphs = []
    return compile_


def same_with_gradients(torch, function, reference, *inputs):
    results = []
    for one in (function, reference):
        leaves = [x.clone().requires_grad_() for x in inputs]
        y = one(*leaves)
        results.append((y, torch.autograd.grad((y * y).sum(), leaves)))
    torch.testing.assert_close(*results)


def as_module(torch, function):
    return type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()


def test_the_default_back_end_with_changing_sizes(torch, conv, matmul, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))

    def ours(x, w, b):
        return exponential(matmul(conv(x, w).flatten(1), b, trans_b=True), 0.01)

    def theirs(x, w, b):
        return (torch.conv2d(x, w).flatten(1) @ b.T * 0.01).exp()

    compiled = torch.compile(ours, fullgraph=True)
    with torch._dynamo.config.patch(recompile_limit=2):
        for batch in (2, 5, 3, 17):
            x, w, b = torch.rand(batch, 4, 6, 6), torch.rand(2, 4, 3, 3), torch.rand(7, 32)
            same_with_gradients(torch, compiled, theirs, x, w, b)


def test_sizes_stay_symbolic_where_the_outputs_follow_them(torch, compile_, matmul):
    compiled = compile_(lambda a, b: exponential(matmul(a, b)), dynamic=True)
    for rows, depth, columns in ((2, 3, 4), (5, 7, 6), (9, 2, 3)):
        a, b = torch.rand(rows, depth), torch.rand(depth, columns)
        same_with_gradients(torch, compiled, lambda a, b: (a @ b).exp(), a, b)
    assert len(compile_.graphs) == 1


@pytest.mark.parametrize(("options", "lengths"), [((11,), [0, 1, 18]), ((1, 50), [8, 12, 50])])
def test_other_sizes_are_specialised(torch, compile_, ops, options, lengths):
    compiled = compile_(lambda x: torch.ones(len(ops.head(x, *options))), dynamic=True)
    assert [len(compiled(torch.ones(size))) for size in (8, 12, 200)] == lengths
    assert len(compile_.graphs) == 3


def test_the_size_of_a_strided_image_stays_symbolic(torch, compile_, conv):
    w = torch.rand(2, 3, 3, 5)
    compiled = compile_(lambda x: conv(x, w, 2, 3, 1, 0).mean((2, 3)), dynamic=True)
    for height, width in zip(range(9, 21), range(40, 16, -2), strict=True):
        x = torch.rand(4, 3, height, width)
        torch.testing.assert_close(
            compiled(x), torch.conv2d(x, w, None, (2, 3), (1, 0)).mean((2, 3))
        )
    assert len(compile_.graphs) == 1


def test_an_extent_that_depends_on_two_sizes(torch, compile_, ops):
    compiled = compile_(lambda x: torch.ones(len(ops.head(x, 2))), dynamic=True)
    shapes = (3, 5), (7, 5), (7, 9), (4, 9)
    assert [len(compiled(torch.ones(shape))) for shape in shapes] == [7, 17, 31, 18]


def test_a_length_that_depends_on_the_data(torch, compile_, ops):
    compiled = compile_(lambda x: ops.scaled(positives(x), 2), dynamic=True)
    for values in ([1.0, -2, 3], [-1.0, 2, 3, 4, 5], [-1.0, -1]):
        same_with_gradients(torch, compiled, lambda x: 2 * x[x > 0], torch.tensor(values))
    assert len(compile_.graphs) == 1


def test_several_outputs_and_a_forwarded_input(torch, compile_, ops):
    compiled = compile_(lambda x: sum(ops.powers(x)))
    same_with_gradients(torch, compiled, lambda x: x.exp() + x * x + x, torch.rand(4).double())


@pytest.mark.parametrize("reads", [False, True])
def test_grad_may_use_what_the_run_found(torch, compile_, ops, reads):
    compiled = compile_(lambda x: ops.by_first(x, reads))
    same_with_gradients(torch, compiled, lambda x: x * x[0].detach(), torch.rand(4) + 2)


def test_no_gradient_is_zeros_and_no_grad_method_fails_only_at_backward(torch, compile_, ops):
    a, b = (torch.ones(2, dtype=torch.float64, requires_grad=True) for _ in "ab")
    compile_(lambda a, b: ops.times(a, b, fault="none_for_b"))(a, b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([1, 1], [0, 0])
    y = compile_(ops.head)(a)
    with pytest.raises(extdeps.OpError, match="head: it has no gradient"):
        y.sum().backward()


def test_every_kind_of_argument_reaches_the_op(torch, compile_, ops):
    def echoes(x):
        return ops.echo([x, x], x, **ECHOED), ops.echo([x]), ops.echo(x, "another overload")

    assert compile_(echoes)(torch.ones(3)) == echoes(torch.ones(3))


def test_two_calls_without_inputs_are_not_merged(torch, compile_, ops):
    compiled = compile_(lambda x: x * (ops.count([], True, like=x) - ops.count([], True, like=x)))
    assert compiled(torch.ones(1, requires_grad=True)) == -1


def test_writing_into_tensors_is_declared(torch, compile_, matmul):
    def step(x, total, product):
        extdeps.code([x], [total], ACCUMULATE)
        return matmul(total, x, out=product) + 1

    x, total, product = torch.eye(2), torch.ones(2, 2), torch.empty(2, 2)
    assert compile_(step)(x, total, product).tolist() == [[3, 2], [2, 3]]
    assert total.tolist() == product.tolist() == [[2, 1], [1, 2]]


def test_what_a_graph_would_lose_is_refused_or_breaks_it(torch, compile_, ops):
    from torch.fx.experimental.proxy_tensor import make_fx

    def by_inline_code(x):
        extdeps.code((), "int32", [x], "@alias(x, in0) @x(0) = 0; @out() = 0;")

    for clear, reason in ((ops.clear, "no outputs"), (by_inline_code, "writes into an input")):
        with pytest.raises(extdeps.ArgumentValueError, match=reason):
            make_fx(clear)(torch.ones(1))
        compiled = compile_(lambda x, clear=clear: clear(x) or x + 2, fullgraph=False)
        assert compiled(torch.ones(1)) == 2


def test_mistakes_and_numpy_behave_as_without_the_compiler(torch, compile_, matmul):
    with pytest.raises(extdeps.ArgumentValueError, match="a's columns"):
        compile_(lambda x: matmul(x, x), fullgraph=False)(torch.ones(2, 3))
    values = torch.eye(2).numpy()
    assert type(compile_(lambda a: matmul(a, a), fullgraph=False)(values)) is type(values)


def test_ops_as_attributes_of_a_module(torch, compile_, matmul):
    class Power(torch.nn.Module):
        of_class = matmul

        def __init__(self):
            super().__init__()
            self.mkl, self.of_object = extdeps.load("mkl"), matmul

        def forward(self, x):
            return self.mkl.matmul(self.of_class(self.of_object(x, x), x), x)

    x = torch.full((1, 1), 2.0)
    assert Power()(x) == compile_(Power())(x) == 16


def test_one_function_with_different_ops(torch, compile_, ops):
    compiled, x = compile_(lambda op, x: op(x, 2)), torch.ones(4)
    assert [compiled(op, x).tolist() for op in (ops.scaled, ops.head)] == [[2] * 4, [1] * 2]


@pytest.mark.parametrize(
    "options", [{}, {"pre_dispatch": True}, {"tracing_mode": "fake"}, {"tracing_mode": "symbolic"}]
)
def test_make_fx_forward_and_backward(torch, matmul, options):
    from torch.fx.experimental.proxy_tensor import make_fx

    def slope(x):
        return torch.autograd.grad(matmul(x, x).sin().sum(), x)

    graph = make_fx(slope, **options)(torch.rand(2, 2, requires_grad=True))
    x = torch.rand(2, 2, requires_grad=True)
    torch.testing.assert_close(graph(x), torch.autograd.grad((x @ x).sin().sum(), x))


def test_a_trace_keeps_a_call_on_constants(torch, matmul):
    from torch.fx.experimental.proxy_tensor import make_fx

    constant = torch.ones(2, 2)
    graph = make_fx(lambda x: x + matmul(constant, 2 * constant.numpy()))(constant * 0)
    assert graph(constant).tolist() == [[5, 5]] * 2


@pytest.mark.parametrize("strict", [False, True])
def test_export_with_a_symbolic_batch(torch, conv, strict):
    w = torch.rand(2, 3, 2, 2)
    module = as_module(torch, lambda x: exponential(conv(x, w, 2, 2), 0.1))
    shapes = ({0: torch.export.Dim("batch", max=1000)},)
    program = torch.export.export(
        module, (torch.rand(4, 3, 6, 6),), dynamic_shapes=shapes, strict=strict
    )
    x = torch.rand(7, 3, 6, 6)
    same_with_gradients(
        torch, program.module(), lambda x: (torch.conv2d(x, w, None, 2) / 10).exp(), x
    )
    torch.testing.assert_close(program.run_decompositions().module()(x), module(x))


def test_vmap_of_an_exported_program(torch, matmul):
    program = torch.export.export(as_module(torch, lambda x: matmul(x, x)), (torch.eye(2),))
    x = torch.rand(3, 2, 2)
    torch.testing.assert_close(torch.vmap(program.module())(x), x @ x)


def test_an_exported_program_runs_in_another_process(torch, matmul, tmp_path):
    program = torch.export.export(as_module(torch, lambda x: matmul(x, x)), (torch.eye(2),))
    torch.export.save(program, tmp_path / "square.pt2")
    script = f"""
        import extdeps, torch
        extdeps.load("mkl")
        print(torch.export.load("{tmp_path}/square.pt2").module()(3 * torch.eye(2)).tolist())
    """
    assert run_python(script) == "[[9.0, 0.0], [0.0, 9.0]]"


def test_the_text_that_graphs_store(torch, matmul):
    version = extdeps.load("mkl").library.version
    arguments = '[{"is":"array"},{"is":"array"},true,{"is":"default"}]'
    text = f'[1,"mkl==%s/mkl_matmul",0,{arguments},null,false]'
    a, operator = torch.rand(3, 2), torch.ops.extdeps.mkl_matmul
    torch.testing.assert_close(operator([a, a], [], text % version), [a.T @ a])
    with pytest.raises(extdeps.LoadError, match="has not loaded"):
        operator([a, a], [], text % "0.1")
    with pytest.raises(extdeps.ArgumentValueError, match="do not fit"):
        operator([a], [], text % version)
    with pytest.raises(extdeps.ArgumentValueError, match="a later release"):
        operator([a, a], [], text.replace("1", "3", 1) % version)


def test_meta_and_fake_tensors(torch, conv):
    with torch._subclasses.FakeTensorMode():
        fakes = [torch.empty(2, 3, 8, 8, requires_grad=True), torch.empty(5, 3, 3, 3)]
    metas = [torch.empty(x.shape, device="meta", requires_grad=True) for x in fakes]
    for x, w in (fakes, metas):
        y = exponential(conv(x, w))
        assert (type(y), y.device, y.shape) == (type(x), x.device, (2, 5, 6, 6))
        assert torch.autograd.grad(y.sum(), x)[0].shape == x.shape
        with pytest.raises(extdeps.ArgumentValueError, match="channels"):
            conv(x, w[:, :2])
    with pytest.raises(extdeps.ArgumentValueError, match="depends on the data"):
        positives(torch.empty(3, device="meta"))


SHIPPED = {
    "matmul": ((3, 4), (4, 5), ()),
    "conv": ((2, 3, 6, 6), (4, 3, 3, 3), ()),
    "conv_backward_x": ((4, 3, 3, 3), (2, 4, 4, 4), (6, 6)),
    "conv_backward_w": ((2, 3, 6, 6), (2, 4, 4, 4), (3, 3)),
}


@pytest.mark.parametrize("name", [*SHIPPED, "out"])
def test_opcheck(torch, name):
    from torch.fx.experimental.proxy_tensor import make_fx

    mkl, (first, second, options) = extdeps.load("mkl"), SHIPPED.get(name, SHIPPED["matmul"])
    assert {f"mkl_{one}" for one in SHIPPED} == {one for one in dir(mkl) if one.startswith("mkl_")}
    tensors = [torch.rand(shape, requires_grad=name != "out") for shape in (first, second)]
    keywords = {"out": torch.empty(3, 5)} if name == "out" else {}
    op = getattr(mkl, name, mkl.matmul)
    graph = make_fx(lambda a, b: op(a, b, *options, **keywords))(*tensors).graph
    (node,) = (one for one in graph.nodes if str(one.target).startswith("extdeps."))
    arguments = tensors, *node.args[1:3], *([list(keywords.values())] if keywords else [])
    assert set(torch.library.opcheck(node.target, arguments).values()) == {"SUCCESS"}


def test_compiling_is_the_first_use_and_torch_comes_last():
    script = """
        import extdeps, sys
        mkl, code = extdeps.load("mkl"), extdeps.code
        assert "torch" not in sys.modules
        import torch
        source = "@out() = @in0(0, 0);"
        first = lambda x: code((), x.dtype, [mkl.matmul(x, x)], cpu_src=source)
        print(torch.compile(first, fullgraph=True, backend="eager")(torch.ones(2, 2)).item())
    """
    assert run_python(script) == "2.0"

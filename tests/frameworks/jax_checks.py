"""JAX's transforms. test_other_libraries.py runs these in a child."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.edited_ops import builds_around_an_edit
from support.traced_ops import EACH, ECHOED, exponential, positives

import extdeps

A = jnp.arange(16.0).reshape(4, 4) / 16


def close(ours, theirs):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-3, 1e-4), ours, theirs)


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


def test_arrays_come_back_as_jax_arrays(matmul):
    first, second = matmul(A, A), matmul(A, A.T)
    assert isinstance(first, jax.Array)
    close([first, second], [A @ A, A @ A.T])
    fill = 'out_p[0] = in0_p[0] + data["k"];'
    scalars = [extdeps.code((), "float32", [A], cpu_src=fill, data={"k": k}) for k in (1, 2)]
    assert scalars == [1, 2] and jnp.zeros(()) == 0
    close(jax.jit(lambda x: x + matmul(A, A))(A), A + A @ A)


def test_transforms_and_their_combinations(conv, matmul):
    def ours(x, w, b):
        return (matmul(jnp.tanh(conv(x, w, 2, 1)).reshape(len(x), -1), b) ** 2).sum()

    def theirs(x, w, b):
        return ((jnp.tanh(jax.lax.conv(x, w, (2, 1), "VALID")).reshape(len(x), -1) @ b) ** 2).sum()

    random = np.random.default_rng(0)
    x, w, b = (random.normal(0, 0.5, s).astype("f4") for s in ((2, 3, 5, 4), (2, 3, 3, 3), (8, 2)))
    for transform in (
        lambda f: jax.jit(f)(x, w, b),
        lambda f: jax.grad(f, (0, 1, 2))(x, w, b),
        lambda f: jax.vmap(f, (1, None, 0))(x[None], w, np.stack([b, -b])),
        lambda f: jax.jit(jax.vmap(jax.grad(f, 1), (0, None, None)))(x[:, None], w, b),
        lambda f: jax.jit(jax.grad(lambda w: (jax.grad(f)(x, w, b) ** 2).sum()))(w),
        lambda f: jax.jit(jax.grad(jax.checkpoint(f)))(x, w, b),
    ):
        close(transform(ours), transform(theirs))


def test_inline_code_in_a_loop():
    def repeated(function):
        return lambda x: jax.lax.fori_loop(0, 3, lambda _, x: function(x), x).sum()

    ours, theirs = repeated(lambda x: exponential(x, -0.5)), repeated(lambda x: jnp.exp(-x / 2))
    close(jax.jit(jax.value_and_grad(ours))(A), jax.value_and_grad(theirs)(A))


def test_no_python_runs(ops, monkeypatch):
    step = jax.jit(jax.grad(lambda x: exponential(ops.scaled(x, 3), 0.25).sum())).lower(A)
    assert "extdeps_op" in step.as_text() and "callback" not in step.as_text()
    monkeypatch.setattr("extdeps.runtime.provider.OpProvider.kernel", sys.exit)
    close(step.compile()(A), 0.75 * jnp.exp(0.75 * A))


def test_custom_ops(ops, x64):
    x = jnp.linspace(0.5, 1, 4)
    slope = jax.jit(jax.grad(lambda x: sum(ops.powers(x)).sum()))
    close(slope(x), jnp.exp(x) + 2 * x + 1)
    close(jax.grad(lambda b: ops.times(x, b, fault="none_for_b").sum())(x), 0 * x)


@pytest.mark.parametrize("reads", [False, True])
def test_grad_may_use_what_the_run_found(ops, reads):
    close(jax.jit(jax.grad(lambda x: ops.by_first(x, reads).sum()))(A + 2), 2 + 0 * A)


def test_a_complex_gradient_follows_jax():
    forward = EACH + "out_p[i] = in0_p[i] * in0_p[i];"
    backward = EACH + "out_p[i] = dout_p[i] * std::conj(in0_p[i] + in0_p[i]);"

    def square(z):
        return extdeps.code(z.shape, z.dtype, [z], forward, [backward], "#include <complex>")

    z = jnp.array([1 + 2j, 3 - 1j])
    close(*(jax.grad(lambda z, f=f: f(z).imag.sum())(z) for f in (square, jnp.square)))


def test_every_kind_of_argument_reaches_the_op(ops):
    def echoes(x):
        return ops.echo([x, x], x, **ECHOED), ops.echo([x]), ops.echo(x, "another overload")

    assert jax.jit(echoes)(A) == echoes(A)


def test_two_calls_without_inputs_are_not_merged(ops):
    difference = jax.jit(lambda x: ops.count([], True, like=x) - ops.count([], True, like=x))
    assert abs(difference(A)) == 1


def test_each_build_of_an_op_keeps_its_code(tmp_path):
    old, new = builds_around_an_edit(tmp_path, "#define K 2", "#define K 30")
    assert jax.jit(lambda x: (old(x), new(x)))(jnp.ones(1)) == (2, 30)


def test_refusals(matmul, ops):
    for function, words in (
        (lambda x: matmul(x, x, out=x), "writes into existing"),
        (lambda x: matmul(x, x[:3]), "a's columns"),
        (lambda x: matmul(x, np.ones((4, 4))), "JAX_ENABLE_X64"),
        (lambda x: extdeps.code(1, "float64", [x], "@out(0) = 1;"), "JAX_ENABLE_X64"),
        (lambda x: positives(x[0]), "depends on the data"),
        (lambda x: ops.scaled(x, x[0, 0]), "must be a number"),
        (ops.clear, "no outputs"),
    ):
        with pytest.raises(extdeps.ArgumentError, match=words):
            jax.jit(function)(A)
    with pytest.raises(extdeps.ArgumentError, match="read-only"):
        matmul(A, A, out=A)
    with pytest.raises(extdeps.ArgumentError, match="JAX_ENABLE_X64"):
        extdeps.code(1, "float64", [A], "@out(0) = 1;")
    with pytest.raises(extdeps.CompileError, match="cpu_src:1"):
        jax.jit(lambda x: extdeps.code(1, x.dtype, [x], "mistake;"))(A)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jacfwd(lambda x: matmul(x, x))(A)


def test_a_failure_while_running_names_the_op(ops):
    with pytest.raises(jax.errors.JaxRuntimeError, match="head: it has no gradient"):
        jax.jit(jax.grad(lambda x: ops.head(x).sum()))(A).block_until_ready()

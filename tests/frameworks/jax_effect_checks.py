"""State, writes and several devices under JAX. test_other_libraries.py runs these in a child."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from support.op_programs import SIDE, generate
from support.traced_ops import EACH

import extdeps

jax.config.update("jax_num_cpu_devices", 2)


def close(ours, theirs):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), ours, theirs)


def outcome(stateful, function, *arguments):
    """Of two calls, so that a constant shows: the results, and the count of runs."""
    stateful.restart()
    return [function(*arguments) for _ in range(2)], stateful.restart()


def times(x, w):
    sources = [EACH + f"out_p[i] = dout_p[i] * in{other}_p[i];" for other in (1, 0)]
    return extdeps.code(x.shape, x.dtype, [x, w], EACH + "out_p[i] = in0_p[i] * in1_p[i];", sources)


def mesh_of(kind):
    return jax.make_mesh((2,), ("rows",), axis_types=(kind,))


def test_each_call_is_made_once_and_in_its_turn(stateful):
    concrete = jnp.zeros(32)

    def step(x):
        stateful.tally(x)
        first, second = stateful.tally(x), stateful.tally(x)
        constants = stateful.tally(concrete) + stateful.noise([32]) + stateful.noise([32], like=x)
        return (stateful.dropout(second * 10 - first) * constants).sum()

    x = jnp.linspace(0, 1, 32)
    close(outcome(stateful, jax.jit(step), x), outcome(stateful, step, x))
    eager = outcome(stateful, jax.value_and_grad(step), x)
    for wrap in (jax.jit, jax.checkpoint, lambda f: jax.jit(jax.checkpoint(f))):
        close(outcome(stateful, jax.value_and_grad(wrap(step)), x), eager)
        close(outcome(stateful, jax.jit(jax.value_and_grad(wrap(step))), x), eager)


def test_a_call_on_plain_arrays_waits_for_those_under_way(stateful):
    slow = jax.jit(lambda x: stateful.tally(jnp.linalg.matrix_power(x, 15)))
    assert outcome(stateful, slow, jnp.eye(512))[1] == 2


def test_the_mask_is_kept_even_where_the_result_hides_it(stateful):
    wanted = stateful.dropout(np.ones(64, "f4"))
    slope = jax.grad(lambda x: stateful.dropout(x).sum())
    for function in (slope, jax.jit(slope), lambda x: jax.jacrev(stateful.dropout)(x).diagonal()):
        stateful.restart()
        close(function(jnp.zeros(64)), wanted)
    y, pull_back = jax.vjp(stateful.dropout, jnp.ones(64))
    for _ in range(20):
        slope(jnp.zeros(64))
        close(pull_back(jnp.ones(64))[0], y)


def test_op_objects_are_dropped_in_the_end(stateful):
    _, pull_back = jax.vjp(stateful.tally, jnp.ones(1))
    slope, large = jax.jit(jax.grad(lambda x: stateful.tally(x).sum())), jnp.ones(4 << 20)
    for _ in range(10):
        slope(large).block_until_ready()
    with pytest.raises(Exception, match="no longer kept"):
        jax.block_until_ready(pull_back(jnp.ones(1)))
    close(slope(jnp.ones(1)), 1)


def test_vmap_makes_a_call_for_each_item(stateful):
    x, shared = jnp.ones((2, 3, 8)), jnp.ones(8)
    for item in (
        lambda x: stateful.noise([8], like=x),
        lambda x: stateful.noise([8]),
        lambda x: stateful.tally(shared),
        jax.grad(lambda x: stateful.dropout(x).sum()),
    ):
        wanted = outcome(stateful, lambda f=item: np.array([[f(a) for a in b] for b in x]))
        for batched in (jax.vmap(jax.vmap(item)), jax.jit(jax.vmap(jax.vmap(jax.jit(item))))):
            found = outcome(stateful, batched, x)
            close(np.sort(found[0], None), np.sort(wanted[0], None))
            assert found[1] == wanted[1]


def test_a_call_is_not_moved_out_of_a_loop(stateful):
    def turn(total, w):
        jax.jit(stateful.tally)(w), stateful.tally(w)
        return jnp.sin(total) + (stateful.dropout(w) * stateful.noise([16])).sum()

    def unrolled(w):
        return turn(turn(turn(0.0, w), w), w)

    def looped(w):
        return jax.lax.fori_loop(0, 3, lambda _, total: turn(total, w), 0.0)

    eager = outcome(stateful, jax.value_and_grad(unrolled), jnp.ones(16))
    for function in (jax.value_and_grad(looped), jax.jit(jax.value_and_grad(looped))):
        close(outcome(stateful, function, jnp.ones(16)), eager)


def test_a_failure_does_not_spoil_later_calls():
    def step(x):
        source = "extdeps::declare_stateful(); ASSERT(*in0_p >= 0); @out() = *in0_p;"
        return extdeps.code((), x.dtype, [x @ x @ x], source)

    step, good = jax.jit(step), jnp.eye(500)
    for _ in range(2):
        with pytest.raises(jax.errors.JaxRuntimeError, match="check failed"):
            step(-good).block_until_ready()
        assert step(good) == 1


def test_a_transform_outside_jit_compiles_once(matmul, caplog):
    x = jnp.ones((3, 2, 2))
    slopes = jax.vmap(jax.grad(lambda x: matmul(x, x).sum()))
    close(slopes(x), 4 * x)
    with jax.log_compiles():
        slopes(x)
    assert "Compiling" not in caplog.text


def test_an_array_that_is_given_twice_stays_one_under_vmap():
    def is_same(x):
        return extdeps.code((), "bool", [x, x], "@out() = in0_p == in1_p;")

    assert jax.vmap(is_same)(jnp.ones((3, 2))).all()


def test_a_checkpoint_of_a_pure_op_without_inputs():
    def scaled(x):
        source = "extdeps::declare_pure(); @out() = 3;"
        return x * extdeps.code((), "float32", cpu_src=source, like=x)

    assert jax.grad(jax.checkpoint(scaled))(1.0) == 3


@pytest.mark.parametrize("length", [1, 1 << 16])
def test_an_eager_write_into_an_array_is_an_error(writing, length):
    assert writing.clip(jnp.ones(length), 1).sum() == length
    with pytest.raises(extdeps.ArgumentValueError, match="wrote into x, which is read-only"):
        writing.clip(jnp.full(length, 2.0), 1)


def test_a_write_into_an_input_is_caught_though_the_output_is_unused(writing):
    def step(x):
        y = x + 0.5
        writing.clip(y, 2)
        return y

    assert jax.jit(step)(jnp.ones(1)) == 1.5
    with pytest.raises(jax.errors.JaxRuntimeError, match="wrote into its input x"):
        jax.jit(step)(jnp.full(1, 3.0)).block_until_ready()
    with pytest.raises(extdeps.ArgumentValueError, match="it has no outputs"):
        jax.jit(writing.accumulate)(jnp.ones(1), jnp.ones(1))


@pytest.mark.parametrize("wrap", [jax.jit, lambda function: function])
def test_a_second_derivative_through_a_stored_value_is_refused(writing, wrap):
    assert wrap(jax.grad(writing.square))(2.0) == 4
    with pytest.raises(jax.errors.JaxRuntimeError, match="may use a value that run"):
        wrap(jax.grad(jax.grad(writing.square)))(2.0).block_until_ready()
    assert wrap(jax.grad(jax.grad(jax.grad(lambda x: writing.scale(x, 2) ** 3))))(1.0) == 48


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("check_vma", [True, False])
def test_a_shared_arrays_gradient_under_shard_map(matmul, kind, check_vma):
    mesh = mesh_of(kind)
    x = jax.device_put(jnp.arange(8.0).reshape(4, 2), NamedSharding(mesh, P("rows")))
    w = jax.device_put(jnp.arange(4.0).reshape(2, 2), NamedSharding(mesh, P()))

    def gradients(function):
        specs = {"in_specs": (P("rows"), P()), "out_specs": P("rows"), "check_vma": check_vma}
        mapped = jax.shard_map(function, mesh=mesh, **specs)
        with jax.set_mesh(mesh):
            return jax.jit(jax.value_and_grad(lambda x, w: (mapped(x, w) ** 2).sum(), (0, 1)))(x, w)

    close(gradients(times), gradients(jnp.multiply))
    close(gradients(lambda x, w: matmul(x, matmul(w, w))), gradients(lambda x, w: x @ (w @ w)))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_several_devices_without_jit_and_under_vmap(kind):
    mesh = mesh_of(kind)
    x = jax.device_put(jnp.arange(8.0).reshape(4, 2), NamedSharding(mesh, P("rows")))
    with jax.set_mesh(mesh):
        square = lambda x: times(x, x)  # noqa: E731
        mapped = jax.shard_map(square, in_specs=P("rows"), out_specs=P("rows"))
        for function in (square, mapped, jax.jit(jax.vmap(square))):
            close(function(x), x * x)
            close(jax.grad(lambda x, f=function: f(x).sum())(x), 2 * x)


def test_a_result_varies_as_its_inputs_do():
    mesh = mesh_of(AxisType.Auto)
    mapped = jax.shard_map(lambda x: times(x, x), mesh=mesh, in_specs=P("rows"), out_specs=P())
    with pytest.raises(ValueError, match="replicat"):
        jax.jit(mapped)(jnp.arange(4.0))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_split_arrays(matmul, writing, kind):
    mesh = mesh_of(kind)
    x = jax.device_put(jnp.arange(8.0).reshape(4, 2), NamedSharding(mesh, P("rows")))
    w = jnp.arange(6.0).reshape(2, 3)

    def ours(x, w):
        writing.scale(x, 2)
        return matmul(times(x, x), w)

    def theirs(x, w):
        return (x * x) @ w

    with jax.set_mesh(mesh):
        results = [jax.jit(function)(x, w) for function in (ours, theirs)]
        slopes = [
            jax.jit(jax.grad(lambda *a, f=f: f(*a).sum(), (0, 1)))(x, w) for f in (ours, theirs)
        ]
    close([results[0], slopes[0]], [results[1], slopes[1]])
    if kind == AxisType.Explicit:
        assert jax.typeof(results[0]) == jax.typeof(results[1])


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_state_on_several_devices(stateful, kind):
    mesh = mesh_of(kind)
    x = jax.device_put(jnp.ones(64), NamedSharding(mesh, P("rows")))
    with jax.set_mesh(mesh):
        with pytest.raises(extdeps.ArgumentValueError, match="inside a shard_map"):
            jax.jit(stateful.dropout)(x)
        mapped = jax.shard_map(stateful.dropout, in_specs=P("rows"), out_specs=P("rows"))
        y, slope = jax.jit(lambda x: (lambda y, back: (y, *back(x)))(*jax.vjp(mapped, x)))(x)
    close(slope, y)


@pytest.mark.parametrize("seed", range(6))
def test_generated_programs_give_what_they_give_eagerly(stateful, seed):
    def with_slopes(function):
        return jax.value_and_grad(function, (0, 1))

    def in_a_loop(*inputs):
        return jax.lax.fori_loop(0, 1, lambda _, total: total + program(*inputs), 0.0)

    def in_a_batch(*inputs):
        return jax.vmap(program)(*(x[None] for x in inputs))[0]

    (program, text), (checkpointed, _) = generate(seed), generate(seed, jax.checkpoint)
    inputs = np.random.default_rng(seed).random((2, SIDE, SIDE), "f4")
    print(text)
    of_numpy = outcome(stateful, program, *inputs)
    close(outcome(stateful, jax.jit(program), *inputs), of_numpy)
    wanted = outcome(stateful, with_slopes(program), *inputs)
    close([value for value, _ in wanted[0]], of_numpy[0])
    for function in (program, checkpointed, in_a_loop, in_a_batch):
        close(outcome(stateful, jax.jit(with_slopes(function)), *inputs), wanted)

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.test_util import check_grads
from oracle import assert_same
from processes import output_of, start_python

import jax_segops as so

RNG = np.random.default_rng(0)
IDS = RNG.integers(-1, 6, 30, np.int32)  # Of 7 segments, so one is empty.


def distinct(*shape):
    return (RNG.permutation(np.prod(shape)).reshape(shape) / 16).astype(np.float32)


@pytest.mark.parametrize("extreme", [so.segment_max, so.segment_min])
def test_to_second_order(extreme, implementation, x64):
    def f(x, fill):
        return extreme(x, IDS, 7, fill_value=fill, implementation=implementation) ** 2

    check_grads(jax.jit(f), (distinct(30, 2).astype(np.float64), 1.5), order=2)


@pytest.mark.parametrize("name", ["segment_max", "segment_min"])
@pytest.mark.parametrize("shape", [(30,), (30, 3), (30, 5, 4)])
@pytest.mark.parametrize("mode", [None, "clip"])
def test_same_as_jax_ops_without_ties(name, shape, mode, implementation):
    data, ids, cotangent = distinct(*shape), np.arange(30) % 7 - 1, distinct(6, *shape[1:]) + 1

    def both_ways(f, **options):
        values, pull_back = jax.vjp(lambda x: f(x, ids, 6, **options), data)
        return values, pull_back(cotangent)

    ours = both_ways(getattr(so, name), mode=mode, implementation=implementation)
    ids = ids.clip(0) if mode else ids
    assert_same(ours, both_ways(getattr(jax.ops, name)))


def test_all_goes_to_the_first_of_a_tie_and_nothing_to_the_rest(implementation):
    data, ids = jnp.array([2, 2, np.nan, 1, 9, 9]), jnp.array([0, 0, 1, 1, 1, 5])
    where = jnp.arange(6) != 4

    def pool(x):
        return so.segment_max(x, ids, 3, where=where, skip_nan=True, implementation=implementation)

    (gradient,) = jax.vjp(pool, data)[1](jnp.array([3, 4, np.nan]))
    assert gradient.tolist() == [3, 0, 0, 4, 0, 0]
    assert jax.jvp(pool, (data,), (jnp.arange(1.0, 7),))[1].tolist() == [1, 4, 0]


@pytest.mark.parametrize("ids_shape", [(30,), (2, 30, 3), (1, 30, 3)])
def test_inner_axis_and_ids_per_element(ids_shape, implementation):
    data, ids = distinct(2, 30, 3), RNG.integers(0, 4, ids_shape, np.int32)

    def pool(x):
        return so.segment_max(x, ids, 4, axis=1, return_index=True, implementation=implementation)

    expected = np.zeros_like(data)
    np.put_along_axis(expected, np.asarray(pool(data)[1]), 1, 1)
    assert_same(jax.grad(lambda x: pool(x)[0].sum())(data), expected)


def loss_with(pool):
    return lambda x, ids: (jnp.maximum(pool(x, ids, 7), 0) ** 2).sum()


def scanned(loss):
    return lambda x, ids: lax.scan(
        lambda total, s: (total + loss(x * s, ids), None), 0.0, jnp.float32([1, 2])
    )[0]


WAYS = {
    "vmap of grad": lambda f: jax.vmap(jax.grad(f), (2, None))(X, IDS),
    "grad of vmap": lambda f: jax.grad(lambda x: jax.vmap(f, (2, 0))(x, MANY_IDS).sum())(X),
    "shared data": lambda f: jax.grad(lambda x: jax.vmap(f, (None, 0))(x, MANY_IDS).sum())(X),
    "scan": lambda f: jax.grad(scanned(f))(X, IDS),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(f))(X, IDS),
    "hessian": lambda f: jax.hessian(f)(X[:, 0, 0], IDS),
    "reverse twice": lambda f: jax.jacrev(jax.jacrev(f))(X[:, :, 0], IDS),
}
X, MANY_IDS = distinct(30, 4, 2) + 1, np.stack([IDS, IDS[::-1]])


@pytest.mark.parametrize("way", WAYS)
def test_composes(way, implementation):
    ours = loss_with(lambda *args: so.segment_max(*args, implementation=implementation))
    result, expected = jax.jit(
        lambda: (WAYS[way](ours), WAYS[way](loss_with(jax.ops.segment_max)))
    )()
    np.testing.assert_array_equal(result, expected)


CONTROL_FLOW = {
    "map": lambda f: lambda x: lax.map(f, x[None]).sum(),
    "scan": lambda f: lambda x: lax.scan(lambda total, _: (total + f(x), None), 0.0, length=1)[0],
    "fori_loop": lambda f: lambda x: lax.fori_loop(0, 1, lambda _, total: total + f(x), 0.0),
    "while_loop": lambda f: (
        lambda x: lax.while_loop(lambda c: c[0] < 1, lambda c: (c[0] + 1, f(x)), (0, 0.0))[1]
    ),
    "cond": lambda f: lambda x: lax.cond(x[0] > 0, f, jnp.sum, x),
    "checkpoint": jax.checkpoint,
}


@pytest.mark.parametrize("construct", CONTROL_FLOW)
def test_every_order_under_control_flow(construct, implementation):
    def loss(x):
        options = {"fill_value": x[2], "implementation": implementation}
        return (so.segment_max(x[:2], jnp.array([0, 0]), 2, **options) ** 3).sum()

    forward, reverse = jax.jacfwd, jax.jacfwd if construct == "while_loop" else jax.jacrev

    def derivatives(f):
        second = [forward(reverse(f)), reverse(forward(f)), reverse(reverse(f))]
        return jax.jit(lambda x: [d(x) for d in (reverse(f), *second, reverse(second[0]))])(x)

    x = jnp.array([1.0, 3.0, 2.0])
    expected = derivatives(lambda x: x[1] ** 3 + x[2] ** 3)
    jax.tree.map(
        np.testing.assert_array_equal, derivatives(CONTROL_FLOW[construct](loss)), expected
    )


@pytest.mark.parametrize(("rows", "num_segments"), [(0, 2), (3, 0)])
def test_zero_sizes(rows, num_segments, implementation):
    def pool(x):
        return so.segment_max(x, jnp.zeros(rows, int), num_segments, implementation=implementation)

    for jacobian in (jax.jacfwd, jax.jacrev):
        assert jacobian(pool)(jnp.ones(rows)).shape == (num_segments, rows)


def test_the_backward_pass_keeps_only_integers(implementation):
    _, pull_back = jax.vjp(lambda x: so.segment_max(x, IDS, 7, implementation=implementation), X)
    assert {x.dtype.kind for x in jax.tree.leaves(pull_back)} == {"i"}


def test_indices_have_no_tangent(implementation):
    def f(x):
        winners = so.segment_argmax(x, jnp.array([0, 0, 1]), 2, implementation=implementation)
        return x[winners].sum() + x[so.nonzero(x, implementation=implementation)].sum()

    assert jax.grad(f)(jnp.array([0.0, 2.0, 3.0])).tolist() == [0, 2, 2]


@pytest.mark.cpu_kernels
def test_the_same_bits_at_any_number_of_threads():
    processes = [
        start_python("gradient_bits.py", PJRT_NPROC=threads, JAX_PLATFORMS="cpu")
        for threads in "127"
    ]
    one, two, seven = (output_of(process).split() for process in processes)
    assert len(one) == 6
    assert one == two == seven

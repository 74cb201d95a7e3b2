import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from jax import lax
from meshes import BOTH, check, put
from oracle import assert_same

import jax_segops as so


def expected_top_k(x, k, axis=-1, *, largest=True, where=True, **options):
    axis, where = axis % x.ndim, np.broadcast_to(where, x.shape)
    options |= {"k": k, "axis": axis, "smallest": not largest, "where": where}
    results = oracle.top_k(x, np.zeros(x.shape[axis], int), 1, **options)
    return tuple(result.squeeze(axis) for result in results)


@pytest.mark.parametrize("dtype", inputs.DTYPES)
@pytest.mark.parametrize(("shape", "k"), [((300,), 40), ((50, 64), 2), ((9, 5), 7)])
def test_the_order_is_that_of_segments(shape, k, dtype, implementation, x64):
    rng = np.random.default_rng(0)
    x, where = inputs.values(rng, shape, dtype), rng.random(shape[-1]) < 0.7
    for options in [{}, {"largest": False, "skip_nan": True}, {"where": where}]:
        found = so.top_k(x, k, implementation=implementation, **options)
        assert_same(found, expected_top_k(x, k, **options))


@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [((4, 9, 3), 1, 2), ((9, 3), 0, 1), ((2, 0), 1, 2), ((0, 3), 1, 2), ((2, 3), -1, 0)],
)
def test_shapes(shape, axis, k, implementation):
    x = inputs.values(np.random.default_rng(0), shape, np.float32)
    for where in (None, False, x > 0):
        found = so.top_k(x, k, axis=axis, where=where, implementation=implementation)
        assert_same(found, expected_top_k(x, k, axis, where=True if where is None else where))


def test_it_is_a_drop_in_with_its_derivatives(implementation):
    x = np.float32(np.random.default_rng(0).integers(1, 9, (3, 4, 20)))

    def derivatives(top_k):
        return jax.vmap(top_k, 1)(x), jax.grad(lambda x: (top_k(x)[0] ** 2).sum())(x)

    ours = derivatives(lambda x: so.top_k(x, 3, implementation=implementation))
    assert_same(ours, derivatives(lambda x: tuple(lax.top_k(x, 3))))


def test_ties_keep_their_order_whatever_is_stable_says():
    assert so.top_k(np.float32([1, 2, 2]), 2, is_stable=False)[1].tolist() == [1, 2]


def test_missing_places_get_the_fill_value(implementation):
    found = so.top_k(jnp.array([1, 2]), 3, fill_value=-7, implementation=implementation)
    assert [x.tolist() for x in found] == [[2, 1, -7], [1, 0, 2]]


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(("spec", "most"), [((BOTH, None), 0), ((None, BOTH), 8 * 4 * 3)])
def test_sharded(mesh, spec, most):
    x = inputs.whole_numbers(np.random.default_rng(0), (8, 1000))
    check(lambda x: so.top_k(x, 3), [put(mesh, x, *spec)], expected_top_k(x, 3), most=most)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"operand": 1.0}, ValueError, "operand must have an axis"),
        ({"operand": [1.0]}, TypeError, "operand must be an array"),
        ({"operand": np.ones(3, np.complex64)}, TypeError, "operand must be ordered"),
        ({"k": -1}, ValueError, "k must not be negative"),
        ({"k": 2**31}, ValueError, "^k must be at most"),
        ({"axis": 2}, ValueError, "axis must be from -2 to 1 for operand"),
        ({"where": np.ones(2, bool)}, ValueError, r"where must broadcast to the shape \(2, 3\)"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        so.top_k(**{"operand": np.ones((2, 3)), "k": 1} | arguments)


@pytest.mark.cpu_kernels
def test_a_batch_of_masks_shares_the_operand():
    select = jax.jit(jax.vmap(lambda where, x: so.top_k(x, 2, where=where), (0, None)))
    with jax.default_device(jax.devices("cpu")[0]):
        compiled = select.lower(np.ones((2000, 200), bool), np.ones(200, np.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2000 * 200


@pytest.mark.parametrize("k", [40, 129, 9000])
@pytest.mark.parametrize("pattern", ["random", "rising", "periodic", "few values"])
def test_a_long_axis_is_cut_down_in_steps(pattern, k):
    rng, positions = np.random.default_rng(0), np.arange(150_001, dtype=np.int32)
    x = {
        "random": rng.permutation(positions),
        "rising": positions,
        "periodic": positions % 256,
        "few values": rng.integers(0, 3, len(positions), np.int32),
    }[pattern]
    _, indices = so.top_k(x, k)
    np.testing.assert_array_equal(indices, np.argsort(-x, kind="stable")[:k])

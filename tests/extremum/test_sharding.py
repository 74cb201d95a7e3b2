import inputs
import jax
import numpy as np
import oracle
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from meshes import BOTH, EXPLICIT, ROWS, SEGMENTS, check, make_mesh, pool, put, tied_problem
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.bool_])
@pytest.mark.parametrize("features", [(), (8,)])
def test_rows(mesh, dtype, features):
    data, ids = tied_problem((ROWS // 4, *features), dtype)
    with jax.enable_x64(dtype == np.float64):
        expected = oracle.segment_extreme(data, ids, SEGMENTS)
        args = put(mesh, data, BOTH), put(mesh, ids, BOTH)
        kernel = not (mesh.auto_axes and features)
        check(pool, args, expected, most=expected[0].size, kernel=kernel)


@pytest.mark.always
@pytest.mark.parametrize("choice", [None, "xla"])
def test_values_alone_keep_a_nan_from_any_shard(mesh, choice):
    data, ids = np.ones((ROWS, 4), np.float32), np.arange(ROWS, dtype=np.int32) % SEGMENTS
    data[np.arange(4) * (ROWS // 4), np.arange(4)] = np.nan

    def both(x, ids):
        return [
            f(x, ids, SEGMENTS, implementation=choice) for f in (so.segment_max, so.segment_min)
        ]

    expected = [oracle.segment_extreme(data, ids, SEGMENTS)[0]] * 2
    assert_same(jax.jit(both)(put(mesh, data, BOTH), put(mesh, ids, BOTH)), expected)


def test_rows_eagerly_with_options(mesh, implementation):
    (data, ids), where = tied_problem((ROWS // 4,)), RNG.random(ROWS) < 0.5
    options = {"where": where, "skip_nan": True}
    result = so.segment_argmin(
        put(mesh, data, BOTH),
        ids,
        SEGMENTS,
        fill_value=-1,
        implementation=implementation,
        **options,
    )
    expected = oracle.segment_arg(data, ids, SEGMENTS, smallest=True, **options)
    assert_same(result, np.where(expected == ROWS, -1, expected))


def test_features(mesh):
    data, ids = tied_problem((ROWS // 4, 8))
    expected = oracle.segment_extreme(data, ids, SEGMENTS)
    check(pool, (put(mesh, data, None, BOTH), ids), expected, most=0, kernel=not mesh.auto_axes)


@pytest.mark.parametrize(("spec", "most"), [((BOTH, None), 0), (BOTH, 4 * SEGMENTS)])
def test_batch(mesh, spec, most):
    data, ids = tied_problem((4, ROWS // 4), axis=1)
    expected = oracle.segment_extreme(data, ids, SEGMENTS, axis=1)
    check(jax.vmap(pool, (0, None)), (put(mesh, data, *spec), ids), expected, most=most)


def test_operands_that_disagree(mesh):
    data, ids = tied_problem((ROWS // 4, 8))
    result = pool(put(mesh, data, None, "x"), put(mesh, ids, BOTH))
    assert_same(result, oracle.segment_extreme(data, ids, SEGMENTS))


@pytest.mark.parametrize("spec", [(BOTH, None), BOTH])
def test_derivatives(mesh, spec):
    data = RNG.permutation(ROWS * 8).astype(np.float32).reshape(ROWS, 8)
    ids = inputs.ids(RNG, ROWS, SEGMENTS - 2)
    values, winners = oracle.segment_extreme(data, ids, SEGMENTS)
    gradient = np.float32(np.arange(ROWS)[:, None, None] == winners).sum(1)

    def derivatives(x, ids):
        def f(x):
            return so.segment_max(x, ids, SEGMENTS, fill_value=0)

        return jax.grad(lambda x: f(x).sum())(x), jax.jvp(f, (x,), (x,))[1]

    args = put(mesh, data, *spec), put(mesh, ids, spec[0])
    check(
        derivatives, args, (gradient, values.clip(0)), most=values.size, kernel=not mesh.auto_axes
    )
    assert derivatives(*args)[0].sharding.is_equivalent_to(args[0].sharding, 2)


def test_out_sharding():
    with jax.set_mesh(mesh := make_mesh(EXPLICIT, EXPLICIT)):
        data, ids = put(mesh, np.arange(8.0), "x"), np.arange(8) // 2
        for sharding in (P("y"), NamedSharding(mesh, P("y"))):
            results = so.segment_max(data, ids, 4, return_index=True, out_sharding=sharding)
            assert [(x.sharding.spec, x.tolist()) for x in results] == [(P("y"), [1, 3, 5, 7])] * 2

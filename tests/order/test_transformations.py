import warnings

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from batching import ONE_CALL, batched, count_kernel_calls, looped
from jax import export
from jax.sharding import PartitionSpec as P
from jax.test_util import check_grads
from meshes import BOTH, EXPLICIT, check, make_mesh, put
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)


def both(x, ids, implementation=None):
    options = {"implementation": implementation}
    return so.segment_top_k(x, ids, 5, k=3, **options), so.segment_rank(x, ids, 5, **options)


def naive(x, ids):
    return oracle.top_k(x, ids, 5, k=3), oracle.rank(x, ids, 5)


@pytest.mark.parametrize("in_axes", [(0, 0), (1, None), (None, 0)], ids=str)
def test_vmap(in_axes, implementation):
    data = inputs.values(RNG, batched((40, 2), in_axes[0]), np.float32)
    args = data, inputs.ids(RNG, batched((40,), in_axes[1]), 5)
    mapped = jax.vmap(lambda *x: both(*x, implementation), in_axes)
    assert_same(jax.jit(mapped)(*args), looped(naive, args, in_axes))
    assert count_kernel_calls(lambda *x: mapped(*x)[0], *args) in ONE_CALL[implementation]


def test_derivatives_of_the_values(implementation, x64):
    ids = inputs.ids(RNG, 12, 5)

    def f(x, fill):
        return (
            so.segment_top_k(x, ids, 5, k=3, fill_value=fill, implementation=implementation)[0] ** 2
        )

    check_grads(jax.jit(f), (RNG.permutation(24).reshape(12, 2) / 8, 1.5), order=2)


@pytest.mark.parametrize("k", [2, 40])
def test_export_with_symbolic_sizes(k):
    def f(x, ids):
        segments = ids.shape[0] // 2
        options = {"implementation": "xla"}
        return so.segment_top_k(x, ids, segments, k=k, **options), so.segment_rank(
            x, ids, segments, **options
        )

    data, ids = inputs.values(RNG, (9, 2), np.float32), inputs.ids(RNG, 9, 4)
    exported = export.export(jax.jit(f), platforms=["cpu", "cuda", "tpu"])(
        *export.symbolic_args_specs((data, ids), ("n, 2", "n"))
    )
    assert_same(
        exported.call(data, ids), (oracle.top_k(data, ids, 4, k=k), oracle.rank(data, ids, 4))
    )


@pytest.mark.declined
def test_a_gpu_ranks_with_a_sort_and_does_not_warn():
    rank = jax.jit(lambda ids: so.segment_rank(None, ids, 5, implementation="native"))
    with warnings.catch_warnings(action="error"):
        exported = export.export(rank, platforms=["cuda"])(np.arange(9))
    assert "stablehlo.sort" in exported.mlir_module()


@pytest.mark.parametrize("features", [(), (2,)])
def test_top_k_exchanges_only_each_shards_first_k(mesh, features):
    data = np.concatenate([inputs.values(RNG, (256, *features), np.float32)] * 4)
    ids = inputs.ids(RNG, len(data), 3)
    args, (expected, _) = (put(mesh, data, BOTH), put(mesh, ids, BOTH)), naive(data, ids)
    check(lambda *x: both(*x)[0], args, expected, most=4 * expected[0].size)


def test_sharded_offsets_and_gradient(mesh):
    data, offsets = RNG.permutation(64).astype(np.float32), np.int32([3, 5, 40, 41])
    ranks = oracle.rank(*oracle.rows_and_ids(data, 0, offsets=offsets), 3)

    def f(x):
        gradient = jax.grad(
            lambda x: so.segment_top_k(x, offsets=offsets, k=2, fill_value=0)[0].sum()
        )
        return gradient(x), so.segment_rank(x, offsets=offsets)

    gradient, result = jax.jit(f)(sharded := put(mesh, data, BOTH))
    assert_same((gradient, result), (np.float32(ranks < 2), ranks))
    assert jax.typeof(result).sharding == jax.typeof(sharded).sharding


def test_sharded_features_exchange_nothing(mesh):
    data, ids = inputs.values(RNG, (15, 4), np.float32), inputs.ids(RNG, 15, 5)
    check(both, (put(mesh, data, None, BOTH), ids), naive(data, ids), most=0)


def test_inside_shard_map(implementation):
    mesh, data, ids = make_mesh(EXPLICIT, EXPLICIT), jnp.arange(8.0) % 3, np.int32([0, 0, 1, 0])
    local = jax.shard_map(lambda x: both(x, ids, implementation), mesh=mesh, out_specs=P("x"))
    halves = [naive(np.asarray(x), ids) for x in (data[:4], data[4:])]
    assert_same(
        jax.jit(local)(put(mesh, data, "x")), jax.tree.map(lambda *x: np.concatenate(x), *halves)
    )


@pytest.mark.parametrize("segments", [3, 200_000])
def test_an_empty_result_stays_on_its_mesh(segments):
    data = put(make_mesh(EXPLICIT, EXPLICIT), np.ones((4, 8), np.float32), BOTH)
    values, _ = jax.vmap(lambda x: so.segment_top_k(x, np.arange(8), segments, k=0))(data)
    assert np.asarray(values).shape == (4, segments, 0)
    assert values.sharding.device_set == data.sharding.device_set


def test_an_empty_result_stays_on_its_device():
    data = jax.device_put(np.ones(8, np.float32), jax.devices("cpu")[1])
    assert so.segment_top_k(data, np.arange(8), 3, k=0)[0].devices() == data.devices()

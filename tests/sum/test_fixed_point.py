"""Sums in plain JAX as a GPU computes them. That code runs on any backend, so it is run here."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from graphs import with_gradients
from meshes import BOTH, put
from oracle import assert_same

import jax_segops as so
from jax_segops import _explain

pytestmark = pytest.mark.usefixtures("as_on_a_gpu")


def add_up(data, ids, segments):
    # A new `jit` is compiled under the fixture, whatever earlier tests have left in JAX's caches.
    call = functools.partial(so.segment_sum, num_segments=segments, implementation="xla")
    return np.asarray(jax.jit(call)(data, ids))


def terms_over_all_decades(rng, rows, dtype):
    """The terms of a segment lie within 40 binades, and the segments cover the type's range."""
    info = jnp.finfo(dtype)
    ids = (rng.random(rows) ** 4 * 3000).astype(np.int32)
    tops = rng.integers(info.minexp - info.nmant, max(info.maxexp - 24, 0), 3000)
    terms = np.ldexp(rng.standard_normal(rows), tops[ids] - rng.integers(0, 40, rows))
    return terms.astype(dtype), ids


def exact_sums(terms, ids, segments):
    groups = np.split(
        terms.astype(np.float64)[np.argsort(ids)],
        np.cumsum(np.bincount(ids, minlength=segments))[:-1],
    )
    return np.array([math.fsum(group) for group in groups])


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(np.float32, 2e-7), (np.float64, 1e-14), (np.float16, 2**-10), (jnp.bfloat16, 2**-7)],
)
def test_terms_of_all_sizes_add_up_accurately_and_in_any_order(dtype, tolerance, x64):
    rng = np.random.default_rng(0)
    terms, ids = terms_over_all_decades(rng, 10**6, dtype)
    sums = add_up(terms, ids, 3000)
    # XLA may flush the subnormals of a narrow float as it converts them.
    floor = float(jnp.finfo(dtype).tiny) * np.bincount(ids) * (terms.itemsize < 4)
    errors = abs(sums.astype(np.float64) - exact_sums(terms, ids, 3000))
    assert (errors <= tolerance * exact_sums(abs(terms), ids, 3000) + floor).all()
    order = rng.permutation(len(ids))
    assert_same(add_up(terms[order], ids[order], 3000), sums)


@pytest.mark.parametrize("rows", [2**24, 2**24 + 1, 2**25])
def test_the_most_that_small_terms_can_lose(rows):
    """Each small term is just under the unit of a single word, which would drop it."""
    terms = np.full(rows, np.nextafter(np.float32(2.0 ** (rows - 1).bit_length() / 2**62), 0))
    terms[0] = 1
    (total,) = add_up(terms, np.zeros(rows, np.int32), 1)
    assert total == pytest.approx(terms.sum(dtype=np.float64), rel=1e-4)


@pytest.mark.parametrize("rows", [1, 2, 2**16, 2**16 + 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_largest_significands_do_not_overflow_a_word(rows, dtype, x64):
    terms = np.tile(np.nextafter(dtype([2, -2]), 0), (rows, 1))
    sums = add_up(terms, np.zeros(rows, np.int32), 1)
    np.testing.assert_allclose(sums, rows * terms[:1], rtol=np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_act_as_in_a_float_sum(dtype, x64):
    info, inf, nan = np.finfo(dtype), np.inf, np.nan
    least = info.smallest_subnormal
    cases = [
        ([inf, -info.max, inf], inf),
        ([-inf, info.max, 1], -inf),
        ([inf, -inf, inf], nan),
        ([1, -nan, inf], nan),
        ([info.max, info.max, 0], inf),
        ([-info.max, -info.max, 1], -inf),
        ([info.max, 0, -0.0], info.max),
        ([-0.0, -0.0, -0.0], 0),
        ([2**20, 0.25, -(2**20)], 0.25),
        ([least, least, -5 * least], -3 * least),
        ([info.tiny, -least, 0], info.tiny - least),
        ([info.tiny / 2, info.tiny / 2, least], info.tiny + least),
    ]
    terms, expected = (dtype(column) for column in zip(*cases, strict=True))
    # The cases are the columns of one segment, so none may disturb its neighbours.
    sums = add_up(np.vstack([terms.T, np.full_like(expected, nan)]), np.int32([0, 0, 0, -1]), 2)
    assert_same(sums, np.stack([expected, np.zeros_like(expected)]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_a_single_term_keeps_its_bits(dtype, x64):
    rng, real = np.random.default_rng(0), np.finfo(dtype).dtype
    terms = np.frombuffer(rng.bytes(8 * 100_000), real)
    terms = np.where(np.isnan(terms), 1, terms).view(dtype)
    assert_same(add_up(terms, np.arange(len(terms)), len(terms)), terms)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_copies_of_a_small_table_change_no_bit(dtype, x64):
    rng = np.random.default_rng(0)
    terms = (rng.standard_normal((50_000, 2)) * 10.0 ** rng.integers(-9, 9, (50_000, 2))).astype(
        dtype
    )
    ids = rng.integers(-1, 8, 50_000, np.int32)
    terms[np.flatnonzero(ids == 0)[:2]] = [[np.inf, np.inf], [np.inf, -np.inf]]
    with _explain.watch() as runs:
        # The segments between these get no rows, and make the table too large for copies.
        few, many = add_up(terms, ids, 7), add_up(terms, 1000 * ids, 7000)[::1000]
    assert [run.plan.copies > 1 for run in runs] == [True, False]
    assert few.tobytes() == many.tobytes()


def test_symbolic_sizes():
    rows, segments = jax.export.symbolic_shape("rows, segments")
    call = jax.jit(lambda x, ids, like: so.segment_sum(x, ids, like.shape[0], implementation="xla"))
    types = [((rows,), np.float32), ((rows,), np.int32), ((segments,), np.int32)]
    exported = jax.export.export(call)(*(jax.ShapeDtypeStruct(*x) for x in types))
    terms, ids = terms_over_all_decades(np.random.default_rng(0), 10**6, np.float32)
    sums = np.asarray(exported.call(terms, ids, np.zeros(3000, np.int32)))
    errors = sums - exact_sums(terms, ids, 3000)
    assert (abs(errors) <= 2e-7 * exact_sums(abs(terms), ids, 3000)).all()


@pytest.mark.parametrize("function", [so.segment_sum, so.segment_max])
def test_a_layer_and_its_gradients_have_the_same_bits_for_any_order_of_edges(function):
    rng, edges = np.random.default_rng(0), 20_000
    nodes, weights = rng.standard_normal((50, 3), np.float32), rng.random(edges, np.float32)
    senders, receivers = rng.integers(0, 50, (2, edges), np.int32)
    layer = jax.jit(
        with_gradients(
            lambda x, w, s, r: function(x, r, 50, take=s, weights=w, implementation="xla")
        )
    )
    pooled, (of_nodes, of_weights) = layer(nodes, weights, senders, receivers)
    order = rng.permutation(edges)
    shuffled = layer(nodes, weights[order], senders[order], receivers[order])
    assert_same(shuffled, (pooled, (of_nodes, of_weights[order])))


@pytest.mark.cpu_kernels
def test_sharded_rows(mesh):
    terms, ids = terms_over_all_decades(np.random.default_rng(0), 2**16, np.float32)
    terms[abs(terms) < 1e-30] = 0  # Devices add up their parts as floats, which a CPU may flush.
    errors = add_up(put(mesh, terms, BOTH), put(mesh, ids, BOTH), 3000)
    errors = errors - exact_sums(terms, ids, 3000)
    assert (abs(errors) <= 1e-6 * exact_sums(abs(terms), ids, 3000)).all()

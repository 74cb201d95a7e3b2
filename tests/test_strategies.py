"""Forces each CPU strategy on problems of every kind, and not only on those it is chosen for.

tests/native/fuzz_cpu.cc does the same on many more problems, without Python.
"""

import functools

import inputs
import jax
import numpy as np
import oracle
import pytest
from oracle import assert_same
from processes import output_of, start_python

import jax_segops as so
from jax_segops import _explain, _extensions

pytestmark = pytest.mark.cpu_kernels

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def run(function, *arrays, strategy=None):
    """The result, and what ran: the names of the strategies, or "plain JAX"."""
    with _explain.watch(strategy) as runs:
        result = jax.jit(lambda *x: function(*x))(*arrays)
    return result, [each.kernels[0][1] if each.kernels else "plain JAX" for each in runs]


def membership(kind, rows, segments, width=1):
    if kind == "offsets":
        return {"offsets": inputs.offsets(RNG, rows, segments)}
    ids = inputs.ids(RNG, (rows, width) if kind == "ids per element" else rows, segments)
    return {"segment_ids": ids} | ({"take": inputs.ids(RNG, rows, rows)} if kind == "take" else {})


# What each strategy must be able to do: the widths of rows, and the ways to give segments.
BY_ROW = ("ids", "offsets", "take")
REDUCTIONS = {
    "key table": [(1, "take"), (1, "offsets"), (7, "ids"), (7, "offsets"), (40, "ids per element")],
    "row table": [(width, kind) for width in (1, 11) for kind in BY_ROW],
    "value table": [(width, kind) for width in (1, 11) for kind in BY_ROW],
    "grouped rows": [(width, kind) for width in (1, 70) for kind in BY_ROW],
    "output table": [(1, "ids"), (1, "offsets"), (11, "take"), (11, "ids per element")],
}
SUMS = ["sum table", "grouped rows"]
TOP_K = ["place table", "groups"]
RANKS = {"counters": [False], "groups": [True], "hash table": [False, True]}
# One row, long segments, short ones, and mostly empty ones.
SIZES = [(1, 1), (3001, 2), (1500, 700), (200, 700)]


def test_every_strategy_is_listed_here():
    kernels = _extensions.EXTENSIONS["cpu"].module.kernels
    assert {name: strategies for name, strategies in kernels.items() if strategies} == {
        "segment_extremum": list(REDUCTIONS),
        "segment_sum": SUMS,
        "segment_spread": SUMS,
        "segment_sum_of_deviations": SUMS,
        "segment_spread_by_deviations": SUMS,
        "segment_top_k": TOP_K,
        "segment_rank": list(RANKS),
    }


@pytest.mark.parametrize(
    ("strategy", "width", "kind"),
    [(name, *case) for name in REDUCTIONS for case in REDUCTIONS[name]],
)
def test_reductions(strategy, width, kind):
    with_index = strategy != "value table"
    problems = [
        (inputs.values(RNG, (rows, width), np.float32), membership(kind, rows, segments, width))
        for rows, segments in SIZES
    ]

    def reduce(problems):
        options = {"fill_value": 5, "return_index": with_index, "implementation": "native"}
        return [
            so.segment_max(data, num_segments=segments, **arrays, **options)
            for (data, arrays), (_, segments) in zip(problems, SIZES, strict=True)
        ]

    results, ran = run(reduce, problems, strategy=strategy)
    assert ran == [strategy] * len(SIZES)
    for result, (data, arrays), (_, segments) in zip(results, problems, SIZES, strict=True):
        rows, ids = oracle.rows_and_ids(data, 0, **arrays)
        winners = oracle.segment_arg(rows, ids, segments)
        values = oracle.segment_values(rows, winners, 5)
        assert_same(result, (values, winners) if with_index else values)


@pytest.mark.parametrize("strategy", REDUCTIONS)
def test_tiny_entries_are_joined_whatever_the_batch_shares(strategy):
    data, ids = inputs.values(RNG, (9, 30, 5, 3), np.float32), inputs.ids(RNG, (9, 1, 5, 1), 2)
    where = RNG.random((1, 30, 5, 1)) < 0.8
    options = {"axis": 2, "where": where, "implementation": "native"}
    values, ran = run(lambda x: so.segment_max(x, ids, 2, **options), data, strategy=strategy)
    assert ran == [strategy]
    assert "joined" in so.explain(so.segment_max, data, ids, 2, **options)[0].reason
    assert_same(values, oracle.segment_extreme(data, ids, 2, axis=2, where=where)[0])


@pytest.mark.parametrize("kind", BY_ROW)
@pytest.mark.parametrize("strategy", SUMS)
def test_sums_are_accurate_in_both_directions(strategy, kind, instruction_set):
    rows, tenth = 300_000, np.float32(0.1)
    hub = np.int32(RNG.random(rows) < 0.9)
    grouping = {"offsets": np.int32([0, rows - hub.sum(), rows])} if kind == "offsets" else {}
    grouping = grouping or {"segment_ids": hub} | ({"take": hub} if kind == "take" else {})

    def both_ways(x):
        add_up = functools.partial(so.segment_sum, num_segments=2, implementation="native")
        sums, pull_back = jax.vjp(lambda x: add_up(x, **grouping), x)
        return sums, pull_back(x[:2])[0].sum(0)

    (sums, total), ran = run(both_ways, np.full((rows, 5), tenth), strategy=strategy)
    assert ran == [strategy] * 2
    np.testing.assert_allclose([*sums.T], [0.1 * np.bincount(hub)] * 5, rtol=2e-5)
    np.testing.assert_allclose(total, 0.1 * rows, rtol=2e-5)


def test_threads_that_share_a_table_give_the_bits_of_one():
    processes = [
        start_python("thread_bits.py", PJRT_NPROC=threads, JAX_PLATFORMS="cpu")
        for threads in ("1", "16")
    ]
    one, sixteen = (output_of(process).split() for process in processes)
    assert len(one) == 27
    assert one == sixteen


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_matrix_times_one_vector(dtype, instruction_set):
    """Its rows are empty, short or longer than a chunk, and some columns are out of range."""
    offsets = np.cumsum([3, *RNG.choice([0, 1, 7, 8, 9, 40, 3000], 60)]).astype(np.int32)
    columns = RNG.integers(-2, 52, offsets[-1] + 5, np.int32)
    vector, weights = (RNG.integers(-9, 9, size).astype(dtype) for size in (50, len(columns)))
    is_inside = (columns >= 0) & (columns < 50)
    totals = np.cumsum([0, *np.where(is_inside, weights * vector[columns % 50], 0)])
    if dtype == np.float32:
        weights[~is_inside] = np.nan
    options = {"offsets": offsets, "take": columns, "weights": weights, "implementation": "native"}
    product, ran = run(functools.partial(so.segment_sum, **options), vector)
    assert ran == ["grouped rows"]
    np.testing.assert_array_equal(product, np.diff(totals[offsets]))


@pytest.mark.parametrize("kind", ["ids", "offsets"])
@pytest.mark.parametrize("strategy", TOP_K)
def test_top_k(strategy, kind):
    for rows, segments, k in [(1, 1, 2), (9001, 2, 3), (9001, 2, 70), (1500, 700, 5)]:
        data, arrays = inputs.values(RNG, rows, np.float32), membership(kind, rows, segments)
        options = {"num_segments": segments, "k": k, "implementation": "native", **arrays}
        result, ran = run(lambda x, o=options: so.segment_top_k(x, **o), data, strategy=strategy)
        assert ran == [strategy]
        assert_same(result, oracle.top_k(*oracle.rows_and_ids(data, 0, **arrays), segments, k=k))


@pytest.mark.parametrize(
    ("strategy", "by_value"), [(name, by_value) for name in RANKS for by_value in RANKS[name]]
)
def test_ranks(strategy, by_value):
    for rows, segments in SIZES:
        data, ids = inputs.values(RNG, rows, np.float32), inputs.ids(RNG, rows, segments)
        ranks, ran = run(
            lambda x, i, n=segments: so.segment_rank(x, i, n, implementation="native"),
            data if by_value else None,
            ids,
            strategy=strategy,
        )
        assert ran == [strategy]
        assert_same(ranks, oracle.rank(data if by_value else np.zeros(rows), ids, segments))


@pytest.mark.declined
def test_a_strategy_declines_what_it_cannot_do():
    data, ids = np.float32([1, 3, 2]), np.int32([0, 0, 0])
    winners, ran = run(
        lambda x: so.segment_argmax(x, ids, 1, implementation="native"),
        data,
        strategy="value table",
    )
    assert (winners.tolist(), ran) == ([1], ["plain JAX"])


@pytest.mark.parametrize("function", [so.segment_argmax, so.segment_max])
def test_the_default_leaves_a_few_rows_to_plain_jax_and_not_millions(function):
    def uses_kernel(rows):
        arrays = (jax.ShapeDtypeStruct((rows,), dtype) for dtype in (np.float32, np.int32))
        return [each.uses_kernel for each in so.explain(function, *arrays, 2)]

    assert (uses_kernel(3), uses_kernel(10**7)) == ([False], [True])


@pytest.mark.parametrize("kind", BY_ROW)
@pytest.mark.parametrize("segments", [30, 900])
def test_the_gradients_of_a_weighted_maximum_agree_for_long_and_short_segments(segments, kind):
    """Short segments build the products, and give the weights' gradient to a kernel."""
    arrays = membership(kind, 400, segments)
    data, weights = (
        RNG.integers(1, 9, shape).astype(np.float32) for shape in [(400, 4, 5), (400, 4)]
    )

    @functools.partial(jax.value_and_grad, argnums=(0, 1))
    def total(x, w, implementation):
        options = {"weights": w, "fill_value": 0, "implementation": implementation}
        return so.segment_max(x, num_segments=segments, **arrays, **options).sum()

    reasons = str(so.explain(total, data, weights, "native"))
    assert ("a shared array" in reasons) == (segments == 30)
    found, expected = (
        jax.jit(total, static_argnums=2)(data, weights, how) for how in (None, "xla")
    )
    jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.parametrize("kind", BY_ROW)
def test_the_backward_pass_has_a_kernel(kind):
    arrays = membership(kind, 50, 7)
    pool = jax.grad(
        lambda x: so.segment_max(x, num_segments=7, implementation="native", **arrays).sum()
    )
    backward = so.explain(pool, np.ones((50, 3), np.float32))[-1]
    assert backward[:2] == ("derivative of winners", True)


def test_a_misspelt_strategy_is_an_error():
    with pytest.raises(ValueError, match=r"one of .*'key table'.* got 'keys'"):
        run(jax.numpy.sin, 1.0, strategy="keys")

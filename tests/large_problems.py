"""Problems large enough for threads and for many blocks. test_large_problems.py runs them."""

import functools

import inputs
import jax
import numpy as np
import oracle

import jax_segops as so

RNG = np.random.default_rng(0)


def segments(shape, k, dtype=np.float32, *, ids="random", rising=False, masked=False, axis=0):
    data = inputs.values(RNG, shape, dtype)
    if rising:
        data = np.sort(RNG.standard_normal(shape).astype(dtype), axis)
    numbers = inputs.ids(RNG, shape if ids == "per element" else shape[axis], k)
    if ids == "sorted":
        numbers.sort()
    if ids == "padded":
        numbers[len(numbers) // 3 :] = k - 1
    options = {"axis": axis, "skip_nan": True}
    if masked:
        options["where"] = RNG.random(shape) < 0.7

    def call(name):
        return so.segment_max(data, numbers, k, return_index=True, implementation=name, **options)

    return call, oracle.segment_extreme(data, numbers, k, **options)


def values(shape, k, dtype=np.float32):
    data, ids = inputs.values(RNG, shape, dtype), inputs.ids(RNG, shape[0], k - 9)

    def call(name):
        return so.segment_min(data, ids, k, fill_value=1, implementation=name)

    return call, oracle.segment_values(data, oracle.segment_arg(data, ids, k, smallest=True), 1)


def graph(nodes, edges, width, *, sort=False):
    """Both ways, with a hub that sends and receives half of the edges. The sums are exact."""
    data = RNG.integers(-99, 99, (nodes, width)).astype(np.float32)
    senders, receivers = (
        np.where(RNG.random(edges) < 0.5, 7, inputs.ids(RNG, edges, nodes)) for _ in "sr"
    )
    arrays = {"take": senders, "segment_ids": receivers}
    if sort:
        arrays = {"take": senders, "offsets": np.sort(receivers).searchsorted(np.arange(nodes + 1))}

    def call(name):
        def pool(x):
            return so.segment_max(
                x, num_segments=nodes, **arrays, fill_value=0, implementation=name
            )

        pooled, pull_back = jax.vjp(pool, data)
        return pool(data), pull_back(pooled)[0]

    rows, ids = oracle.rows_and_ids(data, 0, **arrays)
    winners = oracle.segment_arg(rows, ids, nodes)
    pooled, gradient = oracle.segment_values(rows, winners, 0), np.zeros_like(data)
    np.add.at(gradient, (np.append(senders, [0])[winners], np.arange(width)), pooled)
    return call, (pooled, gradient)


def weighted(nodes, edges, features, heads):
    """A sum with both gradients, and a maximum. One hub sends and receives half of the edges."""
    data, weights = (
        RNG.integers(-3, 4, shape) + 0.5 for shape in [(nodes, *features), (edges, *heads)]
    )
    senders, receivers = (
        np.where(RNG.random(edges) < 0.5, 7, RNG.integers(0, nodes, edges)) for _ in "sr"
    )

    def call(name):
        def pool(function, x, w):
            return function(x, receivers, nodes, take=senders, weights=w, implementation=name)

        sums, pull_back = jax.vjp(functools.partial(pool, so.segment_sum), data, weights)
        return sums, *pull_back(data), pool(so.segment_argmax, data, weights)

    scales = weights[..., None]
    return call, (
        oracle.segment_sum(scales * data[senders], receivers, nodes)[0],
        oracle.segment_sum(scales * data[receivers], senders, nodes)[0],
        (data[senders] * data[receivers]).sum(-1),
        oracle.segment_arg(scales * data[senders], receivers, nodes),
    )


def order(rows, segments, k, dtype=np.float32):
    data, ids = inputs.values(RNG, rows, dtype), inputs.ids(RNG, rows, segments)

    def call(name):
        if k is None:
            return [so.segment_rank(x, ids, segments, implementation=name) for x in (data, None)]
        return so.segment_top_k(data, ids, segments, k=k, implementation=name)

    if k is None:
        return call, [oracle.rank(x, ids, segments) for x in (data, np.zeros(rows))]
    return call, oracle.top_k(data, ids, segments, k=k)


def sorting(rows, dtype):
    data = RNG.standard_normal(rows).round(4).astype(dtype) + 0  # There are ties, but no -0.0.
    distinct = np.unique(data, return_index=True, return_inverse=True)

    def call(name):
        found = so.unique(data, True, True, size=len(distinct[0]), implementation=name)
        return so.argsort(data, implementation=name), found

    return call, (np.argsort(data, stable=True), distinct)


def nonzero(shape, density, size, *, batched=False, count=True):
    a = RNG.random(shape) < density

    def call(name):
        def find(x):
            return so.nonzero(x, size=size, return_count=count, implementation=name)

        return jax.vmap(find)(a) if batched else find(a)

    if batched:
        expected = jax.tree.map(lambda *x: np.stack(x), *(oracle.nonzero(x, size) for x in a))
    else:
        expected = oracle.nonzero(a, size)
    return call, expected if count else expected[0]


PROBLEMS = {
    "a table per thread": lambda: segments((300_001,), 500),
    "few segments": lambda: segments((200_003,), 5, np.int32),
    "rising values": lambda: segments((100_003,), 300, rising=True),
    "slot ranges": lambda: segments((300_001,), 200_000, masked=True),
    "runs": lambda: segments((200_003,), 900, np.uint32, ids="sorted", masked=True),
    "wide keys": lambda: segments((100_003,), 700, np.float64),
    "narrow rows": lambda: segments((40_001, 3), 9000, np.int8),
    "row tables": lambda: segments((40_001, 5), 100, np.int32),
    "masked row tables": lambda: segments((20_001, 13), 100, np.float64, masked=True),
    "ids per element": lambda: segments((3001, 37), 50, ids="per element"),
    "grouped rows": lambda: segments((70_001, 35), 300, np.float16),
    "short groups": lambda: segments((9001, 37), 4000),
    "a giant group of packs": lambda: segments((20_001, 64), 900, ids="padded", masked=True),
    "a giant group": lambda: segments((4001, 70), 100, ids="padded", masked=True),
    "column tiles": lambda: segments((130, 2100), 3, np.int64),
    "output table": lambda: segments((5000,), 600_000),
    "a batch": lambda: segments((50, 3001), 40, axis=1),
    "joined entries": lambda: segments((20_001, 7), 3, axis=1),
    "value tables": lambda: values((100_003, 3), 3000),
    "value ranges": lambda: values((70_001,), 1_100_000, np.float64),
    "grouped values": lambda: values((9001, 80), 50, np.float16),
    "grouped floats": lambda: values((9001, 64), 50),
    "a graph": lambda: graph(2000, 30_001, 36),
    "a graph with offsets": lambda: graph(900, 70_001, 5, sort=True),
    "a weighted graph": lambda: weighted(2000, 30_001, (2, 9), (2,)),
    "a weighted graph in packs": lambda: weighted(900, 20_001, (2, 8), (2,)),
    "a narrow weighted graph": lambda: weighted(2000, 70_001, (1,), ()),
    "tables of places": lambda: order(100_003, 300, 11, np.int32),
    "a warp of places": lambda: order(100_003, 90, 32),
    "sampled bounds": lambda: order(100_003, 7, 3),
    "deep place table": lambda: order(100_003, 3, 50),
    "pruned groups": lambda: order(70_001, 40, 70, np.float64),
    "counted ranks": lambda: order(70_001, 700, None),
    "one long ranking": lambda: order(250_001, 1, None, np.float16),
    "hashed ranks": lambda: order(30_001, 90_000, None),
    "a long sort": lambda: sorting(300_001, np.float32),
    "sparse": lambda: nonzero((2_100_001,), 0.01, 200_000),
    "dense": lambda: nonzero((301, 3001), 0.6, 500_000),
    "streamed output": lambda: nonzero((1301, 1001), 0.8, 1_100_000),
    "early stop": lambda: nonzero((2_100_001,), 0.1, 30_000, count=False),
    "many rows": lambda: nonzero((3001, 301), 0.2, 70, batched=True),
}


@functools.cache
def build(name):
    """A call that takes the implementation, and what it must return under x64."""
    return PROBLEMS[name]()


def main():
    with jax.enable_x64(True):
        for name in PROBLEMS:
            call, expected = build(name)
            print(name, flush=True)
            oracle.assert_same(call("native"), expected)


if __name__ == "__main__":
    main()

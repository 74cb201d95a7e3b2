"""Checks problems that reach every kernel strategy. test_strategies.py runs this as a script."""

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
    "a giant group": lambda: segments((4001, 70), 100, ids="padded", masked=True),
    "column tiles": lambda: segments((130, 2100), 3, np.int64),
    "output table": lambda: segments((5000,), 600_000),
    "a batch": lambda: segments((50, 3001), 40, axis=1),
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

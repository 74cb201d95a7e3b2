"""Scenarios that could hang, leak or crash a process. test_resources.py runs each as a script."""

import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import inputs
import jax
import jax.numpy as jnp
import numpy as np
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)


def both(data, ids, implementation="native"):
    return (
        so.segment_argmax(data, ids, 100, implementation=implementation),
        so.flatnonzero(data > 2, size=9000, implementation=implementation),
    )


def problems(count):
    """Large enough for the kernels to use threads."""
    shapes = [(600_000,), (20_000, 32)] * (count // 2)
    return jax.device_put(
        [(RNG.standard_normal(s, np.float32), inputs.ids(RNG, s[0], 100)) for s in shapes]
    )


def independent_calls():
    arguments = problems(12)
    expected = [both(*pair, "xla") for pair in arguments]
    all_at_once = jax.jit(lambda pairs: [both(*pair) for pair in pairs])
    for _ in range(30):
        assert_same(all_at_once(arguments), expected)


def python_threads():
    def repeat(pair):
        expected = both(*pair, "xla")
        for _ in range(30):
            assert_same(both(*pair), expected)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(repeat, problems(8)))


def flat_memory():
    data, ids = jnp.ones(600_000, np.int8), jnp.zeros(600_000, np.int32)
    call = jax.jit(both)

    def peak_bytes_after(calls):
        for _ in range(calls):
            jax.block_until_ready(call(data, ids))
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    warm = peak_bytes_after(1000)
    assert peak_bytes_after(10_000) - warm < 2 << 20


def out_of_memory():
    data = jnp.ones((1, 1 << 20))
    try:
        so.segment_argmax(
            data, jnp.zeros(1, int), 2**31 - 1, implementation="native"
        ).block_until_ready()
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        message = str(error)
    assert "out of memory" in message.lower()
    assert so.flatnonzero(jnp.arange(3)).tolist() == [1, 2]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("done")

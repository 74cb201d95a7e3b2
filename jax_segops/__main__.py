"""Prints the versions and which kernels are in use, and can check those kernels."""

import argparse
import functools
import platform
import sys
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
from jax import Array
from numpy.typing import NDArray

import jax_segops as so
from jax_segops import _extensions

# A sum that adds in no fixed order would hardly have the same bits this many times.
_RUNS = 5


class Problem(NamedTuple):
    name: str
    # Takes `arrays` and `implementation` as keywords.
    function: Callable[..., object]
    arrays: dict[str, NDArray[Any]]
    # Whether the results depend on how sums round, so that their bits may differ.
    rounds: bool = False

    @property
    def needs_x64(self) -> bool:
        return any(x.dtype.itemsize == 8 for x in self.arrays.values())


def _both_ways(data: Array, **options: Any) -> object:
    values, pull_back = jax.vjp(lambda x: so.segment_max(x, fill_value=0, **options), data)
    return values, pull_back(jnp.ones_like(values))  # Sums of ones are exact in any order.


def _with_gradients(function: Callable[..., Array]) -> Callable[..., object]:
    def run(**arguments: Any) -> object:
        floats = {n: arguments.pop(n) for n in ("queries", "data", "weights") if n in arguments}
        result, pull_back = jax.vjp(lambda x: function(**x, **arguments), floats)
        return result, pull_back(result)

    return run


def _problems() -> Iterator[Problem]:
    """Yields problems that together reach every CPU strategy and every CUDA kernel."""
    rng = np.random.default_rng(0)

    def values(*shape: int, dtype: str = "float32") -> NDArray[Any]:
        """Random values that include ties and, for floats, both signs of zero and some NaNs."""
        numbers = np.round(rng.standard_normal(shape, np.float32) * 20)
        if jnp.issubdtype(dtype, jnp.floating):
            numbers.flat[::10_007] = np.nan
        return numbers.astype(dtype)

    def segments(
        name: str, function: Any, data: NDArray[Any], count: int, **arrays: Any
    ) -> Problem:
        if "offsets" not in arrays and "segment_ids" not in arrays:
            rows = len(arrays.get("take", data))
            arrays["segment_ids"] = rng.integers(-1, count + 1, rows, np.int32)
        call = functools.partial(function, num_segments=count)
        return Problem(
            f"{name}, {data.dtype}{list(data.shape)} into {count}", call, {"data": data, **arrays}
        )

    def search(name: str, a: NDArray[Any], size: int, *, batched: bool = False) -> Problem:
        def find(a: Array, **options: Any) -> object:
            one = functools.partial(so.nonzero, size=size, return_count=True, **options)
            return (jax.vmap(one) if batched else one)(a)

        return Problem(f"{name}, {a.dtype}{list(a.shape)}", find, {"a": a})

    n, with_index = 1_000_000, functools.partial(so.segment_max, return_index=True)
    ids = rng.integers(0, 10_000, n, np.int32)
    offsets = np.sort(rng.integers(0, n // 10, 5001, np.int32))
    senders = rng.integers(-1, 5000, n // 10, np.int32)
    yield segments("argmax", so.segment_argmax, values(n), 10_000)
    yield segments("argmax", so.segment_argmax, values(n, dtype="bfloat16"), 16)
    yield segments("argmax", so.segment_argmax, values(10_000), n)
    yield segments("argmax", so.segment_argmax, values(30, 3), 4)
    yield segments("argmax, sorted", so.segment_argmax, values(n), 10_000, segment_ids=np.sort(ids))
    yield segments(
        "argmin, where", so.segment_argmin, values(n, dtype="int8"), 500, where=ids > 2000
    )
    yield segments("max and index", with_index, values(n // 4, dtype="float64"), 10_000)
    yield segments("max and index", with_index, values(n // 4, 5), 1000)
    yield segments("max and index", with_index, values(n // 4, 3), 100)
    yield segments("max and index", with_index, values(n // 10, 64), 5000)
    yield segments("max and index", with_index, values(n // 10, 64), 20)
    yield segments("min", so.segment_min, values(n // 4, 4), 25_000)
    yield segments("min", so.segment_min, values(n // 20, 99, dtype="float16"), 5000)
    yield segments("max and gradient", _both_ways, values(n // 20, 32), 5000)
    yield segments("take and gradient", _both_ways, values(5000, 64), 5000, take=senders)
    yield segments(
        "take and offsets", with_index, values(5000, 64), 5000, take=senders, offsets=offsets
    )
    nodes, weights = (
        rng.standard_normal((5000, 4, 16), np.float32),
        rng.random((n // 10, 4), np.float32),
    )
    graph = {"take": senders, "weights": weights}
    yield segments("weighted max", with_index, nodes, 5000, **graph)
    receivers = (rng.random(n // 10) ** 4 * 5000).astype(np.int32)  # A few of them are hubs.
    edges = {"take": senders, "segment_ids": receivers}
    sums: list[tuple[str, Any, NDArray[Any], dict[str, Any]]] = [
        ("weighted sum", so.segment_sum, nodes, edges | graph),
        ("sum", so.segment_sum, weights, {"segment_ids": receivers}),
        ("mean", so.segment_mean, nodes, {"take": senders, "offsets": offsets}),
        ("max", functools.partial(so.segment_max, fill_value=0), nodes, edges),
        ("variance", so.segment_var, nodes, edges),
        ("deviation", so.segment_std, weights, {"offsets": offsets}),
        ("softmax", so.segment_softmax, weights, {"offsets": offsets}),
        ("log-softmax", so.segment_log_softmax, weights, {"segment_ids": receivers}),
        ("logsumexp", so.segment_logsumexp, weights, {"segment_ids": receivers}),
    ]
    for name, function, data, arrays in sums:
        problem = segments(f"{name} and gradient", _with_gradients(function), data, 5000, **arrays)
        yield problem._replace(rounds=True)
    dots = {"queries": nodes, "data": nodes, **edges}
    yield Problem("dot product and gradients", _with_gradients(so.segment_dot), dots, rounds=True)
    yield Problem(
        "dense top 20", functools.partial(so.top_k, k=20), {"operand": values(1000, 1000)}
    )
    yield Problem("dense top 2", functools.partial(so.top_k, k=2), {"operand": values(10_000, 64)})
    for k, count in [(4, 2000), (32, 100), (70, 50), (70, 500)]:
        yield segments(f"top {k}", functools.partial(so.segment_top_k, k=k), values(n // 4), count)
    for count in (1, 1000, 100 * n):
        yield segments("rank", so.segment_rank, values(n // 4), count)
    yield Problem(
        "rank by position",
        functools.partial(so.segment_rank, None, num_segments=10_000),
        {"segment_ids": ids},
    )
    yield Problem("argsort", so.argsort, {"a": values(n // 4)})
    yield Problem(
        "sort, rows", functools.partial(so.sort, descending=True), {"a": values(500, 500)}
    )
    yield Problem(
        "unique rows",
        functools.partial(so.unique, return_inverse=True, return_counts=True, axis=0, size=20_000),
        {"ar": values(n // 10, 2)},
    )
    yield search("nonzero, 1%", rng.random(4 * n) < 0.01, 50_000)
    yield search("nonzero, dense", values(1000, 1001), n)
    yield search("nonzero, vmap", rng.random((10_000, 30)) < 0.3, 12, batched=True)
    yield Problem(
        "compress",
        functools.partial(so.compress, axis=0, size=n // 2),
        {"condition": ids < 4000, "a": values(n, 2)},
    )


def _run(problem: Problem, implementation: str) -> tuple[list[list[NDArray[Any]]], float]:
    """The results of each run, and the best time in seconds."""
    function = jax.jit(functools.partial(problem.function, implementation=implementation))
    arrays, runs = jax.device_put(problem.arrays), []
    times = timeit.repeat(
        lambda: runs.append(jax.block_until_ready(function(**arrays))), number=1, repeat=_RUNS
    )
    return [jax.tree.leaves(results) for results in jax.device_get(runs)], min(times)


def _agree(ours: list[NDArray[Any]], others: list[NDArray[Any]], *, rounds: bool) -> bool:
    return all(
        np.allclose(x, y, 0, 1e-4 * abs(y[np.isfinite(y)]).max())
        if rounds
        else x.tobytes() == y.tobytes()
        for x, y in zip(ours, others, strict=True)
    )


def _has_kernel(problem: Problem) -> bool:
    """Whether the call runs a kernel. On a GPU, some use plain JAX even with "native"."""
    found = so.explain(problem.function, implementation="native", **problem.arrays)
    return any(each.uses_kernel for each in found)


def check() -> bool:
    """Compares every operation's kernels with plain JAX and with themselves, and times both."""
    print(f"\n{'Problem':60} {'Kernels':>10} {'Plain JAX':>10}")
    failures = 0
    for problem in _problems():
        with jax.enable_x64(problem.needs_x64):
            if not _has_kernel(problem):
                print(f"{problem.name:60} {'no kernel':>10}")
                continue
            (ours, our_time), (plain, plain_time) = (
                _run(problem, name) for name in ("native", "xla")
            )
        verdict = "" if _agree(ours[0], plain[0], rounds=problem.rounds) else "  MISMATCH"
        # On a GPU, the default takes plain JAX for many sums, so that must be reproducible too.
        if not all(_agree(runs[0], run, rounds=False) for runs in (ours, plain) for run in runs):
            verdict += "  CHANGES FROM RUN TO RUN"
        failures += bool(verdict)
        print(
            f"{problem.name:60} {our_time * 1e3:7.2f} ms {plain_time * 1e3:7.2f} ms{verdict}",
            flush=True,
        )
    success = f"All results agree, and each gave the same bits in {_RUNS} runs."
    print(f"\n{failures} problems failed. Please report this." if failures else f"\n{success}")
    return failures == 0


def _default_extension() -> _extensions.Extension | None:
    device = jax.devices()[0]
    # JAX calls the GPUs of all makers "gpu".
    is_cuda = device.platform == "gpu" and "cuda" in device.client.platform_version.lower()
    return _extensions.EXTENSIONS.get("cuda" if is_cuda else device.platform)


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jax_segops", description=__doc__)
    parser.add_argument("--check", action="store_true", help=check.__doc__)
    options = parser.parse_args()

    packages = (f"{p.__name__} {p.__version__}" for p in (so, jax, jaxlib, np))
    print(*packages, f"Python {platform.python_version()}", sep=", ")
    print(f"Default backend: {jax.default_backend()}")
    for name, extension in _extensions.EXTENSIONS.items():
        is_idle = name == "cuda" and not extension.module and extension is not _default_extension()
        state = "not needed, since JAX uses no NVIDIA GPU here" if is_idle else extension.describe()
        print(f"{name.upper()} kernels: {state}")
    if options.check:
        print(f"Device: {jax.devices()[0].device_kind}, on {platform.platform()}")
        if (default := _default_extension()) is None or default.module is None:
            sys.exit("There are no kernels to check on the default backend.")
        sys.exit(0 if check() else 1)


if __name__ == "__main__":
    _main()

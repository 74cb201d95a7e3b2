"""Ways to do one job, and how they are checked and timed."""

import dataclasses
import functools
import importlib.util
import os
import statistics
import sys
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

Call = Callable[[], Any]

_HELPER = ThreadPoolExecutor(1)
# With a free core, waking the thread costs a little. With a busy one, two jobs take twice as long.
_MAX_SLOWDOWN = 1.7
# The benchmark gives up after this many seconds without an undisturbed round.
_PATIENCE = 120


class Compiled:
    """A function, compiled for arguments that are already on the device."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._arguments = jax.device_put(arguments)
        self._function = jax.jit(function)

    def __call__(self) -> Any:
        return jax.block_until_ready(self._function(*self._arguments))

    def temporary_share(self) -> float:
        """Temporary memory as a multiple of input plus output."""
        memory: Any = self._function.lower(*self._arguments).compile().memory_analysis()
        moved = memory.argument_size_in_bytes + memory.output_size_in_bytes
        return float(memory.temp_size_in_bytes / moved)


@dataclasses.dataclass
class Peer:
    """Another library's call. `agrees` compares its result with ours."""

    call: Call
    agrees: Callable[[Any, Any], bool]


@dataclasses.dataclass
class Contest:
    ours: Compiled
    # Our call with `implementation="xla"`. It is None for jobs taken from the examples, which
    # always use the default implementation.
    our_xla: Compiled | None
    plain_jax: dict[str, Compiled]
    peers: dict[str, Peer]
    # The error allowed, as a fraction of the largest result. Sums need it, as they round
    # differently.
    tolerance: float = 0

    def check(self) -> None:
        result = jax.device_get(self.ours())

        def compare(ours: Any, theirs: Any) -> None:
            if self.tolerance:
                np.testing.assert_allclose(theirs, ours, 0, self.tolerance * abs(ours).max())
            else:
                np.testing.assert_array_equal(theirs, ours)

        for call in filter(None, (self.our_xla, *self.plain_jax.values())):
            jax.tree.map(compare, result, call())
        for name, peer in self.peers.items():
            if not peer.agrees(peer.call(), result):
                raise AssertionError(f"{name} gives another result")


# Our way to do a job, its rivals by name, and the arguments of all.
Ways = tuple[Callable[..., Any], dict[str, Callable[..., Any]], tuple[Any, ...]]


def versions_of(job: Callable[..., Any], parts: dict[str, Any]) -> dict[str, Callable[..., Any]]:
    """A version of the job for each part, which it takes as its first argument."""
    return {name: functools.partial(job, part) for name, part in parts.items()}


def with_each(job: Callable[..., Any], ours: Any, rivals: dict[str, Any], *arguments: Any) -> Ways:
    """The same job, whose first argument is the one part in which the contenders differ."""
    return functools.partial(job, ours), versions_of(job, rivals), arguments


@dataclasses.dataclass(frozen=True)
class Job:
    """A workload that has one size, no peers and no choice of implementation."""

    ways: Callable[[np.random.Generator, int, int], Ways]
    rows: int
    segments: int = 0
    tolerance: float = 0
    dtype: str = "float32"

    def sizes(self) -> str:
        return f"{self.rows:,}" + f" in {self.segments:,}" * bool(self.segments)

    def contest(self, rng: np.random.Generator) -> Contest:
        ours, rivals, arguments = self.ways(rng, self.rows, self.segments)
        plain = {name: Compiled(rival, *arguments) for name, rival in rivals.items()}
        return Contest(Compiled(ours, *arguments), None, plain, {}, self.tolerance)


def shape_text(*sizes: int) -> str:
    """Formats a shape, leaving out sizes of 0 and 1, which mean that the axis is absent."""
    return " × ".join(f"{size:,}" for size in sizes if size > 1)


def has_peer(module: str) -> bool:
    """Peers run on the CPU, so they are left out on other backends."""
    return jax.default_backend() == "cpu" and importlib.util.find_spec(module) is not None


def _best_time(call: Call, seconds: float) -> float:
    samples: list[float] = []
    while sum(samples) < seconds:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return min(samples)


def second_core_is_busy() -> bool:
    """Whether two threads take clearly longer over a short job each than one thread does alone."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    if cores == 1 or jax.default_backend() != "cpu":
        return False
    job = functools.partial(zlib.crc32, bytes(2 << 20))  # It runs without Python's lock.

    def together() -> None:
        other = _HELPER.submit(job)
        job()
        other.result()

    return _best_time(together, 0.01) > _MAX_SLOWDOWN * _best_time(job, 0.005)


def time_in_turns(calls: dict[str, Call], rounds: int, *, even_if_busy: bool) -> dict[str, float]:
    """Returns seconds per call. The calls take turns, so a slow spell affects them all alike.

    A busy second core would slow only those that use threads, so a round waits until it is free.
    """
    for call in calls.values():
        call()
    kept: list[dict[str, float]] = []
    deadline = time.monotonic() + _PATIENCE
    while len(kept) < rounds:
        if time.monotonic() > deadline:
            sys.exit("Another core is busy. Stop what else is running, or pass --even-if-busy.")
        if not even_if_busy and second_core_is_busy():
            continue
        times = {name: _best_time(call, 0.04) for name, call in calls.items()}
        if even_if_busy or not second_core_is_busy():
            kept.append(times)
            deadline = time.monotonic() + _PATIENCE
    return {name: statistics.median(times[name] for times in kept) for name in calls}

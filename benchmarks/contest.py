"""Ways to do one job, and how they are checked and timed."""

import dataclasses
import importlib.util
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

Call = Callable[[], Any]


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


def shape_text(*sizes: int) -> str:
    """Formats a shape, leaving out sizes of 0 and 1, which mean that the axis is absent."""
    return " × ".join(f"{size:,}" for size in sizes if size > 1)


def has_peer(module: str) -> bool:
    """Peers run on the CPU, so they are left out on other backends."""
    return jax.default_backend() == "cpu" and importlib.util.find_spec(module) is not None


def time_in_turns(calls: dict[str, Call], rounds: int) -> dict[str, float]:
    """Returns seconds per call. The calls take turns, so a slow spell affects them all alike."""
    bests: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        call()
    for _ in range(rounds):
        for name, call in calls.items():
            samples: list[float] = []
            while sum(samples) < 0.04:
                start = time.perf_counter()
                call()
                samples.append(time.perf_counter() - start)
            bests[name].append(min(samples))
    return {name: statistics.median(samples) for name, samples in bests.items()}

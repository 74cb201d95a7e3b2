"""Lets tests and benchmarks see which code a call runs, and force a kernel's strategy.

Both take effect only when a call is compiled. JAX caches what it has compiled, so wrap the function
in a new `jax.jit` to have it compiled again.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import NamedTuple

from jax_segops import _extensions
from jax_segops._core.arguments import Implementation


class KernelRun(NamedTuple):
    kernel: str
    # Empty if the kernel does not name its strategies.
    strategy: str


class PlainRun(NamedTuple):
    """Plain JAX did the work of `kernel`, for the given `reason`."""

    kernel: str
    implementation: Implementation
    reason: str
    arguments: tuple[object, ...]


_watchers: contextvars.ContextVar[tuple[list[KernelRun | PlainRun], ...]] = contextvars.ContextVar(
    "watchers", default=()
)
forced_strategy: contextvars.ContextVar[str | None] = contextvars.ContextVar(
    "forced_strategy", default=None
)


def strategies() -> list[str]:
    cpu = _extensions.EXTENSIONS["cpu"].module
    return sorted({name for names in cpu.kernels.values() for name in names}) if cpu else []


def record(run: KernelRun | PlainRun) -> None:
    for runs in _watchers.get():
        runs.append(run)


@contextlib.contextmanager
def watch(strategy: str | None = None) -> Iterator[list[KernelRun | PlainRun]]:
    """Gives a list that grows by an entry for each call that is compiled.

    A kernel that has a strategy named `strategy` takes it, or declines the call if it cannot.
    """
    if strategy is not None and strategy not in strategies():
        raise ValueError(f"strategy must be one of {strategies()}, got {strategy!r}.")
    runs: list[KernelRun | PlainRun] = []
    watchers, forced = _watchers.set((*_watchers.get(), runs)), forced_strategy.set(strategy)
    try:
        yield runs
    finally:
        _watchers.reset(watchers)
        forced_strategy.reset(forced)

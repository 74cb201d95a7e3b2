"""Nonzero workloads, and the other ways to do them."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jax_segops
from benchmarks.contest import Compiled, Contest, Peer, has_peer, shape_text


def nonzero_by_words(a: Array, size: int) -> tuple[Array, ...]:
    """The fastest way known in plain JAX: a prefix sum over words of 32 flags, not over flags."""
    flags = (a != 0).ravel()
    flags = jnp.pad(flags, (0, -len(flags) % 32)).reshape(-1, 32).astype(np.uint32)
    words = jnp.sum(flags << lax.broadcasted_iota(np.uint32, flags.shape, 1), 1, np.uint32)
    totals = jnp.cumsum(lax.population_count(words), dtype=int)
    word_numbers = jnp.cumsum(jnp.zeros(size, int).at[totals].add(1, mode="drop"))
    word, total = (x.at[word_numbers].get(mode="clip") for x in (words, totals))
    from_top = (total - jnp.arange(size)).astype(np.uint32)
    shift = jnp.zeros(size, np.uint32)
    for half in (16, 8, 4, 2, 1):
        shift += half * (lax.population_count(word >> shift + half) >= from_top).astype(np.uint32)
    flat = jnp.where(jnp.arange(size) < totals[-1], 32 * word_numbers + shift.astype(int), 0)
    coordinates = []
    for dim in a.shape[:0:-1]:
        flat, coordinate = jnp.divmod(flat, dim)
        coordinates.append(coordinate)
    return flat, *coordinates[::-1]


@dataclasses.dataclass(frozen=True)
class Compress:
    rows: int
    width: int
    density: float
    dtype: str = "float32"

    def sizes(self) -> str:
        return f"{self.rows:,} × {self.width}, {self.density:.0%} kept"

    def contest(self, rng: np.random.Generator) -> Contest:
        a = rng.standard_normal((self.rows, self.width)).astype(self.dtype)
        keep, size = rng.random(self.rows) < self.density, int(self.rows * self.density * 1.1)

        def by_words(keep: Array, a: Array) -> Array:
            is_kept = jnp.arange(size)[:, None] < keep.sum()
            return jnp.where(is_kept, a[nonzero_by_words(keep, size)], 0)

        def compiled(compress: Callable[..., Any], **options: str) -> Compiled:
            return Compiled(functools.partial(compress, axis=0, size=size, **options), keep, a)

        plain = {"jnp.compress": compiled(jnp.compress), "words": Compiled(by_words, keep, a)}
        numpy = Peer(lambda: a.compress(keep, 0), lambda t, o: np.array_equal(t, o[: len(t)]))
        return Contest(
            compiled(jax_segops.compress),
            compiled(jax_segops.compress, implementation="xla"),
            plain,
            {"NumPy": numpy} if has_peer("numpy") else {},
        )


@dataclasses.dataclass(frozen=True)
class Nonzeros:
    shape: tuple[int, ...]
    density: float
    dtype: str = "bool"
    batch: int = 0
    size: int | None = None  # By default a tenth more than the hits expected.

    def sizes(self) -> str:
        return f"{shape_text(self.batch, *self.shape)} {self.dtype}, {100 * self.density:g}% hits"

    def contest(self, rng: np.random.Generator) -> Contest:
        shape = (self.batch,) * (self.batch > 0) + self.shape
        a = (rng.random(shape, np.float32) < self.density).astype(self.dtype)
        size = self.size or 1 + int(math.prod(self.shape) * self.density * 1.1)

        def compiled(nonzero: Callable[..., Any], **options: str) -> Compiled:
            sized = functools.partial(nonzero, size=size, **options)
            return Compiled(jax.vmap(sized) if self.batch else sized, a)

        def same_hits(theirs: Any, ours: Any) -> bool:
            return all(
                np.array_equal(t[:size], o[: len(t)]) for t, o in zip(theirs, ours, strict=True)
            )

        peers = {}
        if has_peer("numpy") and self.batch:
            peers["NumPy"] = Peer(
                lambda: [row.nonzero()[0] for row in a], lambda t, o: same_hits(t, o[0])
            )
        elif has_peer("numpy"):
            peers["NumPy"] = Peer(a.nonzero, same_hits)
        if has_peer("torch") and not self.batch:
            import torch

            static = functools.partial(
                torch.nonzero_static, torch.from_numpy(a), size=size, fill_value=0
            )
            peers["PyTorch"] = Peer(static, lambda t, o: same_hits(t.T, o))
        ours, our_xla = (
            compiled(jax_segops.nonzero),
            compiled(jax_segops.nonzero, implementation="xla"),
        )
        plain = {"jnp.nonzero": compiled(jnp.nonzero), "words": compiled(nonzero_by_words)}
        return Contest(ours, our_xla, plain, peers)

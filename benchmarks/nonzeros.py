"""Nonzero workloads, and the other ways to do them."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_segops
from benchmarks.contest import Compiled, Contest, Peer, has_peer


@dataclasses.dataclass(frozen=True)
class Nonzeros:
    shape: tuple[int, ...]
    density: float
    dtype: str = "bool"
    batch: int = 0
    size: int | None = None  # By default a tenth more than the hits expected.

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
        return Contest(ours, our_xla, {"jnp.nonzero": compiled(jnp.nonzero)}, peers)

"""Top-k and rank workloads, and the other ways to do them."""

import dataclasses
import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jax_segops
from benchmarks.contest import Compiled, Contest, Peer, has_peer, shape_text
from benchmarks.segments import packed_argmax, rising_bits


@dataclasses.dataclass(frozen=True)
class Order:
    rows: int
    segments: int
    # The k of `segment_top_k`, or None to measure `segment_rank`.
    k: int | None = None
    width: int = 1
    dtype: str = "float32"
    ids: Literal["random", "sorted"] = "random"
    values: Literal["random", "rising", "equal", "none"] = "random"

    def sizes(self) -> str:
        ids = "" if self.ids == "random" else f", {self.ids}"
        return f"{shape_text(self.rows, self.width)} in {self.segments:,}{ids}"

    def contest(self, rng: np.random.Generator) -> Contest:
        data = rng.standard_normal((self.rows,) + (self.width,) * (self.width > 1)).astype(
            self.dtype
        )
        data = {"rising": np.sort(data, 0), "equal": np.ones_like(data)}.get(self.values, data)
        ids = rng.integers(0, self.segments, self.rows, np.int32)
        ways = {"sort": self.by_sorting}
        if self.k is not None and self.k <= 64 and self.dtype == "float32":
            ways["rounds"] = self._by_rounds
        if self.ids == "sorted":
            ids.sort()
        if self.k is not None and (self.ids == "sorted" or self.segments == 1):
            ways["padded"] = functools.partial(self.by_padding, max(self.k, np.bincount(ids).max()))

        def by_column(way: Any) -> Compiled:
            return Compiled(jax.vmap(way, (1, None), -1) if self.width > 1 else way, data, ids)

        return Contest(
            Compiled(functools.partial(self._ours, None), data, ids),
            Compiled(functools.partial(self._ours, "xla"), data, ids),
            {name: by_column(way) for name, way in ways.items()},
            {},
        )

    def _ours(self, implementation: Any, data: Array, ids: Array) -> Array:
        if self.k is not None:
            return jax_segops.segment_top_k(
                data, ids, self.segments, k=self.k, implementation=implementation
            )[1]
        values = None if self.values == "none" else data
        return jax_segops.segment_rank(values, ids, self.segments, implementation=implementation)

    def by_sorting(self, data: Array, ids: Array) -> Array:
        """Sorts by one packed key if that fits 64 bits, which XLA does faster than by several."""
        positions, row_bits = jnp.arange(self.rows, dtype=np.int32), self.rows.bit_length()
        value_bits = 0 if self.values == "none" else 8 * data.dtype.itemsize
        if self.segments.bit_length() + value_bits + row_bits > 64:
            ids, _, rows = lax.sort((ids, -data, positions), num_keys=2)
        else:
            with jax.enable_x64(True):
                keys = ids.astype(np.uint64) << value_bits
                if value_bits:
                    keys += (2**31 - 1 - rising_bits(data).astype(np.int64)).astype(np.uint64)
                keys = lax.sort(keys << row_bits | positions.astype(np.uint64), is_stable=False)
                ids = (keys >> (value_bits + row_bits)).astype(np.int32)
                rows = (keys % (1 << row_bits)).astype(np.int32)
        if self.segments <= self.rows:
            counts = jnp.bincount(ids, length=self.segments).astype(np.int32)
            ranks = positions - (counts.cumsum(dtype=np.int32) - counts)[ids]
        else:
            ranks = positions - lax.cummax(jnp.where(ids != jnp.roll(ids, 1), positions, 0))
        if self.k is None:
            return jnp.zeros_like(ranks).at[rows].set(ranks, unique_indices=True)
        return (
            jnp.full((self.segments, self.k), self.rows, np.int32)
            .at[ids, ranks]
            .set(rows, mode="drop")
        )

    def _by_rounds(self, data: Array, ids: Array) -> Array:
        def take_out(left: Array, _: None) -> tuple[Array, Array]:
            best = packed_argmax(data, left, self.segments)
            return left.at[best].set(-1, mode="drop"), best

        return lax.scan(take_out, ids, length=self.k)[1].T

    def by_padding(self, longest: int, data: Array, ids: Array) -> Array:
        """`lax.top_k` of each segment, padded to the longest, which must be known beforehand."""
        borders = jnp.searchsorted(ids, jnp.arange(self.segments + 1))[:, None]
        rows = borders[:-1] + jnp.arange(longest)
        best, columns = lax.top_k(jnp.where(rows < borders[1:], data[rows], -np.inf), self.k or 0)
        return jnp.where(best == -np.inf, self.rows, borders[:-1] + columns)


@dataclasses.dataclass(frozen=True)
class DenseTopK:
    batch: int
    columns: int
    k: int
    dtype: str = "float32"

    def sizes(self) -> str:
        return f"best {self.k} of {shape_text(self.batch, self.columns)}"

    def contest(self, rng: np.random.Generator) -> Contest:
        data = rng.standard_normal((self.batch, self.columns)).astype(self.dtype)
        peers = {}
        if has_peer("torch"):
            import torch

            call = functools.partial(torch.from_numpy(data).topk, self.k)
            peers["PyTorch"] = Peer(call, lambda theirs, ours: np.array_equal(theirs[0], ours[0]))
        ours, our_xla = (
            Compiled(functools.partial(jax_segops.top_k, k=self.k, implementation=way), data)
            for way in (None, "xla")
        )
        plain = Compiled(lambda x: tuple(lax.top_k(x, self.k)), data)
        return Contest(ours, our_xla, {"lax.top_k": plain}, peers)

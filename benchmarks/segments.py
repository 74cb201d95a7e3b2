"""Segment workloads, and the other ways to do them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

import jax_segops
from benchmarks.contest import Compiled, Contest, Peer, has_peer, shape_text


def rising_bits(x: Array) -> Array:
    """Maps floats to integers in the same order, without special handling of NaN or -0.0."""
    bits = x.astype(np.float32).view(np.int32)
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


def packed_argmax(x: Array, ids: Array, segments: int, is_sorted: bool = False) -> Array:
    """Finds the argmax with one `segment_max` of int64 keys that pack a value with its row."""
    order, from_end = rising_bits(x), len(x) - lax.broadcasted_iota(np.int32, x.shape, 0)
    with jax.enable_x64(True):
        keys = order.astype(np.int64) << 32 | from_end.astype(np.int64)
        return len(x) - jax.ops.segment_max(keys, ids, segments, is_sorted).astype(np.int32)


@dataclasses.dataclass(frozen=True)
class Segments:
    rows: int
    segments: int
    width: int = 1
    dtype: str = "float32"
    ids: Literal["random", "sorted", "equal", "power law", "half padding", "per element"] = "random"
    rising: bool = False
    batch: int = 0
    shared_ids: bool = False
    option: Literal["where", "skip_nan", "nan", "axis", None] = None
    job: Literal["argmax", "max", "gradient"] = "argmax"
    # Whether to loop over the batch with `lax.scan` instead of using `vmap`.
    scan: bool = False

    def sizes(self) -> str:
        ids = "" if self.ids == "random" else f", {self.ids}"
        return f"{shape_text(self.batch, self.rows, self.width)} into {self.segments:,}{ids}"

    def contest(self, rng: np.random.Generator) -> Contest:
        data, ids = self._data(rng), self._ids(rng)
        mask = rng.random(self.rows) < 0.5 if self.option == "where" else None
        compile_for = functools.partial(self._compile, data=data, ids=ids, mask=mask)
        if self.job in ("max", "gradient"):
            plain = {
                "jax.ops": compile_for(lambda x, i, _: jax.ops.segment_max(x, i, self.segments))
            }
        else:
            plain = {"two scatters": compile_for(self._two_scatters)}
            if self.dtype in ("float32", "bfloat16"):
                plain["packed keys"] = compile_for(self._packed_keys)
        is_plain = self.job == "argmax" and not (self.option or self.shared_ids or self.scan)
        return Contest(
            compile_for(functools.partial(self._ours, None)),
            compile_for(functools.partial(self._ours, "xla")),
            plain,
            self._peers(data, ids) if is_plain else {},
        )

    def _data(self, rng: np.random.Generator) -> NDArray[Any]:
        shape = (self.batch,) * (self.batch > 0) + (self.rows,) + (self.width,) * (self.width > 1)
        if self.job == "gradient":  # Without ties, which jax.ops treats differently.
            return rng.permutation(self.rows * self.width).reshape(shape).astype(self.dtype)
        data = rng.standard_normal(shape, np.float32)
        if self.rising:
            data.sort(axis=0)
        if self.option in ("skip_nan", "nan"):
            data[rng.random(shape) < 0.01] = np.nan
        if self.option == "axis":
            data = data.T.copy()
        if self.dtype.startswith("u"):
            data = abs(data)
        return (data > 0 if self.dtype == "bool" else data * 20).astype(self.dtype)

    def _ids(self, rng: np.random.Generator) -> NDArray[np.int32]:
        shape = (self.batch,) * (self.batch > 0 and not self.shared_ids) + (self.rows,)
        shape += (self.width,) * (self.ids == "per element")
        ids = rng.integers(0, 1 if self.ids == "equal" else self.segments, shape)
        if self.ids == "sorted":
            ids.sort()
        if self.ids == "power law":
            ids = (rng.zipf(1.3, shape) - 1) % self.segments
        if self.ids == "half padding":
            ids[self.rows // 2 :] = self.segments - 1
        return ids.astype(np.int32)

    def _compile(self, way: Callable[..., Array], data: Any, ids: Any, mask: Any) -> Compiled:
        def gradient(x: Array, ids: Array, mask: None) -> Array:
            return jax.grad(lambda x: (way(x, ids, mask).clip(0) ** 2).sum())(x)  # type: ignore[no-any-return]

        def scan(*xs: Array) -> Array:
            def step(best: Array, x: tuple[Array, ...]) -> tuple[Array, None]:
                return jnp.maximum(best, way(*x)), None

            first = jax.eval_shape(way, *jax.tree.map(lambda x: x[0], xs))
            return lax.scan(step, jnp.zeros(first.shape, first.dtype), xs)[0]

        if self.scan or self.job == "gradient":
            return Compiled(scan if self.scan else gradient, data, ids, mask)
        in_axes = (0, None if self.shared_ids else 0, None)
        return Compiled(jax.vmap(way, in_axes) if self.batch else way, data, ids, mask)

    def _ours(self, implementation: Any, data: Array, ids: Array, mask: Array | None) -> Array:
        if self.job in ("max", "gradient"):
            return jax_segops.segment_max(data, ids, self.segments, implementation=implementation)
        return jax_segops.segment_argmax(
            data,
            ids,
            self.segments,
            axis=int(self.option == "axis"),
            where=mask,
            skip_nan=self.option == "skip_nan",
            implementation=implementation,
        )

    def _by_columns(
        self, reduce: Callable[..., Array], data: Array, ids: Array, mask: Any
    ) -> Array:
        """Gives `reduce` what jax.ops takes: a leading axis with an id per row, and no mask."""
        if self.option == "skip_nan":
            data = jnp.where(jnp.isnan(data), -np.inf, data)
        if mask is not None:
            ids = jnp.where(mask, ids, -1)
        if self.option == "axis":
            return reduce(data.T, ids).T
        return jax.vmap(reduce, 1, 1)(data, ids) if ids.ndim == 2 else reduce(data, ids)

    def _two_scatters(self, data: Array, ids: Array, mask: Array | None) -> Array:
        """The maximum, then the first row that equals it."""

        def reduce(x: Array, ids: Array) -> Array:
            layout = (ids, self.segments, self.ids == "sorted")
            is_best = x == jax.ops.segment_max(x, *layout)[ids]
            rows = jnp.where(is_best, lax.broadcasted_iota(int, x.shape, 0), self.rows)
            return jax.ops.segment_min(rows, *layout).clip(max=self.rows)

        return self._by_columns(reduce, data, ids, mask)

    def _packed_keys(self, data: Array, ids: Array, mask: Array | None) -> Array:
        reduce = functools.partial(
            packed_argmax, segments=self.segments, is_sorted=self.ids == "sorted"
        )
        return self._by_columns(reduce, data, ids, mask)

    def _peers(self, data: NDArray[Any], ids: NDArray[np.int32]) -> dict[str, Peer]:
        calls: dict[str, Callable[[], Any]] = {}
        ids64, k = ids.astype(np.int64), self.segments
        if has_peer("torch_scatter") and self.dtype != "bool":
            import torch
            import torch_scatter

            source = torch.from_numpy(data.astype(np.float64)).to(getattr(torch, self.dtype))
            index, axis = torch.from_numpy(ids64), int(self.batch > 0)
            calls["torch_scatter"] = lambda: torch_scatter.scatter_max(
                source, index, axis, None, k
            )[1]
            if self.ids == "sorted":
                starts = torch.from_numpy(ids.searchsorted(np.arange(k + 1)))
                calls["torch_scatter (CSR)"] = lambda: torch_scatter.segment_max_csr(
                    source, starts
                )[1]
        if has_peer("numpy_groupies") and has_peer("numba") and data.ndim == 1:
            from numpy_groupies.aggregate_numba import aggregate

            calls["numpy_groupies"] = lambda: aggregate(ids64, data, "argmax", k, self.rows)
        return {name: Peer(call, np.array_equal) for name, call in calls.items()}

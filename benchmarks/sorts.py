"""Sorting and distinct values, and the other ways to do them."""

import dataclasses
import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jax_segops
from benchmarks.contest import Compiled, Contest, Peer, has_peer, shape_text
from benchmarks.segments import rising_bits


def packed_argsort(x: Array) -> Array:
    """An argsort that is one sort of 64-bit integers, each a value above its position."""
    scores = rising_bits(x) if x.dtype == np.float32 else x
    with jax.enable_x64(True):
        keys = scores.astype(np.int64) << 32 | lax.broadcasted_iota(np.int64, x.shape, x.ndim - 1)
        return lax.sort(keys, is_stable=False).astype(np.int32)


def _sort_as_integers(x: Array) -> Array:
    """XLA sorts integers much faster than floats. `rising_bits` is its own inverse."""
    ordered = lax.sort(rising_bits(x), is_stable=False)
    return rising_bits(ordered.view(np.float32)).view(np.float32)


def _unique_by_packed_keys(size: int, x: Array) -> tuple[Array, Array]:
    order = packed_argsort(x)
    ordered = x[order]
    numbers = (ordered != jnp.roll(ordered, 1)).cumsum() - 1
    values = jnp.full(size, ordered[0]).at[numbers].set(ordered, mode="drop")
    return values, jnp.zeros_like(order).at[order].set(numbers, unique_indices=True)


@dataclasses.dataclass(frozen=True)
class Sorting:
    function: Literal["argsort", "sort", "unique"]
    # `unique` finds distinct rows, and the others sort the last axis.
    shape: tuple[int, ...]
    # Integers are drawn from this many values, or for `unique` from this many rows.
    distinct: int = 0
    dtype: str = "float32"
    # If set, the floats lie close together, but for a few outliers.
    crowded: bool = False

    def sizes(self) -> str:
        values = f"of {self.distinct:,} values" if self.distinct else self.dtype
        return f"{shape_text(*self.shape)} {values}"

    def contest(self, rng: np.random.Generator) -> Contest:
        options: dict[str, Any] = {"stable": True}
        if self.function == "unique":
            bound = int(2 ** (30 / np.prod(self.shape[1:])))
            keys = rng.integers(-bound, bound, (self.distinct, *self.shape[1:]), np.int32)
            data = rng.choice(keys, self.shape[0])
            options = {"return_inverse": True, "axis": 0, "size": self.distinct}
        elif self.distinct:
            data = rng.integers(0, self.distinct, self.shape, np.int32)
        else:
            data = rng.standard_normal(self.shape).astype(self.dtype)
        if self.crowded:
            data = np.where(rng.random(self.shape) < 0.01, 1e6 * data, 1000 + data)

        def compiled(module: Any, **more: Any) -> Compiled:
            function = getattr(module, self.function)
            return Compiled(functools.partial(function, **options, **more), data)

        plain = {f"jnp.{self.function}": compiled(jnp)}
        if self.function == "argsort" and data.itemsize == 4:
            plain["packed keys"] = Compiled(packed_argsort, data)
        if self.function == "sort" and data.dtype == np.float32:
            plain["as integers"] = Compiled(_sort_as_integers, data)
        if self.function == "unique" and data.ndim == 1:
            by_keys = functools.partial(_unique_by_packed_keys, self.distinct)
            plain["packed keys"] = Compiled(by_keys, data)
        ours, our_xla = (compiled(jax_segops, implementation=way) for way in (None, "xla"))
        return Contest(ours, our_xla, plain, self._peers(data))

    def _peers(self, data: Any) -> dict[str, Peer]:
        def agrees(theirs: Any, ours: Any) -> bool:
            if self.function == "unique":
                return np.array_equal(theirs[1], ours[1])
            theirs = theirs[self.function == "argsort"] if isinstance(theirs, tuple) else theirs
            if self.function == "argsort":  # The peers may order ties in another way.
                theirs, ours = (np.take_along_axis(data, np.asarray(i), -1) for i in (theirs, ours))
            return np.array_equal(theirs, ours)

        is_unique, is_flat = self.function == "unique", data.ndim == 1
        # Users take the peers' defaults, although NumPy's is not stable.
        options: dict[str, Any] = {"return_inverse": True} if is_unique else {}
        peers = {}
        if has_peer("numpy"):
            rows = {"axis": 0} if is_unique and not is_flat else {}
            call = functools.partial(getattr(np, self.function), data, **options, **rows)
            peers["NumPy"] = Peer(call, agrees)
        if has_peer("torch") and (is_flat or not is_unique):  # Its distinct rows take seconds.
            import torch

            function = torch.unique if is_unique else torch.sort
            call = functools.partial(function, torch.from_numpy(data), **options)
            peers["PyTorch"] = Peer(call, agrees)
        return peers

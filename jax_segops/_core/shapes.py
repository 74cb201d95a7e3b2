"""Arithmetic on shapes, whose sizes may be symbolic."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import jax
import numpy as np
from jax import lax

# These have no promise of stability, so the operations take them from here.
from jax.core import ShapedArray as ShapedArray
from jax.core import eval_context as eval_context
from jax.core import max_dim as max_dim
from jax.core import min_dim as min_dim

DType = np.dtype[Any]
Shape = tuple[int, ...]
_Item = TypeVar("_Item")

MAX_INT32 = 2**31 - 1


class Shaped(Protocol):
    @property
    def shape(self) -> Shape: ...


def present(items: Iterable[_Item | None]) -> list[_Item]:
    return [item for item in items if item is not None]


def splice(items: Sequence[_Item], position: int, *new: _Item) -> tuple[_Item, ...]:
    """`items` with the one at `position` replaced by any number of `new` ones."""
    return (*items[:position], *new, *items[position + 1 :])


def broadcast_along(axis: int, size: int, arrays: Iterable[Shaped | None]) -> Shape:
    """The shape with `size` along `axis`, to which the arrays' other axes broadcast."""
    return lax.broadcast_shapes(*(splice(x.shape, axis, size) for x in present(arrays)))


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """By NumPy's rule, which adds missing axes at the front."""
    sizes = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, full) for size, full in sizes)


def exceeds_int32(size: int) -> bool:
    """False for a symbolic size, which cannot be checked."""
    return isinstance(size, int) and size > MAX_INT32


@contextlib.contextmanager
def counting_to(limit: int) -> Iterator[DType]:
    """Gives an integer type that holds `limit`, whether or not x64 is on."""
    with jax.enable_x64(True) if exceeds_int32(limit) else contextlib.nullcontext():
        yield np.dtype(np.int64 if exceeds_int32(limit) else np.int32)

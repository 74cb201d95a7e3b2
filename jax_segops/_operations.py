"""What a call asks for, apart from its arrays. Every layer below the public one takes these."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from jax import lax

Implementation = Literal["native", "xla"] | None
DType = np.dtype[Any]

MAX_INT32 = 2**31 - 1


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


class Reduction(NamedTuple):
    """(data, ids, optional mask) -> (indices, values if `with_values`).

    The operands have one rank and one length along `axis`, and broadcast along the other axes.
    An empty segment's index is that length.
    """

    axis: int
    num_segments: int
    smallest: bool
    skip_nan: bool
    clip_ids: bool
    with_values: bool
    index_dtype: DType
    implementation: Implementation

    def result_shape(self, operands: Sequence[Shaped]) -> tuple[int, ...]:
        return broadcast_along(self.axis, self.num_segments, operands)


class Search(NamedTuple):
    """(array[batch..., dims...], fill[batch..., num_axes]) -> (count, coordinates per axis).

    The results have the dtype of `fill`. Without `count_all` the count stops at `size`.
    """

    num_axes: int
    size: int
    count_all: bool
    implementation: Implementation

    def batch_shape(self, array: Shaped) -> tuple[int, ...]:
        return array.shape[: -self.num_axes]

    def dims(self, array: Shaped) -> tuple[int, ...]:
        return array.shape[-self.num_axes :]


def broadcast_shape(operands: Sequence[Shaped]) -> tuple[int, ...]:
    return lax.broadcast_shapes(*(operand.shape for operand in operands))


def broadcast_along(axis: int, size: int, operands: Sequence[Shaped]) -> tuple[int, ...]:
    """The shape with `size` along `axis`, to which the operands' other axes broadcast."""
    return lax.broadcast_shapes(*(replace(operand.shape, axis, size) for operand in operands))


def replace(items: Sequence[Any], position: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:position], *new, *items[position + 1 :])


def exceeds_int32(size: int) -> bool:
    """False for a symbolic size, which cannot be checked."""
    return isinstance(size, int) and size > MAX_INT32

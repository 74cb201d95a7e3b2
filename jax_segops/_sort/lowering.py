"""Computes the primitive, once the platform and the devices are known."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.lowering import LoweringContext
from jax_segops._core.shapes import splice
from jax_segops._dispatch import KernelFit, choose
from jax_segops._extremum import Winners
from jax_segops._ffi import Kernels
from jax_segops._grouping.operands import Operands
from jax_segops._order import kernel
from jax_segops._order.operation import TopK
from jax_segops._sort.operation import Sort, keys_of

# For up to this many places, calling the kernel costs more than it saves. 64-bit integers may take
# it twice as many passes, while XLA compares them as fast as narrower ones.
_MAX_SMALL_PLACES, _MAX_SMALL_WIDE_PLACES = 512, 2500
# On an axis this short, a sort takes longer to start than to finish.
_MAX_EXCHANGED_ROWS = 4
# XLA's sort compiles slowly with more keys than this, and fewer would take more passes.
_KEYS_IN_ONE_SORT = 8


def sort(context: LoweringContext, op: Sort, operands: Operands[Array]) -> Winners:
    x, places = operands.data, op.indices_shape(operands.shape)
    if x.size == 0:
        return op.wanted(lax.broadcasted_iota(op.index_dtype, places, operands.axis), x)
    fit = KernelFit(
        "segment_top_k",
        platforms=("cpu",),
        pays=lambda: (
            not _is_small(math.prod(places), x)
            and operands.rows > _MAX_EXCHANGED_ROWS
            and not _sorts_bare_integers(op, x)
        ),
    )
    found = choose(context, op.implementation, fit, _with_kernels, _in_plain_jax)(op, operands)
    flip = functools.partial(ordering.move_exactly, functools.partial(jnp.flip, axis=operands.axis))
    return {name: flip(x) for name, x in found.items()} if op.is_flipped else found


def _is_small(places: int, x: Array) -> bool:
    if jnp.iscomplexobj(x):  # XLA is slow with their two keys even in a small call.
        return False
    is_wide = x.dtype in (np.int64, np.uint64)
    return places <= (_MAX_SMALL_WIDE_PLACES if is_wide else _MAX_SMALL_PLACES)


def _sorts_bare_integers(op: Sort, x: Array) -> bool:
    """XLA is fast at sorting integers that carry nothing along."""
    is_exact = not jnp.issubdtype(x.dtype, jnp.inexact)
    return is_exact and op.smallest and not op.with_indices and not op.by_rows


def _with_kernels(kernels: Kernels, op: Sort, operands: Operands[Array]) -> Winners:
    rows, int32 = operands.rows, np.dtype(np.int32)
    every_row = TopK(k=rows, is_dense=True, smallest=True, index_dtype=int32, implementation=None)

    def order_by(keys: Array) -> Array:
        offsets = jnp.array([0, rows], int32).reshape(splice((1,) * keys[0].ndim, operands.axis, 2))
        return kernel.top_k(kernels, every_row, replace(operands, data=keys[0], offsets=offsets))

    return _in_passes(order_by, 1, op, operands)


def _in_plain_jax(op: Sort, operands: Operands[Array]) -> Winners:
    x, axis = operands.data, operands.axis

    def order_by(keys: Array) -> Array:
        return _sorted_by(keys, lax.broadcasted_iota(np.int32, keys.shape[1:], axis), axis)

    def as_it_is() -> Winners:
        # XLA's sort of 2-bit integers writes out of bounds.
        return {"values": lax.sort(ordering.widen(x), axis).astype(x.dtype)}

    def by_keys() -> Winners:
        # Values that travel with their keys need no gather afterwards.
        move = functools.partial(_sorted_by, _ascending_keys(op, x), axis=axis)
        return {"values": ordering.move_exactly(move, x)}

    if op.with_indices or op.by_rows or not op.smallest:
        return _in_passes(order_by, _KEYS_IN_ONE_SORT, op, operands)
    if _sorts_bare_integers(op, x):
        return as_it_is()
    # A GPU needs no keys, as it compares subnormals properly. But XLA would widen float8 there.
    found: Winners = lax.platform_dependent(
        cuda=as_it_is if x.dtype.itemsize > 1 else by_keys, default=by_keys
    )
    return found


def _ascending_keys(op: Sort, x: Array) -> Array:
    """The keys lie along a new first axis, with the most significant first."""
    keys = jnp.stack(keys_of(x), -1)
    keys = jnp.moveaxis(lax.collapse(keys, -2) if op.by_rows else keys, -1, 0)
    return keys if op.smallest else ~keys


def _in_passes(
    order_by: Callable[[Array], Array], keys_at_once: int, op: Sort, operands: Operands[Array]
) -> Winners:
    """Starts with the least significant keys. Each pass is stable, so those settle its ties."""
    x, axis = operands.data, operands.axis
    keys = _ascending_keys(op, x)
    passes = (len(keys) - 1) // keys_at_once
    order = order_by(keys[passes * keys_at_once :])

    def refine(order: Array, keys: Array) -> tuple[Array, None]:
        within = order_by(indexing.gather(keys, order[None], axis + 1))
        return indexing.gather(order, within, axis), None

    if passes:
        others = indexing.split_axis(keys[: passes * keys_at_once], 0, passes)
        order, _ = lax.scan(refine, order, others, reverse=True)
    order = order[..., None] if op.by_rows else order
    values = ordering.move_exactly(lambda bits: indexing.gather(bits, order, axis), x)
    return op.wanted(order.astype(op.index_dtype), values)


def _sorted_by(keys: Array, x: Array, axis: int) -> Array:
    rows = x.shape[axis]
    if len(keys) > 2 or not isinstance(rows, int) or rows > _MAX_EXCHANGED_ROWS:
        return lax.sort((*keys, x), axis, num_keys=len(keys))[-1]
    # A bubble sort of so few rows is one vectorised pass over the whole batch.
    records = list(zip(*(jnp.unstack(array, axis=axis) for array in (*keys, x)), strict=True))
    for end in reversed(range(rows)):
        for i in range(end):
            first, second = records[i : i + 2]
            swaps = first[0] > second[0]
            if len(keys) == 2:
                swaps |= (first[0] == second[0]) & (first[1] > second[1])
            pick = functools.partial(jnp.where, swaps)
            records[i : i + 2] = jax.tree.map(pick, [second, first], [first, second])
    return jnp.stack([record[-1] for record in records], axis)

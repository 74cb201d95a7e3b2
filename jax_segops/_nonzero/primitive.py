"""The search for nonzeros: its primitive, its plan, and how it runs with a kernel or without."""

import functools
import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, layout, ordering
from jax_segops._core.arguments import Implementation
from jax_segops._core.primitive import LoweringContext, NamedPrimitive
from jax_segops._core.shapes import DType, Shape, Shaped, ShapedArray, counting_to, max_dim, min_dim
from jax_segops._dispatch import MIGHT_GATHER, Kernels, Plan, dispatch, why_no_kernel

_WORD = 32
# An array, or its type.
_T = TypeVar("_T", bound=Shaped, covariant=True)


class Search(NamedTuple):
    """Searches the last `num_axes` axes of an array. Those before them are a batch."""

    num_axes: int
    size: int
    # Whether to count all nonzeros. If false, the count is capped at `size`.
    count_all: bool
    implementation: Implementation
    name: str = "nonzero"

    def batch_shape(self, array: Shaped) -> Shape:
        return array.shape[: -self.num_axes]

    def dims(self, array: Shaped) -> Shape:
        return array.shape[-self.num_axes :]


class Searched(NamedTuple, Generic[_T]):
    array: _T
    # The padding for each axis, of shape [batch..., num_axes]. The results have its dtype.
    fill: _T


class Hits(NamedTuple, Generic[_T]):
    # [batch...]
    count: _T  # type: ignore[assignment]
    # [batch..., size] for each axis.
    coordinates: tuple[_T, ...]


def plan(context: LoweringContext, op: Search, _: Searched[Array]) -> Plan:
    """The kernels are faster at any size."""
    reason, has_devices = why_no_kernel(context, op.implementation), context.auto_devices > 1
    if not reason and op.implementation is None and has_devices and context.is_partly_manual:
        reason = MIGHT_GATHER
    return Plan(why_plain=reason, is_split=has_devices and not context.is_partly_manual)


def _lower(context: LoweringContext, op: Search, operands: Searched[Array]) -> Hits[Array]:
    """Searches blocks of the leading axis separately, and joins their hits.

    Under Explicit mesh axes a block is a device's shard, and the join is a collective. Under Auto
    axes the layout is unknown, so blocks are a new batch axis, and the partitioner turns the sums
    over that axis into the same collective if the rows turn out to be sharded.
    """

    def search(op: Search, operands: Searched[Array]) -> Hits[Array]:
        def follow(plan: Plan, kernels: Kernels) -> Hits[Array]:
            return (
                _in_plain_jax(op, operands)
                if plan.why_plain
                else _with_kernels(kernels, op, operands)
            )

        return dispatch(context, op, operands, plan, follow)

    if (count := context.row_blocks(op.dims(operands.array)[0])) > 1:
        blocks = _Blocks(count, jnp.arange(count, dtype=np.int32), lambda x: x)
        search = functools.partial(_search_and_join, search, blocks)
    if shards := context.mesh_axes("array", -op.num_axes):
        add_up = functools.partial(lax.psum, axis_name=shards)
        blocks = _Blocks(lax.axis_size(shards), lax.axis_index(shards)[None], add_up)
        search = functools.partial(_search_and_join, search, blocks)
    return search(op, operands)


def _with_kernels(kernels: Kernels, op: Search, operands: Searched[Array]) -> Hits[Array]:
    array, fill = operands
    if array.dtype.itemsize > 8 or not ordering.is_usual(array.dtype):
        array = ordering.is_nonzero(array)
    batch = op.batch_shape(array)
    axes = {f"axis{d}": ShapedArray((*batch, op.size), fill.dtype) for d in range(op.num_axes)}
    results = kernels.call(
        "nonzero",
        operands={"data": array, "fill": fill},
        results={"counts": ShapedArray(batch, fill.dtype), **axes},
        options={"count_all": op.count_all},
        batch=batch,
    )
    return Hits(results["counts"], tuple(results[name] for name in axes))


def _in_plain_jax(op: Search, operands: Searched[Array]) -> Hits[Array]:
    array, fill = operands
    batch, dims = op.batch_shape(array), op.dims(array)
    elements = math.prod(dims)
    with counting_to(max_dim(elements, op.size)) as dtype:
        count, flat = _find(ordering.is_nonzero(array).reshape(*batch, elements), op.size, dtype)
        coordinates: list[Array] = []
        for dim in dims[:0:-1]:
            divisor = jnp.asarray(max_dim(dim, 1), dtype)
            coordinates.insert(0, lax.rem(flat, divisor).astype(fill.dtype))
            flat = lax.div(flat, divisor)
        return _pad(op, Hits(count, (flat.astype(fill.dtype), *coordinates)), fill)


def _packed(flags: Array, dtype: DType) -> tuple[Array, Array]:
    """The last axis as 32-bit words, and the running count of set flags at the end of each word.

    Prefix sums and scatters are slow, and can then run once per word instead of once per flag.
    """
    *batch, length = flags.shape
    axis, num_words = len(batch), max_dim((length + _WORD - 1) // _WORD, 1)
    # XLA's CPU code packs the result of a comparison up to four times as fast as stored booleans.
    flags = flags.astype(np.int32) != 0
    flags = lax.pad(flags, False, [(0, 0, 0)] * axis + [(0, num_words * _WORD - length, 0)])
    bits = flags.reshape(*batch, num_words, _WORD).astype(np.uint32)
    words = (bits << lax.broadcasted_iota(np.uint32, bits.shape, axis + 1)).sum(-1, np.uint32)
    # Use `lax.cumsum`, because an export for several platforms would lower `jnp.cumsum` for the
    # first platform and reuse that for the others.
    return words, lax.cumsum(lax.population_count(words).astype(dtype), axis)


def running_count(flags: Array, dtype: DType) -> Array:
    """The running sum of 1-D flags."""
    words, ends = _packed(flags, dtype)
    later = words[:, None] >> 1 >> lax.broadcasted_iota(np.uint32, (1, _WORD), 1)
    counts = ends[:, None] - lax.population_count(later).astype(dtype)
    return lax.slice_in_dim(counts.ravel(), 0, flags.shape[0])


def _find(flags: Array, size: int, dtype: DType) -> tuple[Array, Array]:
    """The number of set flags along the last axis, and the positions of the first `size`."""
    batch, axis = flags.shape[:-1], flags.ndim - 1
    words, ends = _packed(flags, dtype)
    if size == 0 or 0 in batch:
        return ends[..., -1], jnp.zeros((*batch, size), dtype)

    # `ends` is the running count of hits at the end of each word. So the index of the word that
    # holds hit j is the number of words with `ends <= j`.
    endings = indexing.scatter(lax.scatter_add, jnp.ones_like(ends), ends, axis, size)
    numbers = lax.cumsum(indexing.not_empty(endings, axis), axis)[..., :size]
    word, end = (indexing.gather(x, numbers, axis) for x in (words, ends))
    # `wanted` counts this hit and the later hits in the same word. Search by bisection for the
    # highest bit that has that many set bits at or above it, which is the bit of this hit.
    wanted = (end - lax.broadcasted_iota(dtype, end.shape, axis)).astype(np.uint32)
    bit = jnp.zeros_like(word)
    for step in (16, 8, 4, 2, 1):
        bit += step * (lax.population_count(word >> (bit + step)) >= wanted).astype(np.uint32)
    return ends[..., -1], numbers * _WORD + bit.astype(dtype)


def _pad(op: Search, hits: Hits[Array], fill: Array) -> Hits[Array]:
    """Replaces the coordinates past the last hit by `fill`, and caps the count if `op` asks.

    `hits.count` is the total number of hits. The coordinates past that count may hold anything.
    """
    count = (hits.count if op.count_all else jnp.minimum(hits.count, op.size)).astype(fill.dtype)
    places = lax.broadcasted_iota(count.dtype, hits.coordinates[0].shape, count.ndim)
    is_hit = places < count[..., None]
    padded = (jnp.where(is_hit, x, fill[..., d, None]) for d, x in enumerate(hits.coordinates))
    return Hits(count, tuple(padded))


class _Blocks(NamedTuple):
    total: int
    # The numbers of the blocks that this device searches, in ascending order.
    numbers: Array
    # Sums an array over the devices that hold the blocks.
    add_up: Callable[[Array], Array]


def _search_and_join(
    search: Callable[[Search, Searched[Array]], Hits[Array]],
    blocks: _Blocks,
    op: Search,
    operands: Searched[Array],
) -> Hits[Array]:
    batch, index_dtype = op.batch_shape(operands.array), operands.fill.dtype
    block_axis = len(batch)
    blocked = indexing.split_axis(operands.array, block_axis, len(blocks.numbers))
    dims = op.dims(blocked)
    size = min_dim(op.size, math.prod(dims))
    zeros = jnp.zeros((*op.batch_shape(blocked), op.num_axes), index_dtype)
    counts, (leading, *others) = search(op._replace(size=size), Searched(blocked, zeros))

    def per_batch(x: Array) -> Array:
        return lax.expand_dims(x, range(block_axis))

    is_hit = lax.broadcasted_iota(index_dtype, leading.shape, block_axis + 1) < counts[..., None]
    first_rows = blocks.numbers.astype(index_dtype)[:, None] * dims[0]
    leading += jnp.where(is_hit, per_batch(first_rows), 0)

    with counting_to(math.prod(dims) * blocks.total) as dtype:
        # Entry j of `hits_before` is the number of hits in the blocks before j.
        is_before = blocks.numbers[:, None] < jnp.arange(blocks.total + 1, dtype=np.int32)[None]
        shares = jnp.where(per_batch(is_before), counts.astype(dtype)[..., None], 0)
        hits_before = blocks.add_up(shares.sum(block_axis, dtype))
        starts = jnp.minimum(
            jnp.take(hits_before, blocks.numbers, block_axis, mode="clip"), op.size
        )
        dimensions = lax.ScatterDimensionNumbers(
            update_window_dims=(block_axis + 1,),
            inserted_window_dims=(),
            scatter_dims_to_operand_dims=(block_axis,),
            operand_batching_dims=tuple(range(block_axis)),
            scatter_indices_batching_dims=tuple(range(block_axis)),
        )

        # Adds each block's list of coordinates into the result, starting where the hits of the
        # earlier blocks end. A list is padded with zeros, so overlapping the next does no harm.
        def join(coordinates: Array) -> Array:
            room = jnp.zeros((*batch, op.size + size), index_dtype)
            placed = lax.scatter_add(room, starts[..., None], coordinates, dimensions, mode="clip")
            return blocks.add_up(lax.slice_in_dim(placed, 0, op.size, axis=block_axis))

        joined = Hits(hits_before[..., -1], tuple(map(join, (leading, *others))))
        return _pad(op, joined, operands.fill)


def _types(op: Search, operands: Searched[ShapedArray]) -> Hits[ShapedArray]:
    batch, spec = op.batch_shape(operands.array), layout.spec_of(operands.array)[: -op.num_axes]
    count = layout.result_type(operands, batch, operands.fill.dtype, spec)
    coordinates = layout.result_type(operands, (*batch, op.size), count.dtype, (*spec, None))
    return Hits(count, (coordinates,) * op.num_axes)


search_p = NamedPrimitive("sized_nonzero", _types, _lower)


def _batch(
    op: Search, operands: Searched[Array], axes: tuple[int | None, int | None]
) -> tuple[Hits[Array], object]:
    (array, fill), (array_axis, fill_axis) = operands, axes
    fills = fill[None] if fill_axis is None else jnp.moveaxis(fill, fill_axis, 0)
    if array_axis is None:  # Only the padding differs, so search once.
        # Any fill will do here. A sum gives one of the right type, even if the batch is empty.
        any_fill = fills.sum(0, fills.dtype)
        hits = search_p.bind(op, Searched(array, any_fill))
        padded = jax.vmap(lambda one: _pad(op, hits, one).coordinates)(fills)
        return Hits(hits.count, padded), Hits._make([None, (0,) * op.num_axes])
    array = jnp.moveaxis(array, array_axis, 0)
    aval = jax.typeof(array)
    fills = jnp.broadcast_to(fills, (*op.batch_shape(array), op.num_axes))
    spec = (*layout.spec_of(aval)[: -op.num_axes], None)
    hits = search_p.bind(op, Searched(array, layout.with_spec(fills, spec, layout.mesh_of([aval]))))
    return hits, jax.tree.map(lambda _: 0, hits)


search_p.def_batching(_batch)

"""A stable sort: its primitive, its plan, and its passes with a kernel or in plain JAX."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import arguments, indexing, ordering
from jax_segops._core.primitive import LoweringContext, NamedPrimitive
from jax_segops._core.shapes import Shape, ShapedArray
from jax_segops._dispatch import IS_SMALL, Kernels, dispatch
from jax_segops._extremum.plan import Reduction, Winners
from jax_segops._extremum.primitive import drop_unused, winners_jvp
from jax_segops._grouping import planning
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, aligned, batch, result_type
from jax_segops._grouping.restating import restated

# For up to this many places, calling the kernel costs more than it saves.
_MAX_SMALL_PLACES = 512
# On an axis this short, a sort takes longer to start than to finish.
_MAX_EXCHANGED_ROWS = 4
# XLA's sort compiles slowly with more keys than this, and fewer would take more passes.
_KEYS_IN_ONE_SORT = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sort(Reduction):
    """Gives `Winners` with a place for each row.

    `smallest` puts the smallest first. Unlike in top-k, a NaN counts as the largest then too.
    """

    # If set, whole rows are sorted: by the first entry of the last axis, then by the next, and so
    # on. The indices then have a length of 1 along that axis.
    by_rows: bool = False
    # If set, the results are reversed, ties included.
    is_flipped: bool = False

    name = "sort"

    def indices_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], 1) if self.by_rows else shape


def keys_of(x: Array) -> list[Array]:
    """Integers that have the order of `x`, and are equal where its values tie."""
    if jnp.iscomplexobj(x):
        return keys_of(x.real) + keys_of(x.imag)
    x = ordering.widen(x)
    if not ordering.is_float(x.dtype):
        return [x]
    return [ordering.score(x, smallest=False).astype(ordering.to_bits(x).dtype)]


def sort_along(axis: int, op: Sort, name: str, x: Array) -> Winners:
    """Gathers the axis if it is sharded. `name` is what the user calls `x`."""
    arguments.check_rows(name, x.shape[axis])
    return _sort_p.bind(op, aligned(Operands(axis=axis, num_segments=1, data=x), whole=["data"]))


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Plan(planning.RowPlan):
    # For plain JAX: whether it exchanges neighbours instead of sorting, whether it packs a key and
    # its position into 64 bits, and whether XLA's sort can take the values without keys.
    exchanges: bool
    packs_keys: bool
    needs_no_keys: bool


def plan(context: LoweringContext, op: Sort, operands: Operands[Array]) -> _Plan:
    x, on_gpu = operands.data, context.platform == "cuda"
    places = x.shape[:-1] if op.by_rows else x.shape
    exchanges = isinstance(operands.rows, int) and operands.rows <= _MAX_EXCHANGED_ROWS
    found = _Plan(
        exchanges=exchanges,
        # A CPU sorts a single array several times faster than it sorts two together.
        packs_keys=context.platform == "cpu",
        # A GPU compares subnormals properly. But XLA would widen float8 there.
        needs_no_keys=not jnp.issubdtype(x.dtype, jnp.inexact) or (on_gpu and x.dtype.itemsize > 1),
        rows_axis=None if operands.axis == len(places) - 1 else len(places) - 1,
    )

    def why_slower() -> str:
        if exchanges:
            return "the axis is so short that exchanging neighbours is faster"
        # XLA is slow with the two keys of complex numbers, even in a small call.
        return (
            IS_SMALL if math.prod(places) <= _MAX_SMALL_PLACES and not jnp.iscomplexobj(x) else ""
        )

    lacking = "sorts on a GPU" if on_gpu else ""
    keys = replace(operands, data=x[..., 0] if op.by_rows else x)
    return planning.choose(found, context, op.implementation, keys, why_slower, lacking=lacking)


def _lower(context: LoweringContext, op: Sort, operands: Operands[Array]) -> Winners:
    x, axis = operands.data, operands.axis
    if x.size == 0:
        return op.wanted(lax.broadcasted_iota(op.index_dtype, op.indices_shape(x.shape), axis), x)

    def follow(plan: _Plan, kernels: Kernels) -> Winners:
        return (
            _in_plain_jax(plan, op, operands)
            if plan.why_plain
            else _with_kernels(kernels, plan, op, operands)
        )

    found = dispatch(context, op, operands, plan, follow)
    flip = functools.partial(ordering.move_exactly, functools.partial(jnp.flip, axis=axis))
    return {name: flip(x) for name, x in found.items()} if op.is_flipped else found


def _with_kernels(kernels: Kernels, plan: _Plan, op: Sort, operands: Operands[Array]) -> Winners:
    def sort(op: Sort, x: Array) -> Winners:
        def call(operands: Operands[Array]) -> Winners:
            matrices, shape = Matrices(kernels, operands), operands.shape
            results = op.wanted((shape, op.index_dtype), (shape, x.dtype))
            return matrices.call("sort", matrices.of_operands("data"), results, op.kernel_options)

        return restated(plan, call, replace(operands, data=x))

    x = operands.data
    if ordering.is_usual(x.dtype) and not jnp.iscomplexobj(x):
        if not op.by_rows:
            return sort(op, x)
        if x.shape[-1] == 1:
            return {name: found[..., None] for name, found in sort(op, x[..., 0]).items()}
    by_key = Sort(smallest=True, with_values=False, index_dtype=np.dtype("i4"), implementation=None)
    return _in_passes(lambda keys: sort(by_key, keys[0])["indices"], 1, op, operands)


def _in_plain_jax(plan: _Plan, op: Sort, operands: Operands[Array]) -> Winners:
    x, axis = operands.data, operands.axis

    def order_by(keys: Array) -> Array:
        rows = lax.broadcasted_iota(np.int32, keys.shape[1:], axis)
        if plan.exchanges or not plan.packs_keys or len(keys) > 1 or keys.dtype.itemsize > 4:
            return _sorted_by(keys, rows, axis, plan.exchanges)
        with jax.enable_x64(True):
            packed = keys[0].astype(np.int64) + (-(2**31) if keys.dtype == np.uint32 else 0) << 32
            return lax.sort(packed | rows.astype(np.int64), axis, is_stable=False).astype(np.int32)

    if op.with_indices or op.by_rows or not op.smallest:
        return _in_passes(order_by, _KEYS_IN_ONE_SORT, op, operands)
    if plan.needs_no_keys:  # XLA's sort of 2-bit integers writes out of bounds.
        return {"values": lax.sort(ordering.widen(x), axis).astype(x.dtype)}
    # Values that travel with their keys need no gather afterwards.
    move = functools.partial(
        _sorted_by, _ascending_keys(op, x), axis=axis, exchanges=plan.exchanges
    )
    return {"values": ordering.move_exactly(move, x)}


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


def _sorted_by(keys: Array, x: Array, axis: int, exchanges: bool) -> Array:
    if len(keys) > 2 or not exchanges:
        return lax.sort((*keys, x), axis, num_keys=len(keys))[-1]
    # A bubble sort of so few rows is one vectorised pass over the whole batch.
    records = list(zip(*(jnp.unstack(array, axis=axis) for array in (*keys, x)), strict=True))
    for end in reversed(range(len(records))):
        for i in range(end):
            first, second = records[i : i + 2]
            swaps = first[0] > second[0]
            if len(keys) == 2:
                swaps |= (first[0] == second[0]) & (first[1] > second[1])
            pick = functools.partial(jnp.where, swaps)
            records[i : i + 2] = jax.tree.map(pick, [second, first], [first, second])
    return jnp.stack([record[-1] for record in records], axis)


def _types(op: Sort, operands: Operands[ShapedArray]) -> object:
    values = result_type(operands, operands.rows)
    indices = values.update(shape=op.indices_shape(values.shape), dtype=op.index_dtype)
    return op.wanted(indices, values)


def _jvp(op: Sort, primals: Operands[Array], tangents: Operands[Array]) -> object:
    # To the derivative, each place is a segment with one winner.
    places = replace(primals, num_segments=primals.rows)
    return winners_jvp(lambda op: _sort_p.bind(op, primals), op, places, tangents)


_sort_p = NamedPrimitive("stable_sort", _types, _lower)
_sort_p.def_batching(functools.partial(batch, _sort_p, to_front=True))
_sort_p.def_dead_code_rule(drop_unused)
_sort_p.def_jvp(_jvp)

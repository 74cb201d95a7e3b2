"""The public `compress`, which gathers what `flatnonzero` finds."""

import functools
from typing import Literal, TypedDict, TypeGuard, Unpack, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core import arguments, indexing, layout
from jax_segops._core.arguments import Implementation
from jax_segops._core.ordering import sum_dtype
from jax_segops._core.shapes import DType, broadcasts_to, eval_context, max_dim, splice
from jax_segops._grouping.operands import Operands
from jax_segops._nonzero.api import flatnonzero
from jax_segops._sum.winners import at_winners


class _Options(TypedDict, total=False):
    size: int | None
    fill_value: ArrayLike
    implementation: Implementation


@overload
def compress(
    condition: ArrayLike,
    a: ArrayLike,
    axis: int | None = ...,
    *,
    return_count: Literal[False] = ...,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def compress(
    condition: ArrayLike,
    a: ArrayLike,
    axis: int | None = ...,
    *,
    return_count: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@arguments.quick_when_eager
def compress(
    condition: ArrayLike,
    a: ArrayLike,
    axis: int | None = None,
    *,
    size: int | None = None,
    fill_value: ArrayLike = 0,
    return_count: bool = False,
    implementation: Implementation = None,
) -> Array | tuple[Array, Array]:
    """Keeps the slices of `a` where `condition` is nonzero, as `jax.numpy.compress` does.

    It is differentiable in `a` and `fill_value`.

    Args:
        condition: A 1-D array of any dtype. If it is shorter than the axis, the slices past its
            end are left out.
        a: An array of numbers, bools or PRNG keys.
        axis: The axis to select along. With None, `a` is flattened first.
        size: The static length to which the result is cut or padded, which may exceed the axis.
            Outside `jit` it defaults to the number of slices kept.
        fill_value: The padding, converted to `a`'s dtype: a scalar, or an array that broadcasts
            to one slice. It may be traced. For keys it is a key, or a number with which to fill
            their data.
        return_count: If true, also return how many slices `condition` selects, which may exceed
            `size`.
        ...: As in `nonzero`.

    Returns:
        `a` with `size` entries along `axis`, or `(that array, count)`.

    Examples:
        >>> particles, alive = jnp.array([[1, 2], [3, 4], [5, 6]]), jnp.array([True, False, True])
        >>> kept, count = compress(alive, particles, axis=0, size=3, return_count=True)
        >>> kept.tolist(), int(count)
        ([[1, 2], [5, 6], [0, 0]], 2)
    """
    if _is_keys(a):
        options: _Options = {"size": size, "implementation": implementation}
        return _compress_keys(condition, a, axis, fill_value, return_count, options)
    condition, condition_type = arguments.array("condition", condition, narrow=np.bool_)
    a, a_type = arguments.array("a", a, if_several="compress each with jax.tree.map")
    fill_value = checked_fill(fill_value, a_type.dtype)
    if condition_type.ndim != 1:
        raise ValueError(
            f"condition must be 1-D, got shape {condition_type.shape}. Use ravel, or jax.vmap to "
            "compress each entry of a batch by its own condition."
        )
    if axis is not None:
        axis = arguments.axis(axis, "a", a_type.shape)
    implementation = arguments.implementation(implementation)
    if size is None:
        rows = a_type.size if axis is None else a_type.shape[axis]
        size = _count_kept(arguments.concrete("size", condition), rows, implementation)
    size = arguments.length("size", size)
    return_count = arguments.flag("return_count", return_count)
    return _compress((condition, a, fill_value), axis, size, return_count, implementation)


def checked_fill(value: object, dtype: DType) -> ArrayLike:
    """Checks padding for an array of `dtype`. Once it is traced, its range can no longer be."""
    is_inexact = jnp.issubdtype(dtype, jnp.inexact)
    fill, aval = arguments.array("fill_value", value, narrow=np.float64 if is_inexact else None)
    if aval.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"fill_value must suit the dtype {dtype}, got dtype {aval.dtype}.")
    may_overflow = is_inexact and isinstance(fill, arguments.OnHost) and np.any(fill)
    return arguments.rounded_fill_value(fill, dtype) if may_overflow else fill


def _is_keys(x: object) -> TypeGuard[Array]:
    return isinstance(x, Array) and jnp.issubdtype(x.dtype, jax.dtypes.prng_key)


def _compress_keys(
    condition: ArrayLike,
    keys: Array,
    axis: int | None,
    fill_value: ArrayLike,
    return_count: bool,
    options: _Options,
) -> Array | tuple[Array, Array]:
    """Compresses the integers that PRNG keys consist of, which lie along one more axis."""
    if axis is None:
        keys, axis = layout.flattened(keys), 0
    axis = arguments.axis(axis, "a", keys.shape)
    if not _is_keys(fill_value):
        fill = jnp.expand_dims(arguments.array("fill_value", fill_value)[0], -1)
    elif fill_value.dtype == keys.dtype and broadcasts_to(
        fill_value.shape, splice(keys.shape, axis)
    ):
        fill = jax.random.key_data(fill_value)
    else:
        raise ValueError(
            f"fill_value must broadcast to one slice of a, which is {jax.typeof(keys)}; got "
            f"{jax.typeof(fill_value)}. Pass one key of the same kind."
        )
    options = {**options, "fill_value": fill}
    kept, count = compress(condition, jax.random.key_data(keys), axis, return_count=True, **options)
    kept = jax.random.wrap_key_data(kept, impl=jax.random.key_impl(keys))
    return (kept, count) if arguments.flag("return_count", return_count) else kept


def _count_kept(condition: ArrayLike, rows: int, implementation: Implementation) -> int:
    with eval_context():
        found = jax.device_get(flatnonzero(condition, implementation=implementation))
    if found.size and found[-1] >= rows:
        raise ValueError(
            f"condition must be false past the {rows} entries of a along axis, but is true at "
            f"{found[-1]}. Check that axis is the axis to select along."
        )
    return len(found)


@arguments.always_jitted
def _compress(
    arrays: tuple[Array, ...],
    axis: int | None,
    size: int,
    return_count: bool,
    implementation: Implementation,
) -> Array | tuple[Array, Array]:
    condition, a, fill = arrays
    if axis is None:
        a, axis = layout.flattened(a), 0
    rows, one_slice = a.shape[axis], splice(a.shape, axis)
    # `jax.numpy` also accepts a fill value with an extra leading axis, which stands for `axis`.
    if fill.ndim == a.ndim and fill.shape[0] == 1:
        fill = fill[0]
    if not broadcasts_to(fill.shape, one_slice):
        raise ValueError(
            f"fill_value must broadcast to one slice, of shape {one_slice}; got shape "
            f"{fill.shape}. Pass a scalar."
        )
    if condition.shape != (rows,):
        condition = layout.with_spec(condition, (None,))[:rows]
    options: _Options = {
        "size": size,
        "fill_value": jnp.asarray(rows),
        "implementation": implementation,
    }
    if return_count:
        found, count = flatnonzero(condition, return_count=True, **options)
    else:
        found = flatnonzero(condition, **options)

    fill = lax.expand_dims(lax.broadcast_to_rank(fill.astype(a.dtype), a.ndim - 1), [axis])
    kept = _rows_at(axis, implementation, a, fill, found)
    return (kept, count) if return_count else kept


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _rows_at(axis: int, how: Implementation, a: Array, fill: Array, rows: Array) -> Array:
    sharding = layout.explicit_sharding(a, splice(layout.spec_of(jax.typeof(a)), axis, None))
    kept = (
        indexing.not_empty(a, axis)
        .at[(slice(None),) * axis + (jnp.minimum(rows, max_dim(a.shape[axis] - 1, 0)),)]
        .get(mode="clip", wrap_negative_indices=False, out_sharding=sharding)
    )
    return jnp.where(lax.expand_dims(rows < a.shape[axis], splice(range(a.ndim), axis)), kept, fill)


@_rows_at.defjvp
def _rows_at_jvp(
    axis: int, how: Implementation, primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Array, Array]:
    """Adds up the gradients of the fill, and of an `a` that a batch shares, accurately."""
    (a, _, rows), dtype = primals, sum_dtype(primals[0].dtype)
    rows = lax.expand_dims(rows, splice(range(a.ndim), axis))
    operands = Operands(axis=axis, num_segments=rows.shape[axis], data=tangents[0])
    kept = at_winners(operands, rows, how).astype(dtype)
    tangent = jnp.where(rows < a.shape[axis], kept, tangents[1].astype(dtype))
    return _rows_at(axis, how, *primals), tangent.astype(a.dtype)

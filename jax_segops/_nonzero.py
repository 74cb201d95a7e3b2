"""The public nonzero functions."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack, overload

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jax_segops import _arguments, _layout, _order, _primitives
from jax_segops._operations import DType, Implementation, Search

Fill = ArrayLike | Sequence[ArrayLike] | None


class _Options(TypedDict, total=False):
    size: int | None
    fill_value: Fill
    implementation: Implementation


@overload
def nonzero(
    a: ArrayLike, *, return_count: Literal[False] = ..., **options: Unpack[_Options]
) -> tuple[Array, ...]: ...
@overload
def nonzero(
    a: ArrayLike, *, return_count: Literal[True], **options: Unpack[_Options]
) -> tuple[tuple[Array, ...], Array]: ...
def nonzero(
    a: ArrayLike,
    *,
    size: int | None = None,
    fill_value: Fill = None,
    return_count: bool = False,
    implementation: Implementation = None,
) -> Any:
    """Finds the indices of the nonzero elements, in row-major order, as `jax.numpy.nonzero` does.

    NaN and subnormals are nonzero, and -0.0 is zero.

    Args:
        a: An array of any dtype, with at least one axis.
        size: The static length to which the result is cut or padded. Outside `jit` it defaults to
            the number of nonzeros.
        fill_value: The padding, 0 by default: a scalar, or a tuple with one per axis. It may be
            traced. A float makes the result float, as in `jax.numpy`.
        return_count: If true, also return the number of nonzeros in `a`, which may exceed `size`.
        implementation: `"native"` for the kernels, `"xla"` for plain JAX, or None for the faster
            one available. The result is the same.

    Returns:
        A tuple with an array of `size` indices for each axis of `a`, or `(that tuple, count)`.

    Examples:
        >>> a = jnp.array([[0, 5, 0], [7, 0, 0]])
        >>> (rows, columns), count = nonzero(a, size=3, fill_value=-1, return_count=True)
        >>> rows.tolist(), columns.tolist(), int(count)
        ([0, 1, -1], [1, 0, -1], 2)
    """
    return _find("nonzero", a, size, fill_value, return_count, implementation)


@overload
def flatnonzero(
    a: ArrayLike, *, return_count: Literal[False] = ..., **options: Unpack[_Options]
) -> Array: ...
@overload
def flatnonzero(
    a: ArrayLike, *, return_count: Literal[True], **options: Unpack[_Options]
) -> tuple[Array, Array]: ...
def flatnonzero(
    a: ArrayLike,
    *,
    size: int | None = None,
    fill_value: Fill = None,
    return_count: bool = False,
    implementation: Implementation = None,
) -> Any:
    """Finds the indices of the nonzero elements in `a.ravel()`.

    The arguments are those of `nonzero`.

    Returns:
        An array of `size` indices, or `(that array, count)`.

    Examples:
        >>> flatnonzero(jnp.array([[0, 5, 0], [7, 0, 0]]), size=3).tolist()
        [1, 3, 0]
    """
    return _find("flatnonzero", a, size, fill_value, return_count, implementation)


@overload
def argwhere(
    a: ArrayLike, *, return_count: Literal[False] = ..., **options: Unpack[_Options]
) -> Array: ...
@overload
def argwhere(
    a: ArrayLike, *, return_count: Literal[True], **options: Unpack[_Options]
) -> tuple[Array, Array]: ...
def argwhere(
    a: ArrayLike,
    *,
    size: int | None = None,
    fill_value: Fill = None,
    return_count: bool = False,
    implementation: Implementation = None,
) -> Any:
    """Finds the indices of the nonzero elements, one row per element.

    The arguments are those of `nonzero`.

    Returns:
        An array of shape `(size, a.ndim)`, or `(that array, count)`.

    Examples:
        >>> argwhere(jnp.array([[0, 5, 0], [7, 0, 0]]), size=2).tolist()
        [[0, 1], [1, 0]]
    """
    return _find("argwhere", a, size, fill_value, return_count, implementation)


def _find(form: str, a: Any, size: Any, fill: Any, return_count: Any, implementation: Any) -> Any:
    a, aval = _arguments.array("a", a)
    shape = aval.shape
    if form == "nonzero" and not shape:
        raise ValueError("a must have at least one axis, got a scalar. Use jnp.atleast_1d.")
    dims = (math.prod(shape),) if form == "flatnonzero" or not shape else shape
    return_count = _arguments.flag("return_count", return_count)
    implementation = _arguments.implementation(implementation)
    if size is None:
        known = _arguments.concrete("size", a)
        with jax.core.eval_context():
            _, size = _find(form, known, 0, None, True, implementation)
    op = Search(len(dims), _arguments.length("size", size), return_count, implementation)
    dtype = _arguments.index_dtype()
    _check_limits(op, dims, dtype)
    fills, result_dtype = _check_fill(fill, shape, len(dims), dtype)
    with jax.disable_jit(False):
        return _search(a, fills, form, op, result_dtype)


@functools.lru_cache(64)
def _check_limits(op: Search, dims: tuple[int, ...], dtype: DType) -> None:
    largest = {
        "size": op.size,
        "an index into a": max(d - 1 if type(d) is int else 0 for d in dims),
    }
    if op.count_all:
        largest["the count of a"] = math.prod(dims)
    for what, value in largest.items():
        if type(value) is int and value >= 1 << (8 * dtype.itemsize - 1):
            advice = "Pass a smaller one" if what == "size" else "Split a"
            if value < 1 << 63:
                advice += ", or enable jax_enable_x64"
            raise ValueError(f"{what} must fit {dtype}, but can be {value}. {advice}.")


def _check_fill(
    fill: Any, shape: tuple[int, ...], num_axes: int, dtype: DType
) -> tuple[list[ArrayLike], DType]:
    """No, one or `num_axes` scalars, and the dtype that they give the result."""
    if fill is None:
        return [], dtype
    fills = fill if isinstance(fill, tuple | list) else [fill]
    if fills is fill and len(fills) != num_axes:
        if num_axes != len(shape):
            reason = "a is flattened" if shape else "a scalar a counts as 1-D"
            raise ValueError(f"fill_value must be a scalar, since {reason}; got {fill!r}.")
        raise ValueError(
            f"fill_value must be a scalar or have one entry per axis ({num_axes}), got {fill!r}."
        )
    for x in fills:
        if type(x) is not int and _order.is_float(_arguments.array("fill_value", x)[1].dtype):
            with jax.numpy_dtype_promotion("standard"):
                dtype = jnp.result_type(dtype, _arguments.array("fill_value", x)[0])
    return [_arguments.fill_value(x, dtype) for x in fills], dtype


@functools.partial(jax.jit, static_argnums=(2, 3, 4), inline=True)
def _search(a: Array, fills: list[Array], form: str, op: Search, dtype: DType) -> Any:
    searched = _layout.gather_all_but_leading(jnp.atleast_1d(a))
    if form == "flatnonzero":
        searched = searched.ravel()
    fill = jnp.broadcast_to(
        jnp.stack([x.astype(dtype) for x in fills or [jnp.zeros((), dtype)]]), op.num_axes
    )
    if _order.is_float(dtype):
        zeros = jnp.zeros(op.num_axes, _arguments.index_dtype())
        count, *found = _primitives.nonzero_p.bind(searched, zeros, op=op)
        is_hit = jnp.arange(op.size) < count
        found = [jnp.where(is_hit, x.astype(dtype), fill[i]) for i, x in enumerate(found)]
    else:
        count, *found = _primitives.nonzero_p.bind(searched, fill, op=op)

    result: Any = tuple(found)
    if form == "flatnonzero":
        result = found[0]
    elif form == "argwhere":
        result = jnp.stack(found, axis=1)[:, : a.ndim]
    return (result, count) if op.count_all else result

"""The public nonzero functions."""

import math
from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jax_segops._core import arguments, layout, ordering
from jax_segops._core.arguments import Implementation
from jax_segops._core.shapes import DType, Shape, eval_context
from jax_segops._nonzero.primitive import Search, Searched, search_p

Fill = ArrayLike | Sequence[ArrayLike] | None
Form = Literal["nonzero", "flatnonzero", "argwhere"]
Indices = Array | tuple[Array, ...]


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
@arguments.quick_when_eager
def nonzero(
    a: ArrayLike,
    *,
    size: int | None = None,
    fill_value: Fill = None,
    return_count: bool = False,
    implementation: Implementation = None,
) -> Indices | tuple[Indices, Array]:
    """Finds the indices of the nonzero elements, in row-major order, as `jax.numpy.nonzero` does.

    NaN and subnormals are nonzero, and -0.0 is zero.

    Args:
        a: An array of any dtype. Only `nonzero` needs it to have an axis.
        size: The static length to which the result is cut or padded. Outside `jit` it defaults to
            the number of nonzeros.
        fill_value: The padding: a scalar, or for coordinates a tuple of them. It may be traced. A
            float makes the result float, as in `jax.numpy`. The default, 0, is a valid index, and
            so is -1. For padding that scatters drop, pass the axis's length (flat: `a.size`).
        return_count: If true, also return the number of nonzeros in `a`. If that exceeds `size`,
            the result holds only the first ones, so it is not a random sample of them.
        implementation: `"native"` for the kernels, `"xla"` for plain JAX, or None to let the
            package choose. The result is the same.

    Returns:
        A tuple with an array of `size` indices for each axis of `a`, or `(that tuple, count)`.

    Examples:
        >>> a = jnp.array([[0, 5, 0], [7, 0, 0]])
        >>> (rows, columns), count = nonzero(a, size=3, fill_value=a.shape, return_count=True)
        >>> rows.tolist(), columns.tolist(), int(count)
        ([0, 1, 2], [1, 0, 3], 2)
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
@arguments.quick_when_eager
def flatnonzero(
    a: ArrayLike,
    *,
    size: int | None = None,
    fill_value: Fill = None,
    return_count: bool = False,
    implementation: Implementation = None,
) -> Indices | tuple[Indices, Array]:
    """Finds the indices of the nonzero elements in `a.ravel()`.

    Args:
        ...: As in `nonzero`.

    Returns:
        An array of `size` indices, or `(that array, count)`.

    Examples:
        >>> flatnonzero(jnp.array([[0, 5, 0], [7, 0, 0]]), size=3, fill_value=6).tolist()
        [1, 3, 6]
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
@arguments.quick_when_eager
def argwhere(
    a: ArrayLike,
    *,
    size: int | None = None,
    fill_value: Fill = None,
    return_count: bool = False,
    implementation: Implementation = None,
) -> Indices | tuple[Indices, Array]:
    """Finds the indices of the nonzero elements, one row per element.

    Args:
        ...: As in `nonzero`.

    Returns:
        An array of shape `(size, a.ndim)`, or `(that array, count)`.

    Examples:
        >>> argwhere(jnp.array([[0, 5, 0], [7, 0, 0]]), size=2).tolist()
        [[0, 1], [1, 0]]
    """
    return _find("argwhere", a, size, fill_value, return_count, implementation)


def _find(
    form: Form,
    a: object,
    size: object,
    fill_value: object,
    return_count: object,
    implementation: object,
) -> Indices | tuple[Indices, Array]:
    """What the public function named `form` returns."""
    a, aval = arguments.array("a", a, narrow=np.bool_)
    if form == "nonzero" and not aval.shape:
        raise ValueError("a must have at least one axis, got a scalar. Use jnp.atleast_1d.")
    dims = (math.prod(aval.shape),) if form == "flatnonzero" or not aval.shape else aval.shape
    if size is None:
        known = arguments.concrete("size", a)
        with eval_context():
            _, size = _find(form, known, 0, None, True, implementation)
    op = Search(
        num_axes=len(dims),
        size=arguments.length("size", size),
        count_all=arguments.flag("return_count", return_count),
        implementation=arguments.implementation(implementation),
    )
    _check_limits(op, dims, arguments.index_dtype())
    fills, dtype = _check_fill(fill_value, aval.shape, op.num_axes)
    return _search((a, *fills), form, op, dtype)


def _check_limits(op: Search, dims: Shape, dtype: DType) -> None:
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


def _check_fill(fill: object, shape: Shape, num_axes: int) -> tuple[list[ArrayLike], DType]:
    """Returns a list of zero, one or `num_axes` fill values, and the dtype of the result."""
    dtype = arguments.index_dtype()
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
    for value, aval in (
        arguments.array("fill_value", x) for x in fills if not isinstance(x, int | np.integer)
    ):
        if ordering.is_float(aval.dtype):
            with jax.numpy_dtype_promotion("standard"):
                dtype = jnp.result_type(dtype, value)
    return [arguments.fill_value(x, dtype) for x in fills], dtype


@arguments.always_jitted
def _search(
    arrays: tuple[Array, ...], form: Form, op: Search, dtype: DType
) -> Indices | tuple[Indices, Array]:
    a, *fills = arrays
    searched = layout.gather_all_but_leading(jnp.atleast_1d(a))
    if form == "flatnonzero":
        searched = searched.ravel()
    fill = jnp.stack([x.astype(dtype) for x in fills or [jnp.zeros((), dtype)]])
    fill = jnp.broadcast_to(fill, op.num_axes)
    if ordering.is_float(dtype):
        zeros = jnp.zeros(op.num_axes, arguments.index_dtype())
        count, found = search_p.bind(op, Searched(searched, zeros))
        is_hit = jnp.arange(op.size) < count
        found = tuple(jnp.where(is_hit, x.astype(dtype), fill[d]) for d, x in enumerate(found))
    else:
        count, found = search_p.bind(op, Searched(searched, fill))

    indices: Indices = found
    if form == "flatnonzero":
        indices = found[0]
    elif form == "argwhere":
        indices = jnp.stack(found, axis=1)[:, : a.ndim]
    return (indices, count) if op.count_all else indices

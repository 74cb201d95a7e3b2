"""Checks a public function's arguments, calls the primitive, and arranges its results."""

import functools
import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jax_segops._core import arguments, layout, ordering
from jax_segops._core.shapes import DType, Shape
from jax_segops._core.unstable import eval_context
from jax_segops._nonzero.operation import Operands, Search
from jax_segops._nonzero.primitives import search_p

Form = Literal["nonzero", "flatnonzero", "argwhere"]
Indices = Array | tuple[Array, ...]


class Request(NamedTuple):
    """A public function's arguments, not yet checked."""

    a: object
    size: object
    fill_value: object
    return_count: object
    implementation: object


def find(form: Form, request: Request) -> Indices | tuple[Indices, Array]:
    """What the public function named `form` returns."""
    a, aval = arguments.array("a", request.a, narrow=np.bool_)
    if form == "nonzero" and not aval.shape:
        raise ValueError("a must have at least one axis, got a scalar. Use jnp.atleast_1d.")
    dims = (math.prod(aval.shape),) if form == "flatnonzero" or not aval.shape else aval.shape
    size = request.size
    if size is None:
        counting = Request(arguments.concrete("size", a), 0, None, True, request.implementation)
        with eval_context():
            _, size = find(form, counting)
    op = Search(
        num_axes=len(dims),
        size=arguments.length("size", size),
        count_all=arguments.flag("return_count", request.return_count),
        implementation=arguments.implementation(request.implementation),
    )
    _check_limits(op, dims, arguments.index_dtype())
    fills, dtype = _check_fill(request.fill_value, aval.shape, op.num_axes)
    return _search((a, *fills), form, op, dtype)


@functools.lru_cache(64)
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
        count, found = search_p.bind(op, Operands(searched, zeros))
        is_hit = jnp.arange(op.size) < count
        found = tuple(jnp.where(is_hit, x.astype(dtype), fill[d]) for d, x in enumerate(found))
    else:
        count, found = search_p.bind(op, Operands(searched, fill))

    indices: Indices = found
    if form == "flatnonzero":
        indices = found[0]
    elif form == "argwhere":
        indices = jnp.stack(found, axis=1)[:, : a.ndim]
    return (indices, count) if op.count_all else indices

"""The public functions that find each segment's largest or smallest element."""

from typing import Literal, TypedDict, Unpack, overload

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jax_segops._core import arguments
from jax_segops._core.arguments import Implementation, Mode, OutSharding
from jax_segops._extremum.plan import Reduction
from jax_segops._extremum.primitive import reduce_p
from jax_segops._grouping.request import Request, as_operands, check_request, compiled


class _Options(TypedDict, total=False):
    offsets: ArrayLike | None
    lengths: ArrayLike | None
    take: ArrayLike | None
    weights: ArrayLike | None
    axis: int
    where: ArrayLike | None
    skip_nan: bool
    fill_value: ArrayLike | None
    implementation: Implementation


@arguments.quick_when_eager
def segment_argmax(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: int | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
) -> Array:
    """Finds the position of the largest element in each segment.

    The lowest index wins a tie, and -0.0 ties with 0.0. The first NaN wins, as in `numpy.argmax`.

    Args:
        data: Bools, integers or real floats. A scalar or a length of 1 is repeated to fit the ids.
        segment_ids: Integers that name each element's segment. They are 1-D along `axis`, or line
            up with the first axes of `data`. An element whose id is out of range takes no part:
            the result and the gradients are as if it were not there, even if it is NaN.
        num_segments: The static number of segments. Offsets and lengths imply it. With ids, and
            outside `jit`, it defaults to the largest id plus one.
        indices_are_sorted: Accepted as in `jax.ops`, and ignored. The CPU kernels notice sorted
            ids. On a GPU, pass `offsets` instead to spare a large sum its sort.
        unique_indices: Accepted as in `jax.ops`, and ignored.
        bucket_size: Accepted as in `jax.ops`, and ignored. Sums are accurate without it.
        mode: `"clip"` clamps ids into range. The other modes of `jax.ops` drop those out of range.
        out_sharding: The result's sharding over Explicit mesh axes.
        offsets: In place of ids, integers as in a CSR matrix: segment `s` holds the rows from
            `offsets[s]` up to, but not including, `offsets[s + 1]`. Other rows take no part.
        lengths: In place of ids, the number of rows in each segment, such as jraph's `n_node`.
            Rows past their sum take no part. Like offsets, they may have the batch axes of `data`.
        take: 1-D integers. The call then acts on `jnp.take(data, take, axis)`, which the kernels
            seldom build. Ids, offsets, `where` and returned indices refer to positions in `take`.
            An entry that is negative or too large takes no part.
        weights: A number for each row, or shaped as ids may be. The call then acts on
            `weights * data`, after `take`. Past `axis`, the two broadcast against each other.
        axis: The axis that is divided into segments.
        where: A bool for each row, or shaped as ids may be. Where false, an element takes no part.
        skip_nan: If true, a NaN takes no part.
        fill_value: The index for a segment in which nothing took part, a scalar that may be traced.
            By default it is the number of rows, or `len(take)`, which `mode="fill"` skips.
        implementation: `"native"` for the kernels, `"xla"` for plain JAX, or None to let the
            package choose. The result is the same, apart from how sums round.

    Returns:
        Positions along `axis`, in JAX's default integer type. The shape is that of `data`, with
        `num_segments` along `axis`.

    Examples:
        >>> data, ids = jnp.array([3.0, 9.0, 9.0, 1.0]), jnp.array([0, 0, 0, 2])
        >>> segment_argmax(data, ids, 3).tolist()
        [1, 4, 3]
        >>> segment_argmax(data, ids, 3, where=data < 5).tolist()
        [0, 4, 3]
        >>> segment_argmax(data, offsets=jnp.array([0, 2, 3]), take=jnp.array([3, 0, 2])).tolist()
        [1, 2]
    """
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, axis, where, mode, take, weights
    ).ordered()
    arguments.bucket_size(bucket_size)
    op = Reduction.checked(skip_nan, implementation, smallest=False)
    return _indices(request.with_fill(fill_value, op.index_dtype), out_sharding, op)


@arguments.quick_when_eager
def segment_argmin(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: int | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
) -> Array:
    """Finds the position of the smallest element in each segment.

    As in `segment_argmax`, the lowest index wins a tie, and the first NaN wins.

    Args:
        ...: As in `segment_argmax`.

    Examples:
        >>> data, ids = jnp.array([3.0, jnp.nan, 2.0, 1.0]), jnp.array([0, 0, 0, 1])
        >>> segment_argmin(data, ids, 2).tolist()
        [1, 3]
        >>> segment_argmin(data, ids, 2, skip_nan=True).tolist()
        [2, 3]
    """
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, axis, where, mode, take, weights
    ).ordered()
    arguments.bucket_size(bucket_size)
    op = Reduction.checked(skip_nan, implementation, smallest=True)
    return _indices(request.with_fill(fill_value, op.index_dtype), out_sharding, op)


@overload
def segment_max(
    data: ArrayLike,
    segment_ids: ArrayLike | None = ...,
    num_segments: int | None = ...,
    indices_are_sorted: bool = ...,
    unique_indices: bool = ...,
    bucket_size: int | None = ...,
    mode: Mode = ...,
    out_sharding: OutSharding = ...,
    *,
    return_index: Literal[False] = ...,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def segment_max(
    data: ArrayLike,
    segment_ids: ArrayLike | None = ...,
    num_segments: int | None = ...,
    indices_are_sorted: bool = ...,
    unique_indices: bool = ...,
    bucket_size: int | None = ...,
    mode: Mode = ...,
    out_sharding: OutSharding = ...,
    *,
    return_index: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@arguments.quick_when_eager
def segment_max(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: int | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
    return_index: bool = False,
) -> Array | tuple[Array, Array]:
    """Finds the largest element in each segment, and optionally its position.

    The element that `segment_argmax` picks is copied bit for bit, and gets all the gradient.

    Args:
        fill_value: The value for a segment in which nothing took part, a scalar that may be traced.
            By default it is the dtype's lowest value, such as -inf, or for a minimum its highest.
        return_index: If true, return `(values, indices)`, with the indices of `segment_argmax` or
            `segment_argmin`. That of an empty segment is the number of rows, or `len(take)`.
        ...: As in `segment_argmax`.

    Returns:
        An array shaped as `data`, with `num_segments` along `axis`, or two with `return_index`.

    Examples:
        >>> data, ids = jnp.array([3.0, 9.0, 9.0, 1.0]), jnp.array([0, 0, 0, 2])
        >>> values, indices = segment_max(data, ids, 3, return_index=True)
        >>> values.tolist(), indices.tolist()
        ([9.0, -inf, 1.0], [1, 4, 3])
        >>> jax.grad(lambda x: segment_max(x, ids, 3, fill_value=0).sum())(data).tolist()
        [0.0, 1.0, 0.0, 1.0]
    """
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, axis, where, mode, take, weights
    ).ordered()
    arguments.bucket_size(bucket_size)
    op = Reduction.checked(skip_nan, implementation, smallest=False)
    op = op.keeping(indices=arguments.flag("return_index", return_index))
    return _values(request.with_fill(fill_value, request.dtype), out_sharding, op)


@overload
def segment_min(
    data: ArrayLike,
    segment_ids: ArrayLike | None = ...,
    num_segments: int | None = ...,
    indices_are_sorted: bool = ...,
    unique_indices: bool = ...,
    bucket_size: int | None = ...,
    mode: Mode = ...,
    out_sharding: OutSharding = ...,
    *,
    return_index: Literal[False] = ...,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def segment_min(
    data: ArrayLike,
    segment_ids: ArrayLike | None = ...,
    num_segments: int | None = ...,
    indices_are_sorted: bool = ...,
    unique_indices: bool = ...,
    bucket_size: int | None = ...,
    mode: Mode = ...,
    out_sharding: OutSharding = ...,
    *,
    return_index: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@arguments.quick_when_eager
def segment_min(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: int | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
    return_index: bool = False,
) -> Array | tuple[Array, Array]:
    """Finds the smallest element in each segment, and optionally its position.

    Args:
        ...: As in `segment_max`.

    Examples:
        >>> segment_min(jnp.array([3.0, 2.0, 1.0]), jnp.array([0, 0, 2]), 3).tolist()
        [2.0, inf, 1.0]
    """
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, axis, where, mode, take, weights
    ).ordered()
    arguments.bucket_size(bucket_size)
    op = Reduction.checked(skip_nan, implementation, smallest=True)
    op = op.keeping(indices=arguments.flag("return_index", return_index))
    return _values(request.with_fill(fill_value, request.dtype), out_sharding, op)


@compiled
def _indices(request: Request[Array], op: Reduction) -> Array:
    operands = as_operands(request)
    found = reduce_p.bind(op.keeping(values=False), operands)["indices"]
    if request.fill is None:
        return found
    return jnp.where(found == operands.rows, request.fill.astype(op.index_dtype), found)


@compiled
def _values(request: Request[Array], op: Reduction) -> Array | tuple[Array, Array]:
    winners = reduce_p.bind(op, as_operands(request, fills=True))
    return (winners["values"], winners["indices"]) if op.with_indices else winners["values"]

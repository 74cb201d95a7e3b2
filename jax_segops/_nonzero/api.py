"""The public nonzero functions."""

from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack, overload

from jax import Array
from jax.typing import ArrayLike

from jax_segops._core.arguments import Implementation
from jax_segops._nonzero.call import Indices, Request, find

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
) -> Indices | tuple[Indices, Array]:
    """Finds the indices of the nonzero elements, in row-major order, as `jax.numpy.nonzero` does.

    NaN and subnormals are nonzero, and -0.0 is zero.

    Args:
        a: An array of any dtype, with at least one axis.
        size: The static length to which the result is cut or padded. Outside `jit` it defaults to
            the number of nonzeros.
        fill_value: The padding: a scalar, or a tuple with one scalar per axis. It may be traced. A
            float makes the result float, as in `jax.numpy`. The default, 0, is a valid index, and
            so is -1. For padding that a scatter drops, pass the length of the axis.
        return_count: If true, also return the number of nonzeros in `a`. If that exceeds `size`,
            the result holds only the first ones, so it is not a random sample of them.
        implementation: `"native"` for the kernels, `"xla"` for plain JAX, or None for the faster
            one available. The result is the same.

    Returns:
        A tuple with an array of `size` indices for each axis of `a`, or `(that tuple, count)`.

    Examples:
        >>> a = jnp.array([[0, 5, 0], [7, 0, 0]])
        >>> (rows, columns), count = nonzero(a, size=3, fill_value=a.shape, return_count=True)
        >>> rows.tolist(), columns.tolist(), int(count)
        ([0, 1, 2], [1, 0, 3], 2)
    """
    return find("nonzero", Request(a, size, fill_value, return_count, implementation))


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
) -> Indices | tuple[Indices, Array]:
    """Finds the indices of the nonzero elements in `a.ravel()`.

    The arguments are those of `nonzero`.

    Returns:
        An array of `size` indices, or `(that array, count)`.

    Examples:
        >>> flatnonzero(jnp.array([[0, 5, 0], [7, 0, 0]]), size=3, fill_value=6).tolist()
        [1, 3, 6]
    """
    return find("flatnonzero", Request(a, size, fill_value, return_count, implementation))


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
) -> Indices | tuple[Indices, Array]:
    """Finds the indices of the nonzero elements, one row per element.

    The arguments are those of `nonzero`.

    Returns:
        An array of shape `(size, a.ndim)`, or `(that array, count)`.

    Examples:
        >>> argwhere(jnp.array([[0, 5, 0], [7, 0, 0]]), size=2).tolist()
        [[0, 1], [1, 0]]
    """
    return find("argwhere", Request(a, size, fill_value, return_count, implementation))

"""The public `argsort` and `sort`."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jax_segops._core import arguments, layout
from jax_segops._core.arguments import Implementation
from jax_segops._core.shapes import DType
from jax_segops._sort.primitive import Sort, sort_along

_CHAIN = 'chain argsorts, as under "Sorting by several keys" in docs/recipes.md'


@arguments.quick_when_eager
def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    *,
    kind: None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
    dtype: DTypeLike | None = None,
    implementation: Implementation = None,
) -> Array:
    """Finds the positions that would sort an axis, as `jax.numpy.argsort` does.

    Equal values, such as -0.0 and 0.0, keep their order. NaNs come last, or first if `descending`.

    Args:
        a: Bools or numbers. Complex ones are sorted by their real and then their imaginary part, so
            a NaN in the imaginary part alone does not come last.
        axis: The axis to sort. With None, `a` is flattened first.
        kind: Must be None, as in `jax.numpy`.
        order: Must be None, as in `jax.numpy`.
        stable: Accepted as in `jax.numpy`, and ignored: the sort is always stable.
        descending: If true, the largest come first.
        dtype: The integer type of the result, by default JAX's default one.
        ...: As in `nonzero`.

    Examples:
        >>> argsort(jnp.array([2.0, jnp.nan, 0.0, 2.0])).tolist()
        [2, 0, 3, 1]
    """
    a, axis, rows = _check(a, axis, kind, order, stable)
    op = Sort(
        smallest=not arguments.flag("descending", descending),
        with_values=False,
        implementation=arguments.implementation(implementation),
    )
    return _sort(a, axis, op, _index_dtype(dtype, rows))


@arguments.quick_when_eager
def sort(
    a: ArrayLike,
    axis: int | None = -1,
    *,
    kind: None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
    implementation: Implementation = None,
) -> Array:
    """Sorts an axis, as `jax.numpy.sort` does.

    The order is that of `argsort`. Each value keeps its bits, and its gradient goes to its source.

    Args:
        descending: If true, the whole result is reversed, ties included.
        ...: As in `argsort`.

    Examples:
        >>> sort(jnp.array([[3, 1, 2], [0, 9, 0]]), descending=True).tolist()
        [[3, 2, 1], [9, 0, 0]]
    """
    a, axis, _ = _check(a, axis, kind, order, stable)
    op = Sort(
        smallest=True,
        is_flipped=arguments.flag("descending", descending),
        with_indices=False,
        implementation=arguments.implementation(implementation),
    )
    return _sort(a, axis, op, None)


def _check(
    a: object, axis: object, kind: object, order: object, stable: object
) -> tuple[ArrayLike, int | None, int]:
    """Returns the array, the axis and its length."""
    for name, value in {"kind": kind, "order": order}.items():
        if value is not None:
            raise TypeError(f"{name} must be None, as in jax.numpy; got {value!r}. Leave it out.")
    arguments.flag("stable", stable)
    array, aval = arguments.array("a", a, if_several=_CHAIN)
    if axis is None:
        return array, None, aval.size
    number = arguments.axis(axis, "a", aval.shape)
    return array, number, aval.shape[number]


def _index_dtype(dtype: DTypeLike | None, rows: int) -> DType:
    if dtype is None:
        return arguments.index_dtype()
    try:
        limits = jnp.iinfo(jax.dtypes.canonicalize_dtype(dtype))
    except (TypeError, ValueError):
        raise TypeError(f"dtype must be an integer type or None, got {dtype!r}.") from None
    if isinstance(rows, int) and rows - 1 > limits.max:
        raise ValueError(
            f"dtype must hold the last position, {rows - 1}; got {limits.dtype}. Pass a wider one."
        )
    return limits.dtype


@arguments.always_jitted
def _sort(a: Array, axis: int | None, op: Sort, dtype: DType | None) -> Array:
    """The one result that `op` asks for, converted to `dtype` if that is given."""
    if axis is None:
        a, axis = layout.flattened(a), 0
    (result,) = sort_along(axis, op, "a", a).values()
    result = result if dtype is None else result.astype(dtype)
    return layout.with_spec(result, layout.spec_of(jax.typeof(a)))

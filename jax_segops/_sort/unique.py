"""The public `unique`, which sorts and then keeps the first of each run of equal values."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core import arguments, indexing, layout
from jax_segops._core.arguments import Implementation
from jax_segops._core.shapes import eval_context, splice
from jax_segops._nonzero.api import flatnonzero
from jax_segops._nonzero.compress import checked_fill, compress
from jax_segops._nonzero.primitive import running_count
from jax_segops._sort.primitive import Sort, keys_of, sort_along


class _Options(NamedTuple):
    # The results that follow the values.
    extras: tuple[str, ...]
    axis: int | None
    equal_nan: bool
    implementation: Implementation


@arguments.quick_when_eager
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    sorted: bool = True,
    implementation: Implementation = None,
) -> Any:
    """Finds the distinct values in ascending order, as `jax.numpy.unique` does.

    Its inverse turns arbitrary keys into segment ids under `jit`.

    Args:
        ar: Bools or numbers.
        return_index: If true, also return where each distinct value first occurs.
        return_inverse: If true, also return each element's number among the distinct values. It is
            not cut by `size`. So a value that did not fit gets `size` or more, which the segment
            functions drop, and the largest plus one is the true number of distinct values.
        return_counts: If true, also return how often each value occurs, and 0 for the padding.
        axis: If given, finds the distinct slices along this axis, such as rows of coordinates.
        equal_nan: If false, each NaN is distinct from all others.
        size: The static length to which the results are cut or padded. Outside `jit` it defaults
            to the number of distinct values.
        fill_value: The padding, which broadcasts to one slice. The default is the smallest value.
            The indices are always padded with that of the smallest value.
        sorted: Accepted as in `jax.numpy`, and ignored: the values are always sorted.
        ...: As in `nonzero`.

    Returns:
        The values, or a tuple of them and the other results asked for, in the order above.

    Examples:
        >>> x = jnp.array([70, 5, 70, 9])
        >>> keys, ids = unique(x, return_inverse=True, size=4, fill_value=-1)
        >>> keys.tolist(), ids.tolist()
        ([5, 9, 70, -1], [2, 0, 2, 1])
    """
    ar, aval = arguments.array("ar", ar)
    if aval.dtype != jax.dtypes.canonicalize_dtype(aval.dtype):
        raise ValueError(f"ar has dtype {aval.dtype}, which needs jax_enable_x64. Enable that.")
    arguments.flag("sorted", sorted)
    wanted = {"index": return_index, "inverse": return_inverse, "counts": return_counts}
    options = _Options(
        tuple(name for name, value in wanted.items() if arguments.flag(f"return_{name}", value)),
        None if axis is None else arguments.axis(axis, "ar", aval.shape),
        arguments.flag("equal_nan", equal_nan),
        arguments.implementation(implementation),
    )
    others = () if options.axis is None else splice(aval.shape, options.axis)
    if any(map(jax.export.is_symbolic_dim, others)):
        raise ValueError(f"ar must have static sizes on all axes but axis, got shape {aval.shape}.")
    rows = aval.size if options.axis is None else aval.shape[options.axis]
    if size is None:
        known = arguments.concrete("size", ar)
        with eval_context():
            results, count = _unique((known, None), options, rows)
            size = int(count)
        if known is not ar:  # It is being differentiated, and the known values have no tangent.
            results, _ = _unique((ar, None), options, rows)
        for name in results.keys() - {"inverse"}:
            along = (options.axis or 0) if name == "values" else 0
            results[name] = lax.slice_in_dim(results[name], 0, size, axis=along)
    else:
        size = arguments.length("size", size)
        if fill_value is None and rows == 0 and size != 0:
            raise ValueError("fill_value must be given, since an empty ar has no smallest value.")
        fill = None if fill_value is None else checked_fill(fill_value, aval.dtype)
        results, _ = _unique((ar, fill), options, size)
    values = results["values"]
    return (values, *(results[name] for name in options.extras)) if options.extras else values


@arguments.always_jitted
def _unique(
    arrays: tuple[Array, Array | None], options: _Options, size: int
) -> tuple[dict[str, Array], Array]:
    """Returns the results by name, and the number of distinct values."""
    (ar, fill), (extras, axis, equal_nan, how) = arrays, options
    x = layout.with_spec(ar, (None,) * ar.ndim)
    x = x.ravel() if axis is None else jnp.moveaxis(x, axis, 0)
    if jnp.iscomplexobj(x):  # As in `jax.numpy`, it does not matter which part is the NaN.
        x = jnp.where(jnp.isnan(x), jnp.asarray(np.nan, x.dtype), x)
    rows, op = x.shape[0], Sort(smallest=True, by_rows=True, implementation=how)
    found = sort_along(0, op, "ar", x.reshape(rows, math.prod(x.shape[1:])))
    order, is_first = found["indices"][:, 0], _starts_a_run(found["values"], equal_nan)

    def firsts(a: Array, fill: Array | None) -> Array:
        fill = indexing.not_empty(a, 0)[0] if fill is None else fill
        return compress(is_first, a, 0, size=size, fill_value=fill, implementation=how)

    values = firsts(found["values"].reshape(x.shape), fill)
    results = {"values": jnp.moveaxis(values, 0, axis or 0)}
    if "index" in extras:
        results["index"] = firsts(order, None)
    if "inverse" in extras:
        numbers = running_count(is_first, order.dtype) - 1
        inverse = indexing.scatter(lax.scatter, numbers, order, 0, rows)
        results["inverse"] = inverse.reshape(ar.shape) if axis is None else inverse
    if "counts" in extras:
        end = jnp.asarray(rows)
        starts = flatnonzero(is_first, size=size + 1, fill_value=end, implementation=how)
        results["counts"] = jnp.diff(starts)
    return results, is_first.sum()


def _starts_a_run(x: Array, equal_nan: bool) -> Array:
    """Whether each of the sorted rows differs from the one before."""
    x = lax.stop_gradient(x)
    is_first = lax.iota(np.int32, x.shape[0]) == 0
    for key in keys_of(x):
        before = lax.pad(key, jnp.zeros((), key.dtype), [(1, -1, 0), (0, 0, 0)])
        is_first |= (key != before).any(1)
    return is_first if equal_nan else is_first | jnp.isnan(x).any(1)

"""The three products in plain JAX, for any platform."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing
from jax_segops._core.shapes import MAX_INT32, present
from jax_segops._grouping import membership
from jax_segops._grouping.operands import Operands
from jax_segops._sum import scatters
from jax_segops._sum.plan import Product, SumPlan


def product(plan: SumPlan, op: Product, operands: Operands[Array]) -> Array:
    """Leaves the summed axes to the caller."""
    axis, take, mask = operands.axis, operands.take, operands.mask
    if plan.method in ("differences", "checked differences"):
        return _counts(operands, checks=plan.method == "checked differences")
    ids = membership.segment_ids(operands)

    def rows_of(name: str, x: Array) -> Array:
        rows = {"data": take, "per_segment": ids}.get(name)
        return (x if rows is None else indexing.gather(x, rows, axis)).astype(op.dtype)

    factors = {name: rows_of(name, x) for name, x in op.factors(operands).items()}
    if op.result == "weights":
        terms = factors["data"] * factors["per_segment"]
    else:
        terms = factors["per_segment" if op.result == "data" else "data"]
        terms = membership.weighted(terms, factors["weights"]) if "weights" in factors else terms

    # Rows that take no part are selected away, since multiplying by zero would keep their NaNs.
    # A scatter into the segments drops ids that are out of range by itself.
    if op.result != "per_segment":
        is_in_segment = indexing.is_in_range(ids, operands.num_segments)
        mask = is_in_segment if mask is None else mask & is_in_segment
    if mask is not None:
        terms = jnp.where(mask, terms, jnp.zeros((), op.dtype))

    if op.result_has_rows(operands):
        return terms
    size = op.result_rows(operands)
    targets = ids if take is None or op.result == "per_segment" else membership.narrowed(take, size)
    if plan.method == "fixed point":
        return scatters.in_fixed_point(terms, targets, axis, size, plan.copies)
    add_up = scatters.in_float64 if plan.method == "float64" else scatters.with_spare_rows
    return add_up(terms, targets, axis, size)


def _counts(operands: Operands[Array], *, checks: bool) -> Array:
    """Each segment's number of rows, from its offsets or lengths."""
    axis, rows, (given,) = operands.axis, operands.rows, present([operands.borders])

    def of_clean_offsets() -> Array:
        return jnp.diff(membership.clean_offsets(operands), axis=axis)

    if not checks:
        return of_clean_offsets()
    counts = membership.narrowed(given, rows)
    counts = counts if operands.offsets is None else jnp.diff(jnp.clip(counts, 0, rows), axis=axis)
    # One pass finds their total, and the bits set in any. Those show a negative count, and one so
    # large that the total may have wrapped around.
    zero = np.int32(0)
    total, bits = lax.reduce(
        (counts, counts), (zero, zero), lambda a, b: (a[0] + b[0], a[1] | b[1]), [axis]
    )
    are_clean = ((total <= rows) & (bits >= 0) & (bits <= MAX_INT32 // operands.num_segments)).all()
    return lax.cond(are_clean, lambda: counts, of_clean_offsets)  # type: ignore[no-any-return]

"""Variances and standard deviations, from sums that need no array of the rows taken."""

import dataclasses
import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core import arguments, indexing
from jax_segops._core.arguments import Implementation, Mode, OutSharding
from jax_segops._core.ordering import sum_dtype
from jax_segops._core.primitive import LoweringContext
from jax_segops._core.shapes import DType, exceeds_int32, present
from jax_segops._dispatch import Kernels
from jax_segops._extremum.primitive import shifted_integers
from jax_segops._grouping import membership
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, aligned
from jax_segops._grouping.request import Request, as_operands, check_request, compiled
from jax_segops._grouping.restating import Ways
from jax_segops._sum import primitive as sums
from jax_segops._sum.api import filled, mean_dtype, real_mean_dtype
from jax_segops._sum.plan import Product, SumPlan, plan

_KERNELS = {"per_segment": "segment_sum_of_deviations", "data": "segment_spread_by_deviations"}


@arguments.quick_when_eager
def segment_var(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    ddof: int = 0,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    fill_value: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Computes the variance of each segment, as `jax.numpy.var` does.

    A large mean costs no accuracy, and the result is never negative.

    Args:
        data: Real numbers or bools. Integers lose no accuracy, even if a float cannot hold them.
            For integers of 32 or 64 bits, the rows of `take` are built.
        ddof: A static integer. The squared deviations are divided by their number minus this.
        fill_value: The value for a segment of at most `ddof` elements, a scalar that may be traced.
            The default is 0.
        ...: As in `segment_argmax`.

    Returns:
        The variances, in the dtype that `jnp.var` gives.

    Examples:
        >>> segment_var(jnp.array([1001, 1003, 7]), jnp.array([0, 0, 1]), 2, ddof=1).tolist()
        [2.0, 0.0]
    """
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, axis, where, mode, take
    )
    request = request.with_fill(fill_value, real_mean_dtype(request.dtype))
    how, ddof = arguments.implementation(implementation), _check_ddof(ddof)
    return _segment_var(request, out_sharding, how, ddof)


@arguments.quick_when_eager
def segment_std(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    ddof: int = 0,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    fill_value: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Computes the standard deviation of each segment, the square root of `segment_var`.

    Where it is 0, so is its gradient, which a plain square root would make NaN.

    Args:
        ...: As in `segment_var`.

    Examples:
        >>> segment_std(jnp.array([1.0, 5.0, 7.0]), jnp.array([0, 0, 1]), 3).tolist()
        [2.0, 0.0, 0.0]
    """
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, axis, where, mode, take
    )
    request = request.with_fill(fill_value, real_mean_dtype(request.dtype))
    how, ddof = arguments.implementation(implementation), _check_ddof(ddof)
    return _segment_std(request, out_sharding, how, ddof)


def _check_ddof(value: object) -> int:
    if exceeds_int32(abs(ddof := arguments.integer("ddof", value))):
        raise ValueError(
            f"ddof must be at most 2**31 - 1 in size, got {ddof}. It is usually 0 or 1."
        )
    return ddof


@compiled
def _segment_var(request: Request[Array], how: Implementation, ddof: int) -> Array:
    return filled(request, *_variances(request, how, ddof))


@compiled
def _segment_std(request: Request[Array], how: Implementation, ddof: int) -> Array:
    variances, is_defined = _variances(request, how, ddof)
    # A square root has an infinite slope at 0.
    roots = jnp.where(variances == 0, 0, jnp.sqrt(jnp.where(variances == 0, 1, variances)))
    return filled(request, roots, is_defined)


def _variances(request: Request[Array], how: Implementation, ddof: int) -> tuple[Array, Array]:
    """Also returns which segments have enough elements."""
    operands, dtype = as_operands(request), sum_dtype(mean_dtype(request.dtype))
    counts = sums.count(operands, how)
    operands, is_defined = _as_floats(operands, dtype, how), counts > max(ddof, 0)
    if ddof > 0:  # A NaN in a segment that is too short must not reach the gradient.
        operands = _only_in(is_defined, operands, how)
    squares = _moment(2, _from_means(how, operands, counts), how)
    return squares / jnp.maximum(counts.astype(dtype) - ddof, 1), is_defined


class _Taking(Product):
    name = "building the rows"


def _as_floats(operands: Operands[Array], dtype: DType, how: Implementation) -> Operands[Array]:
    """The operands as floats, up to a constant for each segment."""
    data, take = operands.data, operands.take
    if not jnp.issubdtype(data.dtype, jnp.integer) or data.dtype.itemsize < 4:
        return replace(operands, data=data.astype(dtype))
    if take is not None:
        # A row is shifted differently in each segment that takes it, so the rows must be built.
        by_source = Operands(
            axis=operands.axis, num_segments=operands.data_rows, data=take, ids=take
        )
        operands = _masked(operands, indexing.is_in_range(take, operands.data_rows))
        operands = aligned(
            replace(operands, data=sums.spread(by_source, data, how, _Taking), take=None)
        )
    return replace(operands, data=shifted_integers(operands, dtype, how))


def _masked(operands: Operands[Array], mask: Array) -> Operands[Array]:
    return aligned(replace(operands, mask=mask if operands.mask is None else operands.mask & mask))


def _only_in(is_kept: Array, operands: Operands[Array], how: Implementation) -> Operands[Array]:
    """Leaves out the rows of all segments but those for which `is_kept` is true."""
    rows = replace(operands, data=operands.arrays()[operands.row_operand], take=None, mask=None)
    return _masked(operands, sums.spread(rows, is_kept.astype(np.int32), how) != 0)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class _Deviations(Operands[Array]):
    """The deviations of row `r` are `points[take[r]] - centres[ids[r]] - rests[ids[r]]`."""

    points: Array
    centres: Array
    # The part of a mean that its centre cannot hold.
    rests: Array | None = None

    LIKE_DATA = (*Operands.LIKE_DATA, "points")
    BY_SEGMENT = (*Operands.BY_SEGMENT, "centres", "rests")


class _ByDeviations(Product):
    """A sum or a spread whose weights are deviations."""

    name, has_own_weights = "deviations", True

    def lacking(self, platform: str | None, operands: Operands[Array]) -> str:
        return "deviations on a GPU" if platform == "cuda" else ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Moment(_ByDeviations):
    """A sum of the deviations to this power. It has no data, and only squares have a derivative."""

    power: int


def _moment(power: int, deviations: _Deviations, how: Implementation) -> Array:
    op = _Moment("per_segment", deviations.centres.dtype, how, power=power)
    return _deviations_p.bind(op, aligned(deviations))


def _from_means(how: Implementation, operands: Operands[Array], counts: Array) -> _Deviations:
    """Adds the float nearest to each segment's mean, and the rest by which the mean exceeds it.

    The rounding of a plain mean could exceed the deviations, so a second pass corrects it. The
    centres have the derivative of the mean, and the rests have none.
    """
    sizes = jnp.maximum(counts, 1).astype(operands.data.dtype)
    about = functools.partial(_Deviations.of, operands, data=None, points=operands.data)

    def excess_over(centres: Array) -> Array:
        return _moment(1, lax.stop_gradient(about(centres=centres)), how) / sizes

    # Without the barriers, XLA would compute these again for each use, and may round differently.
    rough = lax.optimization_barrier(sums.add_up(operands, how) / sizes)
    centres = lax.optimization_barrier(rough + excess_over(rough))
    return about(centres=centres, rests=excess_over(centres))


def _as_a_product(
    context: LoweringContext, _: SumPlan, op: Product, operands: _Deviations
) -> Array:
    """Builds the deviations. The product may still get a kernel, as it does on a GPU."""
    rows = membership.with_rows_built(
        Operands[Array].of(operands, data=operands.points, like_data=None)
    )
    deviations, ids = rows.data, membership.given_ids(rows)
    for part in present([operands.centres, operands.rests]):
        deviations -= indexing.gather(part, ids, rows.axis)
    if isinstance(op, _Moment):
        return sums.compute(context, op.bare(), replace(rows, data=deviations**op.power))
    return sums.compute(context, op.bare(), Operands.of(operands, weights=deviations))


def _with_kernels(kernels: Kernels, _: SumPlan, op: Product, operands: _Deviations) -> Array:
    matrices, shape = Matrices(kernels, operands), op.unsummed_shape(operands)
    arrays: dict[str, Array] = {}
    # The kernel steps through the points as through the data, and through the centres and the
    # rests as through `per_segment`. So each kind needs one shape, which a batch may still share.
    for names in [("data", "points"), ("per_segment", "centres", "rests")]:
        alike = {name: x for name, x in operands.arrays().items() if name in names}
        shapes = [x.shape for x in alike.values()] + [shape] * (op.result in names)
        common = lax.broadcast_shapes(*shapes)
        arrays |= {name: matrices.of(jnp.broadcast_to(x, common)) for name, x in alike.items()}
    results = {"result": (shape, op.dtype)}
    options = {"power": op.power} if isinstance(op, _Moment) else {}
    return matrices.call(_KERNELS[op.result], arrays, results, options)["result"]


def _change(op: Product, operands: _Deviations, name: str, tangent: Array) -> Array | None:
    """The part of the result's tangent that is due to the points, the centres or the rests."""
    if isinstance(op, _Moment):  # Deviations from a mean add up to 0, so only the points matter.
        weighted = _ByDeviations(op.result, op.dtype, op.implementation)
        return (
            2 * _deviations_p.bind(weighted, replace(operands, data=tangent))
            if name == "points"
            else None
        )
    # The weights change by this tangent. That of the points has a row for each row of the data, and
    # the others have one for each segment. So it multiplies the array that has the same rows,
    # which is either the result or the other factor.
    alike, scale = ("data", tangent) if name == "points" else ("per_segment", -tangent)
    scales_result, factors = alike == op.result, Operands[Array].of(operands)
    if not scales_result:
        factors = factors.map(lambda factor, x: scale * x if factor == alike else x)
    # The product adds up all the axes that it can, which saves a copy for each entry of a batch.
    early = tuple(
        d
        for d in op.summed_axes
        if factors.shape[d] == operands.shape[d] and not (scales_result and scale.shape[d] != 1)
    )
    product = replace(op.bare(), summed_axes=early)
    change = sums.product_p.bind(product, factors)
    change = scale * change if scales_result else change
    change = jnp.broadcast_to(change, product.result_shape(operands))
    return change.sum(op.summed_axes, keepdims=True)


def _compute(context: LoweringContext, op: Product, operands: _Deviations) -> Array:
    ways = Ways(plan, _with_kernels, functools.partial(_as_a_product, context))
    return sums.compute_with(ways, context, op, operands)


_deviations_p = sums.product_primitive("segment_deviations", _compute, _change)

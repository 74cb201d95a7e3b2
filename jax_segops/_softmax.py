"""A softmax within each segment and its logarithms, from a maximum, exponentials and sums."""

import dataclasses
import functools
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core import arguments, indexing, ordering
from jax_segops._core.arguments import Implementation, Mode, OutSharding
from jax_segops._core.ordering import sum_dtype
from jax_segops._core.primitive import LoweringContext, NamedPrimitive
from jax_segops._core.shapes import DType
from jax_segops._dispatch import IS_SMALL, Kernels
from jax_segops._extremum.primitive import largest_of, shifted_integers
from jax_segops._grouping import membership, planning
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, aligned, batch, result_type
from jax_segops._grouping.planning import RowPlan
from jax_segops._grouping.request import Request, as_operands, check_request, compiled
from jax_segops._grouping.restating import Ways, cut, own_shard
from jax_segops._sum.api import real_mean_dtype
from jax_segops._sum.plan import has_long_stretches, is_small
from jax_segops._sum.primitive import add_up, spread

_Arguments = tuple[Operands[Array]]
# These rules save passes. Inside a `scan`, JAX drops them for the second derivative and
# differentiates the functions' bodies, so those must give the right derivative too.
_with_own_derivative = functools.partial(jax.custom_jvp, nondiff_argnums=(0,))


@arguments.quick_when_eager
def segment_softmax(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Computes a softmax over each segment, without overflow.

    An element that takes no part gets 0, and so does each element of a segment that holds only
    -inf. Their gradients are 0 too, so edges can be padded with ids that are out of range. A NaN or
    +inf makes its own segment NaN, and no other.

    Args:
        ...: As in `segment_argmax`.

    Returns:
        Each element's share of its segment, with the shape and the dtype of `data`. Integers and
        bools become floats, as in `jax.nn.softmax`.

    Examples:
        >>> segment_softmax(jnp.array([1.0, 1.0, 5.0, 0.0]), jnp.array([0, 0, 1, 3]), 3).tolist()
        [0.5, 0.5, 1.0, 0.0]
    """
    request = check_request(data, segment_ids, num_segments, offsets, lengths, axis, where, mode)
    return _segment_softmax(request, out_sharding, arguments.implementation(implementation))


@arguments.quick_when_eager
def segment_log_softmax(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Computes the logarithm of `segment_softmax`, and is right also where a share underflows.

    An element that takes no part gets -inf with a zero gradient, and so does each element of a
    segment that holds only -inf.

    Args:
        ...: As in `segment_argmax`.

    Examples:
        >>> segment_log_softmax(jnp.array([0.0, -120.0, 5.0]), jnp.array([0, 0, 3]), 1).tolist()
        [0.0, -120.0, -inf]
    """
    request = check_request(data, segment_ids, num_segments, offsets, lengths, axis, where, mode)
    return _segment_log_softmax(request, out_sharding, arguments.implementation(implementation))


@arguments.quick_when_eager
def segment_logsumexp(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Computes the logarithm of each segment's sum of exponentials, without overflow or underflow.

    An empty segment, or one of only -inf, gives -inf with a zero gradient. A NaN or +inf becomes
    the result of its own segment.

    Args:
        ...: As in `segment_argmax`.

    Returns:
        Floats, shaped as `data` with `num_segments` along `axis`.

    Examples:
        >>> segment_logsumexp(jnp.array([1000.0, 0.0, -1000.0]), jnp.array([0, 0, 1]), 3).tolist()
        [1000.0, -1000.0, -inf]
    """
    request = check_request(data, segment_ids, num_segments, offsets, lengths, axis, where, mode)
    return _segment_logsumexp(request, out_sharding, arguments.implementation(implementation))


@compiled
def _segment_softmax(request: Request[Array], how: Implementation) -> Array:
    return _softmax(how, _logits(request, how)).astype(real_mean_dtype(request.dtype))


@compiled
def _segment_log_softmax(request: Request[Array], how: Implementation) -> Array:
    return _rounded_logarithms(
        _log_softmax(how, _logits(request, how)), real_mean_dtype(request.dtype)
    )


@compiled
def _segment_logsumexp(request: Request[Array], how: Implementation) -> Array:
    operands, dtype = as_operands(request, offers_take=False), real_mean_dtype(request.dtype)
    operands = replace(operands, data=operands.data.astype(sum_dtype(dtype)))
    return _rounded_logarithms(_logsumexp(how, operands), dtype)


def _rounded_logarithms(logs: Array, dtype: DType) -> Array:
    """A dtype that has no infinity gets its limits instead, since converting would give NaN."""
    if ordering.has_infinity(dtype):
        return logs.astype(dtype)
    low, high = float(jnp.finfo(dtype).min), float(jnp.finfo(dtype).max)
    return jnp.where(logs < low, low, jnp.where(logs > high, high, logs)).astype(dtype)


def _logits(request: Request[Array], how: Implementation) -> Operands[Array]:
    """The operands as floats, up to a constant for each segment."""
    operands, dtype = as_operands(request, offers_take=False), real_mean_dtype(request.dtype)
    if not jnp.issubdtype(request.dtype, jnp.integer):
        return replace(operands, data=operands.data.astype(sum_dtype(dtype)))
    return replace(operands, data=shifted_integers(operands, sum_dtype(dtype), how))


def _shifts(largest: Array) -> Array:
    """What to subtract from each segment. In one of only -inf, its largest would give NaN."""
    return jnp.where(largest == -np.inf, 0, largest)


def _totals(how: Implementation, operands: Operands[Array], x: Array) -> Array:
    return add_up(replace(operands, data=x), how)


def _totals_by_element(how: Implementation, operands: Operands[Array], x: Array) -> Array:
    return spread(operands, _totals(how, operands, x), how)


def _weighted(shares: Array, tangent: Array) -> Array:
    """Lets no NaN in at an element whose share is 0."""
    return shares * jnp.where(shares == 0, 0, tangent)


@_with_own_derivative
def _softmax(how: Implementation, operands: Operands[Array]) -> Array:
    powers = _exponentials(operands, _shifts(largest_of(operands, how)), how)
    # The total is 0 for an element that takes no part, and in a segment of only -inf.
    totals = _totals_by_element(how, operands, powers)
    return jnp.where(totals == 0, 0, powers / jnp.where(totals == 0, 1, totals))


@_softmax.defjvp
def _softmax_jvp(
    how: Implementation, primals: _Arguments, tangents: _Arguments
) -> tuple[Array, Array]:
    shares = _softmax(how, *primals)
    (operands,), tangent = primals, tangents[0].data
    # Negating the totals before they are spread saves the backward pass an array of the elements.
    corrections = spread(operands, -_totals(how, operands, _weighted(shares, tangent)), how)
    return shares, _weighted(shares, tangent + corrections)


@_with_own_derivative
def _log_softmax(how: Implementation, operands: Operands[Array]) -> Array:
    shifts = _shifts(largest_of(operands, how))
    totals = _totals_by_element(how, operands, _exponentials(operands, shifts, how))
    shifted = operands.data - spread(operands, shifts, how)
    return jnp.where(totals == 0, -np.inf, shifted - jnp.log(jnp.where(totals == 0, 1, totals)))


@_log_softmax.defjvp
def _log_softmax_jvp(
    how: Implementation, primals: _Arguments, tangents: _Arguments
) -> tuple[Array, Array]:
    logs, tangent = _log_softmax(how, *primals), tangents[0].data
    shares = jnp.exp(logs)
    is_left_out = _totals_by_element(how, *primals, lax.stop_gradient(shares)) == 0
    change = tangent - _totals_by_element(how, *primals, _weighted(shares, tangent))
    return logs, jnp.where(is_left_out, 0, change)


@_with_own_derivative
def _logsumexp(how: Implementation, operands: Operands[Array]) -> Array:
    largest = largest_of(operands, how)
    totals = _totals(how, operands, _exponentials(operands, _shifts(largest), how))
    is_finite = jnp.isfinite(largest)
    return jnp.where(is_finite, largest + jnp.log(jnp.where(is_finite, totals, 1)), largest)


@_logsumexp.defjvp
def _logsumexp_jvp(
    how: Implementation, primals: _Arguments, tangents: _Arguments
) -> tuple[Array, Array]:
    change = _totals(how, *primals, _weighted(_softmax(how, *primals), tangents[0].data))
    return _logsumexp(how, *primals), change


class _Exponentials(NamedTuple):
    implementation: Implementation
    name: str = "exponentials"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class _WithShifts(Operands[Array]):
    shifts: Array

    BY_SEGMENT = ("shifts",)


def _exponentials(operands: Operands[Array], shifts: Array, how: Implementation) -> Array:
    """Each `exp(data - shift)`, or 0 where it takes no part. A segment's shift is a constant."""
    if shifts.dtype != np.float32:  # The kernel knows no other type.
        takes_part = spread(operands, jnp.ones_like(shifts, np.int32), how) != 0
        return jnp.exp(
            jnp.where(takes_part, operands.data - spread(operands, shifts, how), -np.inf)
        )
    with_shifts = aligned(_WithShifts.of(operands, shifts=shifts))
    return _exponentials_p.bind(_Exponentials(how), with_shifts)


def plan(context: LoweringContext, op: _Exponentials, operands: _WithShifts) -> RowPlan:
    def why_slower() -> str:
        if operands.varies_in_row(operands.ids, operands.mask):
            return "XLA is faster with an id or a mask for each element"
        return IS_SMALL if is_small(operands) else ""

    found, how = RowPlan(rows_axis=planning.whole_rows_axis(operands)), op.implementation
    lacking = "exponentials on a GPU" if context.platform == "cuda" else ""
    found = planning.choose(
        found, context, how, operands, why_slower, lacking=lacking, splits=planning.splits_in_blocks
    )
    may_be_columns = not found.why_plain and not has_long_stretches(operands)
    if may_be_columns and planning.is_faster_as_columns(
        found, operands, operands.data, operands.shifts
    ):
        return replace(found, rows_axis=0)
    return planning.with_tiny_entries_joined(found, context, operands)


def _lower(context: LoweringContext, op: _Exponentials, operands: _WithShifts) -> Array:
    if 0 in (*operands.shape, operands.num_segments):
        return jnp.zeros(operands.shape, operands.data.dtype)
    ways = Ways(plan, _with_kernels, _in_plain_jax)
    return ways.run(context, op, own_shard(context, operands).operands)


def _with_kernels(
    kernels: Kernels, plan: RowPlan, _: _Exponentials, operands: _WithShifts
) -> Array:
    blocks = cut(plan.blocks, operands)
    matrices, operands = Matrices(kernels, blocks.operands), blocks.operands
    arrays = {"data": matrices.of(operands.data), "shifts": matrices.of(operands.shifts)}
    results = {"result": (operands.shape, operands.data.dtype)}
    return blocks.end_to_end(matrices.call("segment_exponentials", arrays, results, {})["result"])


def _in_plain_jax(plan: RowPlan, op: _Exponentials, operands: _WithShifts) -> Array:
    ids = membership.given_ids(operands)
    takes_part = indexing.is_in_range(ids, operands.num_segments)
    takes_part = takes_part if operands.mask is None else takes_part & operands.mask
    powers = jnp.exp(operands.data - indexing.gather(operands.shifts, ids, operands.axis))
    return jnp.where(takes_part, powers, 0)


def _jvp(op: _Exponentials, primals: _WithShifts, tangents: _WithShifts) -> tuple[Array, Array]:
    powers = _exponentials_p.bind(op, primals)
    return powers, _weighted(powers, tangents.data)


_exponentials_p = NamedPrimitive(
    "segment_exponentials", lambda _, types: result_type(types, types.rows, like="data"), _lower
)
_exponentials_p.def_batching(functools.partial(batch, _exponentials_p))
_exponentials_p.def_jvp(_jvp)

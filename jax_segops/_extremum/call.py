"""Checks a public function's arguments, calls the primitive, and arranges its results."""

import jax.numpy as jnp
from jax import Array

from jax_segops._core import arguments
from jax_segops._extremum.operation import Reduction, Winners
from jax_segops._extremum.primitives import reduce_p
from jax_segops._grouping.operands import Arrays, as_operands
from jax_segops._grouping.request import OutSharding, Request, check_grouping, finished


def reduce(
    request: Request, *, smallest: bool, with_indices: bool, with_values: bool
) -> Winners[Array]:
    """`fill_value` applies to the values if there are any, and otherwise to the indices."""
    op, arrays = check_reduction(
        request, smallest=smallest, with_indices=with_indices, with_values=with_values
    )
    return _reduce(arrays, op, request.out_sharding)


@arguments.always_jitted
def _reduce(arrays: Arrays, op: Reduction, out_sharding: OutSharding) -> Winners[Array]:
    operands = as_operands(op, arrays if op.with_values else arrays._replace(fill=None))
    indices, values = reduce_p.bind(op, operands)
    if arrays.fill is not None and not op.with_values:
        assert indices is not None
        indices = jnp.where(
            indices == operands.rows(op), arrays.fill.astype(op.index_dtype), indices
        )
    return finished(Winners(indices, values), out_sharding)


def check_reduction(
    request: Request,
    *,
    smallest: bool,
    with_indices: bool,
    with_values: bool,
    data_name: str = "data",
) -> tuple[Reduction, Arrays]:
    axis, num_segments, clip_ids, _, dtype, arrays = check_grouping(request, data_name)
    if dtype.kind == "c":
        name = data_name if jnp.iscomplexobj(arrays.data) else "weights"
        raise TypeError(
            f"{name} must be ordered, got dtype {dtype}. Pass jnp.abs({name}) or {name}.real."
        )
    op = Reduction(
        axis=axis,
        num_segments=num_segments,
        smallest=smallest,
        skip_nan=arguments.flag("skip_nan", request.skip_nan),
        clip_ids=clip_ids,
        with_indices=with_indices,
        with_values=with_values,
        index_dtype=arguments.index_dtype(),
        implementation=arguments.implementation(request.implementation),
    )
    if request.fill_value is None:
        return op, arrays
    fill = arguments.fill_value(request.fill_value, dtype if with_values else op.index_dtype)
    return op, arrays.with_fill(fill)

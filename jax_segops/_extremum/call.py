"""Calls the primitive for a public function, and arranges its results."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jax_segops._core import arguments
from jax_segops._extremum.operation import Reduction
from jax_segops._extremum.primitives import reduce_p
from jax_segops._grouping.alignment import as_operands, with_fill
from jax_segops._grouping.request import OutSharding, Request, compiled, with_fill_value


def check_ordered(request: Request[ArrayLike]) -> None:
    if request.dtype.kind == "c":
        name = request.data_name if jnp.iscomplexobj(request.data) else "weights"
        raise TypeError(
            f"{name} must be ordered, got dtype {request.dtype}. Pass jnp.abs({name}) or "
            f"{name}.real."
        )


def indices(
    request: Request[ArrayLike], op: Reduction, fill_value: object, out_sharding: OutSharding
) -> Array:
    check_ordered(request)
    return _indices(with_fill_value(request, fill_value, op.index_dtype), out_sharding, op)


@compiled
def _indices(request: Request[Array], op: Reduction) -> Array:
    operands = as_operands(request)
    found = reduce_p.bind(op.keeping(values=False), operands)["indices"]
    if request.fill is None:
        return found
    return jnp.where(found == operands.rows, request.fill.astype(op.index_dtype), found)


def values(
    request: Request[ArrayLike],
    op: Reduction,
    fill_value: object,
    out_sharding: OutSharding,
    return_index: object,
) -> Array | tuple[Array, Array]:
    check_ordered(request)
    request = with_fill_value(request, fill_value, request.dtype)
    return _values(request, out_sharding, op, arguments.flag("return_index", return_index))


@compiled
def _values(
    request: Request[Array], op: Reduction, return_index: bool
) -> Array | tuple[Array, Array]:
    operands = with_fill(as_operands(request), request.fill)
    winners = reduce_p.bind(op.keeping(indices=return_index), operands)
    return (winners["values"], winners["indices"]) if return_index else winners["values"]

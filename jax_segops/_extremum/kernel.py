"""Calls the kernels of the reduction and of its backward pass."""

import jax.numpy as jnp
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.shapes import broadcast_along
from jax_segops._extremum import plain
from jax_segops._extremum.operation import DerivativeOp, DerivativeOperands, Reduction, Winners
from jax_segops._ffi import Kernels
from jax_segops._grouping import membership
from jax_segops._grouping.matrices import Matrices, varies_in_row, width_of
from jax_segops._grouping.operands import Operands


def options_of(op: Reduction) -> dict[str, int]:
    return {"smallest": op.smallest, "skip_nan": op.skip_nan, "clip_ids": op.clip_ids}


def applies_weights(kernels: Kernels, op: Reduction, operands: Operands[Array]) -> bool:
    """Whether the kernel should multiply the rows by their weights as it reads them."""
    return (
        # Weights need the same loops as sums, which the CUDA kernels lack.
        "segment_sum" in kernels.module.kernels
        and ordering.is_float(operands.data.dtype)
        and operands.data.dtype.itemsize > 1
        and not any(varies_in_row(x, op.axis) for x in (operands.ids, operands.offsets))
        # The products of single values take no more memory than the weights, and the kernel has
        # faster strategies for them.
        and width_of(operands.shape(op), op.axis) > 1
    )


def reduce(kernels: Kernels, op: Reduction, operands: Operands[Array]) -> Winners[Array]:
    if operands.offsets is not None and varies_in_row(operands.offsets, op.axis):
        ids = membership.ids_of_offsets(operands.offsets, operands.rows(op), op.axis)
        operands = operands._replace(ids=ids, offsets=None)
    data = ordering.widen(operands.data)
    if data.dtype != operands.data.dtype:
        indices_alone = op._replace(with_indices=True, with_values=False)
        indices, _ = reduce(kernels, indices_alone, operands._replace(data=data, fill=None))
        assert indices is not None
        return plain.winners_at(op, operands, jnp.broadcast_to(indices, operands.result_shape(op)))

    matrices = Matrices(kernels, operands.shape(op), op.axis)
    results = kernels.call(
        "segment_reduce",
        operands=matrices.of_all(operands),
        results={
            "indices": matrices.result(op.num_segments, op.index_dtype)
            if op.with_indices
            else None,
            "values": matrices.result(op.num_segments, data.dtype) if op.with_values else None,
        },
        options=options_of(op),
        batch=matrices.batch,
    )
    results = {name: matrices.restore(x) for name, x in results.items()}
    return Winners(results.get("indices"), results.get("values"))


def put_winners(kernels: Kernels, op: DerivativeOp, operands: DerivativeOperands[Array]) -> Array:
    """Runs the backward kernel. It needs offsets or one id per row, and a dtype that it knows."""
    matrices = Matrices(kernels, broadcast_along(op.axis, op.data_rows, operands), op.axis)
    results = kernels.call(
        "segment_gradient",
        operands={
            "data": matrices.of(operands.x, per_element=True),
            "winners": matrices.of(operands.indices, per_element=True),
            "ids": matrices.of(operands.ids),
            "offsets": matrices.of(operands.offsets),
            "take": matrices.of(operands.take),
        },
        results={"gradient": matrices.result(op.data_rows, operands.x.dtype)},
        options={"clip_ids": op.clip_ids},
        batch=matrices.batch,
    )
    return matrices.restore(results["gradient"])

"""Brings operands into the form that the kernels take: a batch of matrices [rows, width]."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray

from jax_segops._core import ordering
from jax_segops._ffi import Kernels
from jax_segops._segment import plain
from jax_segops._segment.operation import Operands, Reduction, Winners

# SegmentBatch::kMaxAxes in csrc/segment/problem.h.
_MAX_BATCH_AXES = 8


def reduce(kernels: Kernels, op: Reduction, operands: Operands[Array]) -> Winners[Array]:
    data = ordering.widen(operands.data)
    if data.dtype != operands.data.dtype:
        indices = reduce(
            kernels, op._replace(with_values=False), operands._replace(data=data)
        ).indices
        return plain.with_values(op, operands, indices)

    shape = operands.shape(op)
    batch, features = shape[: op.axis], shape[op.axis + 1 :]
    width = math.prod(features)
    # The kernels broadcast along batch axes by themselves, but XLA splits only whole ones.
    shares_batch = not kernels.partitionable and len(batch) <= _MAX_BATCH_AXES

    def varies_in_row(x: Array) -> bool:
        return math.prod(x.shape[op.axis + 1 :]) != 1

    def as_matrices(x: Array | None, per_element: bool) -> Array | None:
        if x is None:
            return None
        leading = (*(x.shape[: op.axis] if shares_batch else batch), x.shape[op.axis])
        if per_element or varies_in_row(x):
            return jnp.broadcast_to(x, (*leading, *features)).reshape(*leading, width)
        return jnp.broadcast_to(x.reshape(*x.shape[: op.axis + 1], 1), (*leading, 1))

    slots = (*batch, op.num_segments, width)
    results = kernels.call(
        "segment_reduce",
        operands={
            "data": as_matrices(data, per_element=True),
            "ids": as_matrices(operands.ids, per_element=False),
            "mask": as_matrices(operands.mask, per_element=varies_in_row(operands.ids)),
        },
        results={
            "indices": ShapedArray(slots, op.index_dtype),
            "values": ShapedArray(slots, data.dtype) if op.with_values else None,
        },
        options={
            "smallest": op.smallest,
            "skip_nan": op.skip_nan,
            "clip_ids": op.clip_ids,
            "empty_value": int(ordering.worst_bits(data.dtype, op.smallest).astype(np.int64)),
        },
        batch=batch,
    )
    results = {name: x.reshape(operands.result_shape(op)) for name, x in results.items()}
    return Winners(results["indices"], results.get("values"))

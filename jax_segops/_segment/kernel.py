"""Brings operands into the form that the kernels take: a batch of matrices [rows, width]."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.shapes import DType, Shape, broadcast_along, replace
from jax_segops._core.unstable import ShapedArray
from jax_segops._ffi import Kernels
from jax_segops._segment import plain
from jax_segops._segment.operation import Operands, Reduction, Route, Routing, Winners

# BatchAxes::kMaxAxes in csrc/segment/problem.h.
_MAX_BATCH_AXES = 8


def varies_in_row(x: Array | None, axis: int) -> bool:
    return x is not None and math.prod(x.shape[axis + 1 :]) != 1


class Matrices(NamedTuple):
    """Views arrays that broadcast to `shape` as matrices, with `axis` for their rows."""

    kernels: Kernels
    shape: Shape
    axis: int

    @property
    def batch(self) -> Shape:
        return self.shape[: self.axis]

    def of(self, x: Array | None, *, per_element: bool = False) -> Array | None:
        if x is None:
            return None
        # The kernels broadcast along batch axes by themselves, but XLA splits only whole ones.
        shares_batch = not self.kernels.partitionable and self.axis <= _MAX_BATCH_AXES
        leading = (*(x.shape[: self.axis] if shares_batch else self.batch), x.shape[self.axis])
        if per_element or varies_in_row(x, self.axis):
            features = self.shape[self.axis + 1 :]
            return jnp.broadcast_to(x, (*leading, *features)).reshape(*leading, math.prod(features))
        return jnp.broadcast_to(x.reshape(*x.shape[: self.axis + 1], 1), (*leading, 1))

    def of_all(self, operands: Operands[Array]) -> dict[str, Array | None]:
        return {name: self.of(x) for name, x in operands._asdict().items()} | {
            "data": self.of(operands.data, per_element=True),
            "mask": self.of(operands.mask, per_element=varies_in_row(operands.ids, self.axis)),
        }

    def result(self, rows: int, dtype: DType) -> ShapedArray:
        return ShapedArray((*self.batch, rows, math.prod(self.shape[self.axis + 1 :])), dtype)

    def restore(self, result: Array) -> Array:
        return result.reshape(replace(self.shape, self.axis, result.shape[self.axis]))


def options_of(op: Reduction) -> dict[str, int]:
    return {"smallest": op.smallest, "skip_nan": op.skip_nan, "clip_ids": op.clip_ids}


def reduce(kernels: Kernels, op: Reduction, operands: Operands[Array]) -> Winners[Array]:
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


def put_winners(kernels: Kernels, op: Routing, route: Route[Array]) -> Array:
    """Needs an id per row, and a dtype that the kernels have."""
    matrices = Matrices(kernels, broadcast_along(op.axis, op.data_rows, route), op.axis)
    results = kernels.call(
        "segment_gradient",
        operands={
            "data": matrices.of(route.x, per_element=True),
            "winners": matrices.of(route.indices, per_element=True),
            "ids": matrices.of(route.ids),
            "offsets": matrices.of(route.offsets),
            "take": matrices.of(route.take),
        },
        results={"gradient": matrices.result(op.data_rows, route.x.dtype)},
        options={"clip_ids": op.clip_ids},
        batch=matrices.batch,
    )
    return matrices.restore(results["gradient"])

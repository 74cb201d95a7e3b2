"""Brings operands into the form that the kernels take."""

from jax import Array

from jax_segops._core import ordering
from jax_segops._core.unstable import ShapedArray
from jax_segops._ffi import Kernels
from jax_segops._nonzero.operation import Hits, Operands, Search


def search(kernels: Kernels, op: Search, operands: Operands[Array]) -> Hits[Array]:
    array, fill = operands
    if array.dtype.itemsize > 8 or ordering.widen(array).dtype != array.dtype:
        array = ordering.is_nonzero(array)
    batch = op.batch_shape(array)
    axes = {f"axis{d}": ShapedArray((*batch, op.size), fill.dtype) for d in range(op.num_axes)}
    results = kernels.call(
        "nonzero",
        operands={"data": array, "fill": fill},
        results={"counts": ShapedArray(batch, fill.dtype), **axes},
        options={"count_all": op.count_all},
        batch=batch,
    )
    return Hits(results["counts"], tuple(results[name] for name in axes))

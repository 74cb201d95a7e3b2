"""Calls the kernel that computes each of the three products."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_segops._core.shapes import present
from jax_segops._ffi import Kernels
from jax_segops._grouping.matrices import Matrices, varies_in_row
from jax_segops._sum.operation import Factors, Product

NAMES = {"sums": "segment_sum", "data": "segment_spread", "weights": "segment_dot"}
_DTYPES = (np.float32, np.float64, np.float16, jnp.bfloat16, np.int32)


def is_supported(op: Product, factors: Factors[Array]) -> bool:
    return all(x.dtype in _DTYPES for x in present([factors.data, factors.sums])) and not any(
        varies_in_row(x, op.axis) for x in (factors.ids, factors.offsets, factors.mask)
    )


def product(kernels: Kernels, op: Product, factors: Factors[Array]) -> Array:
    matrices = Matrices(kernels, factors.shape(op), op.axis)
    result = matrices.heads(op.summed_axes)
    # Every kernel knows its first matrix as "data", also the one that has only the sums.
    wide = zip(("data", "sums"), present([factors.data, factors.sums]), strict=False)
    results = kernels.call(
        NAMES[op.result],
        operands={name: matrices.of(x, per_element=True) for name, x in wide}
        | {name: matrices.of(getattr(factors, name)) for name in ("ids", "offsets", "take", "mask")}
        | {"weights": matrices.of_weights(factors.weights)},
        results={"result": result.result(factors.result_shape(op)[op.axis], op.dtype)},
        options={"clip_ids": op.summation.clip_ids},
        batch=matrices.batch,
    )
    return result.restore(results["result"])

"""Calls the CPU kernel that computes a product."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
from jax import Array

from jax_segops._core import layout, ordering
from jax_segops._core.shapes import Shape
from jax_segops._dispatch import Kernels
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands
from jax_segops._sum.plan import Product, SumPlan

_NAMES = {"per_segment": "segment_sum", "data": "segment_spread", "weights": "segment_dot"}
# This must match SumProblem::kMaxRepeats in csrc/sum/problem.h.
_MAX_REPEATS = 256


def product(kernels: Kernels, plan: SumPlan, op: Product, operands: Operands[Array]) -> Array:
    """Adds up only those of the summed axes that the kernel can, and leaves the rest."""
    matrices, factors, axis = Matrices(kernels, operands), op.factors(operands), operands.axis
    shapes = {name: x.shape for name, x in factors.items()} | {op.result: op.result_shape(operands)}
    features, options = _features(matrices, shapes)
    dtype = op.dtype if ordering.is_float(op.dtype) else np.dtype(np.int32)
    if options or plan.widens or dtype == np.int32:
        factors = {name: x.astype(dtype) for name, x in factors.items()}
    arrays = {name: matrices.of(x, features[name]) for name, x in factors.items()}
    shape = op.unsummed_shape(operands)[: axis + 1] + features[op.result]
    results = {"result": (shape, dtype)}
    result = matrices.call(_NAMES[op.result], arrays, results, options)["result"]
    if op.summed_axes and op.result_has_rows(operands) and not kernels.is_split:
        # XLA would give the unit axis an unusual place in the layout, and then copy the whole array
        # to put that right.
        result = layout.in_row_major_order(result)
    return result


def _features(
    matrices: Matrices, shapes: Mapping[str, Shape]
) -> tuple[dict[str, Shape], dict[str, int]]:
    """The feature axes with which the kernel sees each factor, and the options that say so.

    If the data or the weights lack the first few of those axes, the kernel repeats their rows
    instead of reading a broadcast copy.
    """
    full, first = matrices.features, matrices.operands.axis + 1
    features = {"data": full, "per_segment": full}
    if "weights" not in shapes:
        return features, {}
    features["weights"] = matrices.heads(shapes["weights"])
    for name, option in {"data": "data_repeats", "weights": "weight_repeats"}.items():
        lacking = len(list(itertools.takewhile(lambda size: size == 1, shapes[name][first:])))
        repeats = math.prod(full[:lacking])
        if 1 < repeats <= _MAX_REPEATS and features["weights"][:lacking] == full[:lacking]:
            return features | {name: (1,) * lacking + features[name][lacking:]}, {option: repeats}
    return features, {}

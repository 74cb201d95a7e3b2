"""Calls the CPU kernel that computes a product."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_segops._core.shapes import Shape, present
from jax_segops._core.unstable import Layout, with_layout_constraint
from jax_segops._ffi import Kernels
from jax_segops._grouping import membership
from jax_segops._grouping.matrices import (
    MAX_BUILT_WIDTH,
    MIN_VECTOR_WIDTH,
    Matrices,
    is_faster_as_columns,
)
from jax_segops._grouping.operands import Operands, with_axis_at
from jax_segops._sum.operation import Product

NAMES = {"per_segment": "segment_sum", "data": "segment_spread", "weights": "segment_dot"}
# Only grouped rows can read 16-bit floats. For narrower rows, a table of float32 is faster.
_MIN_16_BIT_WIDTH = 32
# This must match SumProblem::kMaxRepeats in csrc/sum/problem.h.
_MAX_REPEATS = 256
_DTYPES = (np.float32, np.float64, np.float16, jnp.bfloat16, np.int32)


def is_supported(op: Product, operands: Operands[Array]) -> bool:
    dtypes = (np.float32,) if op.is_exponential else _DTYPES
    return all(x.dtype in dtypes for x in op.factors(operands).values())


def product(kernels: Kernels, op: Product, operands: Operands[Array]) -> Array:
    """Adds up only those of the summed axes that the kernel can, and leaves the rest."""
    as_columns = is_faster_as_columns(kernels, operands, *op.factors(operands).values())
    if as_columns and not op.summed_axes and not _runs_along_stretches(op, operands):
        return jnp.moveaxis(product(kernels, op, with_axis_at(0, operands)), 0, operands.axis)
    if _has_narrow_heads(op, operands):
        products = membership.with_rows_built(
            replace(operands, data=operands.data.astype(op.dtype))
        )
        return product(kernels, op, products)
    matrices, factors, axis = Matrices(kernels, operands), op.factors(operands), operands.axis
    shapes = {name: x.shape for name, x in factors.items()} | {op.result: op.result_shape(operands)}
    features, options = _features(matrices, shapes)
    if options or operands.width < _MIN_16_BIT_WIDTH:
        factors = {name: x.astype(op.dtype) for name, x in factors.items()}
    arrays = {name: matrices.of(x, features[name]) for name, x in factors.items()}
    shape = op.unsummed_shape(operands)[: axis + 1] + features[op.result]
    if operands.centres is not None:
        arrays |= _deviations(matrices, op)
        options["power"] = op.power
    options["exponential"] = op.is_exponential
    result = matrices.call(NAMES[op.result], arrays, {"result": (shape, op.dtype)}, options)[
        "result"
    ]
    if op.summed_axes and op.result_has_rows(operands) and not kernels.partitionable:
        # XLA would give the unit axis an unusual place in the layout, and then copy the whole array
        # to put that right.
        result = with_layout_constraint(result, Layout(tuple(range(result.ndim))))
    return result


def _runs_along_stretches(op: Product, operands: Operands[Array]) -> bool:
    """Whether the kernel fills its vectors with consecutive rows, as it does without weights."""
    return (
        operands.offsets is not None
        and not present([operands.take, operands.weights])
        and (op.result != "weights" or op.is_exponential)
        and operands.rows >= MIN_VECTOR_WIDTH * operands.num_segments
    )


def _has_narrow_heads(op: Product, operands: Operands[Array]) -> bool:
    """Whether XLA should multiply by the weights, which it does faster for a few short heads."""
    is_weighted_sum = op.result == "per_segment" and operands.weights is not None
    is_narrow = operands.width == 1 or operands.shape[-1] < MIN_VECTOR_WIDTH
    return (
        is_weighted_sum
        and operands.take is None
        and is_narrow
        and operands.width <= MAX_BUILT_WIDTH
    )


def _deviations(matrices: Matrices, op: Product) -> dict[str, Array]:
    """The points and the centres, and the factor. The kernel steps through all of them alike."""
    operands = matrices.operands
    return {
        name: matrices.of(jnp.broadcast_to(x, operands.shape_with(x.shape[operands.axis])))
        for name, x in operands.arrays().items()
        if name in ("points", "centres", *op.factors(operands))
    }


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


def put_back(kernels: Kernels, op: Product, operands: Operands[Array], winners: Array) -> Array:
    """Gives each segment's value to the row of the data that won it."""
    matrices, values = Matrices(kernels, operands), op.factors(operands)["per_segment"]
    arrays = {"cotangents": matrices.of(values), "winners": matrices.of(winners)}
    results = {"gradient": (op.unsummed_shape(operands), values.dtype)}
    return matrices.call("segment_gradient", arrays, results, {})["gradient"]

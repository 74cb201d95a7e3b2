"""Chooses between the kernels and plain JAX, once the platform and the devices are known."""

import functools
import math

import jax.numpy as jnp
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.site import Site
from jax_segops._segment import kernel, plain, sharding
from jax_segops._segment.operation import Moved, Operands, Reduction, Route, Winners


def reduce(site: Site, op: Reduction, operands: Operands[Array]) -> Winners[Array]:
    rows = operands.rows(op)
    blocks = site.row_blocks(rows)
    # Each block has a result of its own, which must not outgrow the input.
    blocks_pay = blocks == 1 or (not site.is_symbolic and blocks * op.num_segments <= rows)
    has_features = math.prod(operands.shape(op)[op.axis + 1 :]) != 1
    kernels = site.kernels(op.implementation, can_split=blocks_pay and not has_features)

    local: sharding.Reducer
    if kernels is None:
        # A CPU scatters wide rows faster in 32 bits, and a TPU has no 64-bit integers of its own.
        pack_keys = site.platform == "cuda" or (site.platform == "cpu" and not has_features)
        local = functools.partial(plain.reduce, pack_keys=pack_keys)
    else:
        local = functools.partial(kernel.reduce, kernels)
        if blocks_pay and kernels.partitionable:
            local = functools.partial(sharding.reduce_blocks, local, blocks)
    shards = site.mesh_axes("data", op.axis)
    indices, values = sharding.reduce_shards(local, shards, op, operands._replace(fill=None))
    if values is not None and operands.fill is not None:
        is_empty = indices == site.operand_types["data"].shape[op.axis]
        values = ordering.select_exactly(is_empty, operands.fill, values)
    return Winners(jnp.broadcast_to(indices, operands.result_shape(op)), values)


def take_winners(site: Site, op: Reduction, route: Route[Array]) -> Moved[Array]:
    return Moved(sharding.take_from_shards(site.mesh_axes("x", op.axis), op, route))


def put_winners(site: Site, op: Reduction, route: Route[Array]) -> Moved[Array]:
    return Moved(sharding.put_into_shards(site.mesh_axes("ids", op.axis), op, route))

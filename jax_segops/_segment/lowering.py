"""Chooses between the kernels and plain JAX, once the platform and the devices are known."""

import functools

import numpy as np
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.site import Site
from jax_segops._segment import costs, gradient, kernel, plain, sharding
from jax_segops._segment.operation import Moved, Operands, Reduction, Route, Routing, Winners


def reduce(site: Site, op: Reduction, operands: Operands[Array]) -> Winners[Array]:
    rows = operands.rows(op)
    blocks = site.row_blocks(rows)
    # Each block has a result of its own, which must not outgrow the input.
    blocks_pay = blocks == 1 or (not site.is_symbolic and blocks * op.num_segments <= rows)
    has_features = costs.width_of(operands.shape(op), op.axis) != 1
    kernels = site.kernels(
        "segment_reduce",
        op.implementation,
        # Sharded features would be gathered, which beats building all rows taken.
        can_split=blocks_pay and (operands.take is not None or not has_features),
        shares_operands=operands.would_repeat(op, operands.shape(op)[: op.axis]),
        pays=lambda: costs.kernel_pays(site.platform, op, operands),
    )

    local: sharding.Reducer
    if kernels is None:
        # A CPU scatters wide rows faster in 32 bits, and a TPU has no 64-bit integers of its own.
        is_small = not site.is_symbolic and costs.is_small(op, operands)
        pack_keys = site.platform == "cuda" or (
            site.platform == "cpu" and (is_small or not has_features)
        )
        local = functools.partial(plain.reduce, pack_keys=pack_keys, is_small=is_small)
    else:
        local = functools.partial(kernel.reduce, kernels)
        if blocks_pay and kernels.partitionable:
            local = functools.partial(sharding.reduce_blocks, local, blocks)
    shards = site.mesh_axes(operands.row_operand(), op.axis)
    return sharding.reduce_shards(local, shards, op, operands)


def take_winners(site: Site, op: Routing, route: Route[Array]) -> Moved[Array]:
    shards = op.data_shards if route.take is None else site.mesh_axes("take", op.axis)
    return Moved(sharding.take_from_shards(shards, op, route))


def put_winners(site: Site, op: Routing, route: Route[Array]) -> Moved[Array]:
    dtype, shards = route.x.dtype, op.data_shards
    has_segments = route.ids is not None or route.offsets is not None
    if route.take is not None:
        shards = site.mesh_axes("take", op.axis)
    if route.take is not None or not has_segments:  # A row may then be the sum of many.
        route = route._replace(x=route.x.astype(dtype if dtype.itemsize >= 4 else np.float32))
    kernels = None
    # Auto axes may shard the rows, which a kernel would gather.
    if (
        has_segments
        and site.auto_devices == 1
        and not kernel.varies_in_row(route.ids, op.axis)
        and ordering.widen(route.x).dtype == route.x.dtype
    ):
        kernels = site.kernels(
            "segment_gradient",
            op.implementation,
            pays=lambda: costs.gradient_kernel_pays(op, route),
            platforms=("cpu",),
        )
    local = (
        gradient.put_winners if kernels is None else functools.partial(kernel.put_winners, kernels)
    )
    return Moved(sharding.put_into_shards(local, shards, op, route).astype(dtype))

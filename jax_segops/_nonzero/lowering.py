"""Computes the primitive, once the platform and the devices are known."""

import functools

from jax import Array

from jax_segops._core.lowering import LoweringContext
from jax_segops._dispatch import KernelFit, choose
from jax_segops._nonzero import kernel, plain, sharding
from jax_segops._nonzero.operation import Hits, Operands, Search


def search(context: LoweringContext, op: Search, operands: Operands[Array]) -> Hits[Array]:
    local = choose(context, op.implementation, KernelFit("nonzero"), kernel.search, plain.search)
    blocks = context.row_blocks(op.dims(operands.array)[0])
    local = functools.partial(sharding.search_blocks, local, blocks)
    return sharding.search_shards(local, context.mesh_axes("array", -op.num_axes), op, operands)

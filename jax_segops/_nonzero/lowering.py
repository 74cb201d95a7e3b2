"""Chooses between the kernels and plain JAX, once the platform and the devices are known."""

import functools

from jax import Array

from jax_segops._core.site import Site
from jax_segops._nonzero import kernel, plain, sharding
from jax_segops._nonzero.operation import Hits, Operands, Search


def search(site: Site, op: Search, operands: Operands[Array]) -> Hits[Array]:
    kernels = site.kernels("nonzero", op.implementation)
    local = plain.search if kernels is None else functools.partial(kernel.search, kernels)
    blocks = site.row_blocks(op.dims(operands.array)[0])
    local = functools.partial(sharding.search_blocks, local, blocks)
    return sharding.search_shards(local, site.mesh_axes("array", -op.num_axes), op, operands)

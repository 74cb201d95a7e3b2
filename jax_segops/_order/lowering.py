"""Chooses between the kernels and plain JAX, once the platform and the devices are known."""

import contextlib
import functools

from jax import Array

from jax_segops._core.shapes import replace
from jax_segops._core.site import Site
from jax_segops._ffi import DeclinedError, Kernels
from jax_segops._order import kernel, plain, sharding
from jax_segops._order.operation import Ranking, Ranks, TopK
from jax_segops._segment import plain as segment_plain
from jax_segops._segment.operation import Operands, Reduction, Winners


def top_k(site: Site, op: TopK, operands: Operands[Array]) -> Winners[Array]:
    rows = operands.rows(op.reduction)
    blocks = site.row_blocks(rows)
    # Each block has a result of its own, which must not outgrow the input.
    blocks = blocks if not site.is_symbolic and blocks * op.places <= rows else 1
    kernels = site.kernels(
        "segment_top_k",
        op.reduction.implementation,
        shares_operands=_shares_offsets(op.reduction, operands),
    )
    local = functools.partial(_top_k, site, kernels)
    if not site.is_partly_manual:
        local = functools.partial(sharding.top_k_of_blocks, local, blocks)
    return sharding.top_k_of_shards(local, site.mesh_axes("data", op.axis), op, operands)


def _top_k(
    site: Site, kernels: Kernels | None, op: TopK, operands: Operands[Array]
) -> Winners[Array]:
    indices = None
    if kernels is not None:
        with contextlib.suppress(DeclinedError):
            indices = kernel.top_k(kernels, op, operands)
    if indices is None:
        indices = plain.top_k(op, operands, pack_keys=_packs_keys(site))
    return segment_plain.winners_at(op.reduction, operands, indices)


def rank(site: Site, op: Ranking, operands: Operands[Array]) -> Ranks[Array]:
    kernels = site.kernels(
        "segment_rank",
        op.reduction.implementation,
        shares_operands=_shares_offsets(op.reduction, operands),
        platforms=("cpu",),
    )
    if kernels is None:
        return Ranks(plain.rank(op, operands, pack_keys=_packs_keys(site)))
    return Ranks(kernel.rank(kernels, op, operands))


def _shares_offsets(op: Reduction, operands: Operands[Array]) -> bool:
    """To the kernels, each column is an entry of the batch."""
    return operands.would_repeat(op, replace(operands.shape(op), op.axis))


def _packs_keys(site: Site) -> bool:
    """A TPU has no 64-bit integers of its own, and a symbolic size has no known width."""
    return site.platform is not None and not site.is_symbolic

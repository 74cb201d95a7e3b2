"""Calls a kernel directly, as anyone can."""

import jax
import jax.numpy as jnp

from jax_segops import _extensions


def call(kernel, valid, changes):
    """Calls `kernel` on ones, with some of the `valid` entries changed, or removed by None."""
    operands, results, attributes = (
        {k: v for k in group if (v := changes.get(k, group[k])) is not None}
        for group in valid.values()
    )
    results = {"scratch": results.pop("scratch")} | results
    names = {"operands": " ".join(operands), "results": " ".join(list(results)[1:])}
    target = _extensions.target_name(kernel, partitionable=False)
    function = jax.ffi.ffi_call(target, [jax.ShapeDtypeStruct(*x) for x in results.values()])
    arrays = function(
        *(jnp.ones(*x) for x in operands.values()), kernel=kernel, **names, **attributes
    )
    return dict(zip(results, jax.device_get(arrays), strict=True))

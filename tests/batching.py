"""Helpers for tests of `vmap`."""

import jax
import numpy as np

# How many kernel calls a whole batch may take, for each implementation.
ONE_CALL = {"native": [1], "xla": [0], None: [0, 1]}


def looped(f, args, in_axes):
    (size,) = {x.shape[axis] for x, axis in zip(args, in_axes, strict=True) if axis is not None}
    results = [
        f(*(x if a is None else x.take(i, a) for x, a in zip(args, in_axes, strict=True)))
        for i in range(size)
    ]
    return jax.tree.map(lambda *xs: np.stack(xs), *results)


def batched(shape, axis, size=3):
    return shape if axis is None else (*shape[:axis], size, *shape[axis:])


def count_kernel_calls(f, *args):
    return jax.jit(f).lower(*args).as_text().count("jax_segops_")

"""Meshes of four CPU devices, and what a program exchanges between them."""

import re

import inputs
import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from oracle import assert_same

import jax_segops as so

EXPLICIT, AUTO = AxisType.Explicit, AxisType.Auto

BOTH = ("x", "y")
ROWS, SEGMENTS = 4096, 5


def make_mesh(*axis_types):
    return jax.make_mesh((2, 2), BOTH, axis_types, devices=jax.devices("cpu"))


def put(mesh, x, *spec):
    return jax.device_put(x, NamedSharding(mesh, P(*spec)))


def exchanged(text):
    """The number of elements in each array that a collective of a compiled program returns."""
    collective = (
        r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)\S*\("
    )
    shapes = re.findall(r"\[([\d,]*)\]", " ".join(re.findall(collective, text)))
    return [int(np.prod([int(n) for n in shape.split(",") if n])) for shape in shapes]


def compile_without_a_gather(f, args, most):
    """Checks that no collective moves more than `most` elements."""
    compiled, mesh = jax.jit(f).lower(*args).compile(), args[0].sharding.mesh
    if is_mixed(mesh):
        # XLA may gather over the Auto axis, but the Explicit one must still halve the input.
        most = max(2 * most, max(x.size for x in jax.tree.leaves(args)) // 2)
    assert max(exchanged(compiled.as_text()), default=0) <= most, "a collective moves too much"
    return compiled


def is_mixed(mesh):
    return bool(mesh.auto_axes and mesh.explicit_axes)


def check(f, args, expected, *, most, kernel=True):
    compiled = compile_without_a_gather(f, args, most)
    assert_same(compiled(*args), expected)
    if kernel and not is_mixed(args[0].sharding.mesh):
        assert "jax_segops_" in compiled.as_text()


def tied_problem(shape, dtype=np.float32, axis=0):
    """Each shard holds the same best values, and the last holds no valid id."""
    rng = np.random.default_rng(0)
    data = np.concatenate([inputs.values(rng, shape, dtype)] * 4, axis)
    ids = inputs.ids(rng, data.shape[axis], SEGMENTS - 2)
    ids[: len(ids) // 4] = np.minimum(ids[: len(ids) // 4], 1)
    ids[-len(ids) // 4 :] = -1
    return data, ids


def pool(x, ids, **options):
    return so.segment_max(x, ids, SEGMENTS, return_index=True, **options)

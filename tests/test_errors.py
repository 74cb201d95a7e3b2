import jax
import numpy as np
import pytest
from jax import ShapeDtypeStruct as Shape

import jax_segops as so

DATA, IDS = np.ones((4, 2), np.float32), np.zeros(4, np.int32)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda ids: so.segment_argmax(DATA, ids), "num_segments"),
        (lambda ids: so.segment_argmax(DATA, IDS, ids[0]), "num_segments"),
        (lambda ids: so.nonzero(ids), "size"),
        (lambda ids: so.nonzero(DATA, size=ids[0]), "size"),
    ],
)
def test_traced_sizes(call, name):
    with pytest.raises(jax.errors.ConcretizationTypeError, match=f"`{name}` must be static"):
        jax.jit(call)(IDS)


@pytest.mark.parametrize(
    ("call", "shape", "message"),
    [
        (lambda x: so.segment_argmax(x, x, 1), (2**31,), r"at most 2\*\*31 - 1 entries along axis"),
        (lambda x: so.nonzero(x, size=1), (2**31 + 1,), "an index into a must fit int32"),
        (lambda x: so.flatnonzero(x, size=1), (2**16, 2**16), "an index into a must fit int32"),
        (
            lambda x: so.argwhere(x, size=1, return_count=True),
            (2**16, 2**15),
            "count of a must fit",
        ),
    ],
)
def test_limits_are_refused_from_shapes_alone(call, shape, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(call, Shape(shape, np.int8))


def test_native_needs_kernels_and_static_shapes():
    find = jax.jit(lambda a: so.nonzero(a, size=1, implementation="native"))
    with pytest.raises(RuntimeError, match="no kernels for this platform"):
        jax.export.export(find, platforms=["tpu"])(DATA)
    with pytest.raises(ValueError, match="needs static shapes"):
        jax.export.export(find)(Shape(jax.export.symbolic_shape("n"), np.int8))

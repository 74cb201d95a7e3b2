import inputs
import jax
import numpy as np
import oracle
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from oracle import assert_same

import jax_segops as so

shapes = array_shapes(max_dims=3, min_side=0, max_side=24)

generators = st.integers(0, 2**32).map(np.random.default_rng)


@given(shapes, st.sampled_from(inputs.DTYPES), st.integers(0, 300), st.floats(0, 1), generators)
def test_nonzero_matches_the_oracle(shape, dtype, size, density, rng):
    a = np.where(rng.random(shape) < density, inputs.values(rng, shape, dtype), np.zeros((), dtype))
    with jax.enable_x64(dtype.itemsize == 8):
        for name in ("native", "xla"):
            result = so.nonzero(a, size=size, return_count=True, implementation=name)
            assert_same(result, oracle.nonzero(a, size))

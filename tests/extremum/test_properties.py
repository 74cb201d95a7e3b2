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


@given(shapes, st.sampled_from(inputs.DTYPES), st.integers(0, 40), generators, st.data())
def test_segments_match_the_oracle(shape, dtype, num_segments, rng, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    broadcasting = st.tuples(*(st.sampled_from([n, 1]) for n in shape))
    selector_shapes = st.just((shape[axis],)) | broadcasting
    values = inputs.values(rng, shape, dtype)
    ids = inputs.ids(rng, data.draw(selector_shapes), num_segments)
    options = {"axis": axis, "skip_nan": data.draw(st.booleans())}
    options["mode"] = data.draw(st.sampled_from([None, "clip"]))
    if data.draw(st.booleans()):
        options["where"] = rng.random(data.draw(selector_shapes)) < 0.7
    smallest = data.draw(st.booleans())
    extreme = so.segment_min if smallest else so.segment_max
    with jax.enable_x64(dtype.itemsize == 8 or data.draw(st.booleans())):
        expected = oracle.segment_extreme(values, ids, num_segments, smallest=smallest, **options)
        for name in ("native", "xla"):
            result = extreme(
                values, ids, num_segments, return_index=True, implementation=name, **options
            )
            assert_same(result, expected)


@given(shapes, st.sampled_from(inputs.DTYPES), st.integers(0, 40), generators, st.data())
def test_take_and_offsets_match_the_rows_taken(shape, dtype, num_segments, rng, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    selector_shapes = st.sampled_from([shape, (shape[axis],)])
    source_shape = (*shape[:axis], data.draw(st.integers(0, 9)), *shape[axis + 1 :])
    values = inputs.values(rng, source_shape, dtype)
    arrays = {"take": inputs.ids(rng, shape[axis], source_shape[axis])}
    if data.draw(st.booleans()):
        arrays["offsets"] = inputs.offsets(rng, shape[axis], num_segments)
    else:
        arrays["segment_ids"] = inputs.ids(rng, data.draw(selector_shapes), num_segments)
    options = {"axis": axis, "skip_nan": data.draw(st.booleans()), "num_segments": num_segments}
    if data.draw(st.booleans()):
        options["where"] = rng.random(data.draw(selector_shapes)) < 0.7

    @jax.jit
    def both(values, arrays):
        return [
            so.segment_min(values, **arrays, **options, return_index=True, implementation=name)
            for name in ("native", "xla")
        ]

    with jax.enable_x64(dtype.itemsize == 8):
        rows, ids = oracle.rows_and_ids(values, axis, **arrays)
        assert_same(
            both(values, arrays), [oracle.segment_extreme(rows, ids, smallest=True, **options)] * 2
        )

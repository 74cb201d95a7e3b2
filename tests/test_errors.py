import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import ShapeDtypeStruct as Shape

import jax_segops as so

DATA, IDS = np.ones((4, 2), np.float32), np.zeros(4, np.int32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"data": [1.0]}, TypeError, "data must be an array .* got list. Convert it"),
        ({"data": 1.0, "axis": 1}, ValueError, "axis must be from -1 to 0"),
        ({"bucket_size": "drop"}, TypeError, "bucket_size must be an integer, got 'drop'"),
        ({"data": DATA + 0j}, TypeError, "data must be ordered, got dtype complex64"),
        ({"segment_ids": None}, TypeError, "segment_ids must be an array .* got NoneType"),
        ({"segment_ids": DATA}, TypeError, "segment_ids must be integers, got dtype float32"),
        ({"segment_ids": IDS > 0}, TypeError, "segment_ids must be integers, got dtype bool"),
        (
            {"segment_ids": IDS[:2]},
            ValueError,
            r"segment_ids must have shape \(4,\).* got shape \(2,\)",
        ),
        (
            {"segment_ids": 0, "num_segments": None},
            ValueError,
            r"segment_ids must .* got shape \(\)",
        ),
        ({"num_segments": -1}, ValueError, "num_segments must not be negative, got -1"),
        ({"num_segments": 2.0}, TypeError, "num_segments must be an integer, got 2.0"),
        ({"num_segments": True}, TypeError, "num_segments must be an integer, got True"),
        ({"num_segments": 2**31}, ValueError, r"num_segments must be at most 2\*\*31 - 1"),
        ({"axis": 2}, ValueError, r"axis must be from -2 to 1 for data of shape \(4, 2\), got 2"),
        ({"axis": None}, TypeError, "axis must be an integer, got None"),
        ({"where": IDS}, TypeError, "where must be bool, got dtype int32"),
        ({"where": DATA.T > 0}, ValueError, r"where must have shape .* got shape \(2, 4\)"),
        ({"skip_nan": "no"}, TypeError, "skip_nan must be a static bool, got 'no'"),
        ({"fill_value": 0.5}, ValueError, "fill_value must fit .* int32, got 0.5"),
        ({"fill_value": 2**31}, ValueError, "fill_value must fit .* int32, got 2147483648"),
        ({"fill_value": 1j}, TypeError, "fill_value must suit .* int32, got dtype complex64"),
        ({"fill_value": IDS}, ValueError, r"fill_value must be a scalar, got shape \(4,\)"),
        ({"mode": "wrap"}, ValueError, "mode must be .* got 'wrap'"),
        ({"out_sharding": "x"}, TypeError, "out_sharding must be .* got 'x'"),
        ({"implementation": "cuda"}, ValueError, "implementation must be .* got 'cuda'"),
    ],
)
def test_segment_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        so.segment_argmax(**{"data": DATA, "segment_ids": IDS, "num_segments": 2} | arguments)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"a": [1]}, TypeError, "a must be an array .* got list"),
        ({"a": 1}, ValueError, "a must have at least one axis, got a scalar"),
        ({"size": -1}, ValueError, "size must not be negative, got -1"),
        ({"size": "3"}, TypeError, "size must be an integer, got '3'"),
        ({"size": 2**31}, ValueError, "size must fit int32, but can be 2147483648"),
        ({"size": 2**63}, ValueError, r"size must fit int32, .* Pass a smaller one\.$"),
        ({"fill_value": (1, 2, 3)}, ValueError, r"one entry per axis \(2\), got \(1, 2, 3\)"),
        ({"fill_value": IDS}, ValueError, r"fill_value must be a scalar, got shape \(4,\)"),
        ({"fill_value": "x"}, TypeError, "fill_value must be an array .* got str"),
        ({"return_count": None}, TypeError, "return_count must be a static bool, got None"),
        ({"implementation": 1}, ValueError, "implementation must be .* got 1"),
    ],
)
def test_nonzero_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        so.nonzero(**{"a": DATA, "size": 2} | arguments)


def test_x64_is_not_advised_when_it_is_on(x64):
    with pytest.raises(ValueError, match=r"size must fit int64, .* Pass a smaller one\.$"):
        so.nonzero(DATA, size=2**63)


@pytest.mark.parametrize(
    ("function", "a", "message"),
    [(so.argwhere, 1, "a scalar a counts as 1-D"), (so.flatnonzero, DATA, "a is flattened")],
)
def test_a_tuple_fill_of_the_wrong_length(function, a, message):
    with pytest.raises(ValueError, match=f"fill_value must be a scalar, since {message}"):
        function(a, size=2, fill_value=(1, 2))


def test_other_arguments():
    with pytest.raises(TypeError, match="data must be ordered"):
        so.segment_max(DATA + 0j, IDS, 2, fill_value=0)
    with pytest.raises(ValueError, match="which has no infinity; got -inf"):
        so.segment_max(DATA.astype(jnp.float8_e4m3fn), IDS, 2, fill_value=-np.inf)
    with pytest.raises(TypeError, match="return_index must be a static bool, got 'yes'"):
        so.segment_max(DATA, IDS, 2, return_index="yes")
    with pytest.raises(TypeError, match=r"fill_value must suit .* int32, got dtype float32"):
        so.segment_max(IDS, IDS, 2, fill_value=jnp.float32(1))
    with pytest.raises(TypeError, match=r"a must be an array .* of dtype key"):
        so.argwhere(jax.random.key(0))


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

import jax.numpy as jnp
import numpy as np
import pytest

import jax_segops as so

DATA, IDS = np.ones((4, 2), np.float32), np.zeros(4, np.int32)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            {"data": [1.0]},
            TypeError,
            "data must be an array .* got list. If it holds numbers, convert it with np.asarray",
        ),
        ({"data": 1.0, "axis": 1}, ValueError, "axis must be from -1 to 0"),
        ({"bucket_size": "drop"}, TypeError, "bucket_size must be an integer, got 'drop'"),
        ({"data": DATA + 0j}, TypeError, "data must be ordered, got dtype complex64"),
        (
            {"segment_ids": None},
            TypeError,
            "exactly one of segment_ids, offsets and lengths, got none",
        ),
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
        ({"axis": None}, TypeError, "axis must be an integer, got None.* use ravel"),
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


def test_other_arguments():
    with pytest.raises(TypeError, match="data must be ordered"):
        so.segment_max(DATA + 0j, IDS, 2, fill_value=0)
    with pytest.raises(ValueError, match="which has no infinity; got -inf"):
        so.segment_max(DATA.astype(jnp.float8_e4m3fn), IDS, 2, fill_value=-np.inf)
    with pytest.raises(TypeError, match="return_index must be a static bool, got 'yes'"):
        so.segment_max(DATA, IDS, 2, return_index="yes")
    with pytest.raises(TypeError, match=r"fill_value must suit .* int32, got dtype float32"):
        so.segment_max(IDS, IDS, 2, fill_value=jnp.float32(1))

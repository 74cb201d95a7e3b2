"""Handlers that are called directly refuse what their kernels cannot take."""

import jax
import numpy as np
import pytest
from handlers import call

pytestmark = pytest.mark.cpu_kernels

DATA, WEIGHTS, SUMS = ((3, 4), "f4"), ((5, 2), "f4"), ((2, 4), "f4")
FACTORS = {
    "segment_sum": ({"data": DATA, "weights": WEIGHTS}, SUMS),
    "segment_spread": ({"per_segment": SUMS, "weights": WEIGHTS}, DATA),
    "segment_dot": ({"data": DATA, "per_segment": SUMS}, WEIGHTS),
}


@pytest.mark.parametrize(
    ("kernel", "changes", "message"),
    [
        ("segment_sum", {"data": ((3, 4), "i1")}, "floats or int32"),
        ("segment_sum", {"result": ((2, 4), "f2")}, "result must have the dtype"),
        ("segment_sum", {"result": ((2, 5), "f4")}, "one width"),
        ("segment_sum", {"weights": ((4, 2), "f4")}, "weights must have a row per row"),
        ("segment_sum", {"weights": ((5, 2), "f2")}, "weights must have the dtype"),
        ("segment_spread", {"weights": ((5, 3), "f4")}, "divides the width"),
        ("segment_spread", {"ids": ((5, 4), "i4")}, "ids and a mask per row"),
        ("segment_dot", {"per_segment": ((2, 4), "f2")}, "per_segment must have the dtype"),
        ("segment_dot", {"result": ((4, 2), "f4")}, "must have a row per row"),
        ("segment_dot", {"result": ((5, 0), "f4")}, "divides the width"),
    ],
)
def test_handler(kernel, changes, message):
    factors, result = FACTORS[kernel]
    valid = {
        "operands": factors | {"ids": ((5, 1), "i4"), "take": ((5, 1), "i4")},
        "results": {"scratch": ((9999,), "u1"), "result": result},
        "attributes": {"clip_ids": np.int64(0)},
    }
    with jax.default_device(jax.devices("cpu")[0]):
        assert call(kernel, valid, {})["result"].sum() == 5 * 4
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"INVALID_ARGUMENT.*{message}"):
            call(kernel, valid, changes)

"""Handlers that are called directly refuse what their kernels cannot take."""

import jax
import numpy as np
import pytest
from handlers import call

NONZERO = {
    "operands": {"data": ((3, 5, 6), "f4"), "fill": ((3, 2), "i4")},
    "results": {
        "scratch": ((0,), "u1"),
        "counts": ((3,), "i4"),
        "axis0": ((3, 7), "i4"),
        "axis1": ((3, 7), "i4"),
    },
    "attributes": {"count_all": np.int64(1)},
}


def test_the_valid_call_works():
    assert call("nonzero", NONZERO, {})["axis1"][2].tolist() == [0, 1, 2, 3, 4, 5, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fill": None}, "missing operand fill"),
        ({"data": ((3,), "f4")}, "1 to 64 more"),
        ({"axis1": None}, "missing result axis1"),
        ({"data": ((2, 5, 6), "f4")}, "axes of counts"),
        ({"fill": ((3, 1), "i4")}, "per count and axis"),
        ({"fill": ((3, 2), "f4")}, "int32 or int64"),
        ({"counts": ((3,), "i1")}, "int32 or int64"),
        ({"axis1": ((3, 6), "i4")}, "one size"),
        ({"axis1": ((2, 7), "i4")}, "axes of counts"),
        ({"axis1": ((3, 7), "i2")}, "dtype and the axes"),
        ({"count_all": None}, "option count_all"),
    ],
)
def test_nonzero_handler(changes, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"INVALID_ARGUMENT.*{message}"):
        call("nonzero", NONZERO, changes)

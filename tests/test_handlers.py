"""Handlers that are called directly refuse what their kernels cannot take."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_segops import _extensions

SEGMENT = {
    "operands": {
        "data": ((3, 100, 2), "f4"),
        "ids": ((1, 100, 1), "i4"),
        "mask": ((3, 100, 1), "?"),
    },
    "results": {
        "scratch": ((9999,), "u1"),
        "indices": ((3, 4, 2), "i4"),
        "values": ((3, 4, 2), "f4"),
    },
    "attributes": {
        "smallest": False,
        "skip_nan": False,
        "clip_ids": False,
        "empty_value": np.int64(0),
    },
}
NONZERO = {
    "operands": {"data": ((3, 5, 6), "f4"), "fill": ((3, 2), "i4")},
    "results": {
        "scratch": ((0,), "u1"),
        "counts": ((3,), "i4"),
        "rows": ((3, 7), "i4"),
        "columns": ((3, 7), "i4"),
    },
    "attributes": {"count_all": True},
}


def call(kernel, valid, changes):
    """Calls `kernel` on ones, with some of the `valid` entries changed, or removed by None."""
    operands, results, attributes = (
        {k: v for k in group if (v := changes.get(k, group[k])) is not None}
        for group in valid.values()
    )
    target = _extensions.target_name(kernel, partitionable=False)
    function = jax.ffi.ffi_call(target, [jax.ShapeDtypeStruct(*x) for x in results.values()])
    return jax.device_get(function(*(jnp.ones(*x) for x in operands.values()), **attributes))


def test_the_valid_calls_work():
    assert call("segment_argmax", SEGMENT, {})[1][2, :, 0].tolist() == [100, 0, 100, 100]
    assert call("nonzero", NONZERO, {})[3][2].tolist() == [0, 1, 2, 3, 4, 5, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ids": None, "mask": None}, "operand is missing"),
        ({"indices": None, "values": None}, "result is missing"),
        ({"data": ((100,), "f4")}, "one rank"),
        ({"data": ((2, 100, 2), "f4")}, "must broadcast"),
        ({"data": ((3, 100, 2), "c8")}, "not be complex"),
        ({"data": ((3, 100, 2), jnp.float8_e5m2)}, "unsupported dtype"),
        ({"ids": ((100, 1), "i4")}, "rank of data"),
        ({"ids": ((1, 99, 1), "i4")}, "per row or per element"),
        ({"ids": ((1, 100, 1), "i2")}, "int32 or int64"),
        ({"ids": ((1, 100, 2), "i4")}, "need a mask per element"),
        ({"mask": ((3, 100, 1), "i4")}, "mask must be bool"),
        ({"mask": ((3, 100, 3), "?")}, "per row or per element"),
        ({"mask": ((2, 100, 1), "?")}, "must broadcast"),
        ({"indices": ((3, 4, 1), "i4")}, "width of data"),
        ({"indices": ((3, 4, 2), "f4")}, "int32 or int64"),
        ({"values": ((3, 3, 2), "f4")}, "shape of indices"),
        ({"values": ((3, 4, 2), "f2")}, "dtype of data"),
        ({"scratch": ((8,), "u1")}, "scratch must be"),
        ({"scratch": ((9999,), "f4")}, "scratch must be"),
        ({"smallest": None}, "attribute smallest"),
        ({"empty_value": np.float32(1.5)}, "attribute empty_value"),
    ],
)
def test_segment_handler(changes, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"INVALID_ARGUMENT.*{message}"):
        call("segment_argmax", SEGMENT, changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fill": None}, "takes data and fill"),
        ({"rows": None, "columns": None}, "1 to 64 axes"),
        ({"columns": None}, "one per coordinate"),
        ({"data": ((2, 5, 6), "f4")}, "axes of counts"),
        ({"fill": ((3, 1), "i4")}, "per count and axis"),
        ({"fill": ((3, 2), "f4")}, "int32 or int64"),
        ({"counts": ((3,), "i1")}, "int32 or int64"),
        ({"columns": ((3, 6), "i4")}, "one size"),
        ({"columns": ((2, 7), "i4")}, "axes of counts"),
        ({"columns": ((3, 7), "i2")}, "dtype and the axes"),
        ({"count_all": None}, "attribute count_all"),
    ],
)
def test_nonzero_handler(changes, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"INVALID_ARGUMENT.*{message}"):
        call("nonzero", NONZERO, changes)

"""Handlers that are called directly refuse what their kernels cannot take."""

import jax
import numpy as np
import pytest
from handlers import call

OPTIONS = {"smallest": 0, "skip_nan": 0, "clip_ids": 0, "segments": 2, "by_position": 0}


def valid(result, shape):
    return {
        "operands": {"data": ((5, 1), "f4"), "ids": ((5, 1), "i4"), "take": None},
        "results": {"scratch": ((9999,), "u1"), result: (shape, "i4")},
        "attributes": {name: np.int64(value) for name, value in OPTIONS.items()},
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": ((5, 2), "f4")}, "one column"),
        ({"take": ((5, 1), "i4")}, "no take"),
        ({"indices": ((2,), "i4")}, "two axes"),
    ],
)
def test_top_k_handler(changes, message):
    top_k = valid("indices", (2, 3))
    assert call("segment_top_k", top_k, {})["indices"].tolist() == [[5, 5, 5], [0, 1, 2]]
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"INVALID_ARGUMENT.*{message}"):
        call("segment_top_k", top_k, changes)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(
    ("changes", "message"),
    [({"ranks": ((4, 1), "i4")}, "shape of data"), ({"segments": np.int64(-1)}, "must not exceed")],
)
def test_rank_handler(changes, message):
    rank = valid("ranks", (5, 1))
    with jax.default_device(jax.devices("cpu")[0]):
        assert call("segment_rank", rank, {})["ranks"][:, 0].tolist() == [0, 1, 2, 3, 4]
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"INVALID_ARGUMENT.*{message}"):
            call("segment_rank", rank, changes)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": ((5, 2), "f4")}, "one column"),
        ({"indices": ((4, 1), "i4")}, "indices must have the shape"),
        ({"values": ((5, 1), "u1")}, "values must have the shape and the dtype"),
    ],
)
def test_sort_handler(changes, message):
    sort = valid("indices", (5, 1))
    sort["results"]["values"] = None
    with jax.default_device(jax.devices("cpu")[0]):
        assert call("sort", sort, {})["indices"][:, 0].tolist() == [0, 1, 2, 3, 4]
        with pytest.raises(jax.errors.JaxRuntimeError, match=f"INVALID_ARGUMENT.*{message}"):
            call("sort", sort, changes)

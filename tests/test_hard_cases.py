"""Small inputs on which similar libraries have gone wrong, and uses that people asked for."""

import json
from pathlib import Path

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_segops as so

CASES = json.loads(Path(__file__).with_name("hard_cases.json").read_text())


def parse(item, dtype):
    """Strings stand for the numbers that JSON lacks."""
    if isinstance(item, list):
        return [parse(x, dtype) for x in item]
    if isinstance(item, str):
        return complex(item) if dtype.startswith("complex") else float(item)
    return item


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_hard_case(case, implementation):
    arrays = [np.array(parse(case["data"], case["dtype"]), case["dtype"])]
    if "ids" in case:
        arrays.append(np.array(case["ids"], case["ids_dtype"]))
    with jax.enable_x64(any(x.dtype.itemsize == 8 and x.dtype.kind != "c" for x in arrays)):
        function = getattr(so, case["function"])
        result = function(*arrays, **case["options"], implementation=implementation)
    assert np.asarray(result).tolist() == case["expected"], case["rule"]


def test_last_of_each_pair(implementation):
    data, ids = jnp.arange(6) * 2, jnp.array([0, 0, 1, 1, 2, 2])
    assert so.segment_argmax(data, ids, implementation=implementation).tolist() == [1, 3, 5]
    values, indices = so.segment_max(data, ids, return_index=True, implementation=implementation)
    assert (values.tolist(), indices.tolist()) == ([2, 6, 10], [1, 3, 5])


def test_indices_between_bounds_under_jit(implementation):
    @jax.jit
    def between(x, low, high):
        inside = (low < x) & (x < high)
        return so.flatnonzero(inside, size=4, fill_value=-1, implementation=implementation)

    assert between(jnp.array([5.0, 1.0, 3.0, 9.0, 4.0]), 2.0, 6.0).tolist() == [0, 2, 4, -1]


@pytest.mark.parametrize("layout", ["c", "fortran", "transposed"])
def test_indexing_with_argwhere_in_the_same_jit(layout, implementation):
    @jax.jit
    def find(a):
        a = a.T if layout == "transposed" else a
        where = so.argwhere(a, size=3, implementation=implementation)
        return where, a[where[:, 0], where[:, 1]]

    a = np.array([[0, 1, 2], [3, 0, 0]], np.int32)
    where, found = find(
        {"c": a, "fortran": inputs.column_major(a), "transposed": a.T.copy()}[layout]
    )
    assert where.tolist() == [[0, 1], [0, 2], [1, 0]]
    assert found.tolist() == [1, 2, 3]

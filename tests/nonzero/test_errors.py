import jax
import numpy as np
import pytest

import jax_segops as so

DATA, IDS = np.ones((4, 2), np.float32), np.zeros(4, np.int32)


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


def test_nonzero_of_keys():
    with pytest.raises(TypeError, match=r"a must be an array .* of dtype key"):
        so.argwhere(jax.random.key(0))

"""A repeated eager call skips its checks, and must behave as if it had not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_segops as so
from jax_segops._core import arguments

DATA, IDS = jnp.array([[3.0, 1.0], [0.0, 9.0], [2.0, 2.0]]), jnp.array([1, 1, 0])


def call_of(name):
    if name == "segment_dot":
        return (DATA[:2], DATA, IDS), {}
    if name.startswith("segment_"):
        return (DATA, IDS, 2), {"k": 2} if name == "segment_top_k" else {}
    special = {"top_k": ((DATA, 1), {}), "compress": ((IDS, DATA, 0), {"size": 2})}
    return special.get(name, ((DATA,), {} if "sort" in name else {"size": 4, "fill_value": -1}))


@pytest.mark.parametrize("name", sorted(set(so.__all__) - {"explain"}))
def test_a_repeated_call_skips_the_checks(name, monkeypatch):
    function, (args, kwargs) = getattr(so, name), call_of(name)
    first = function(*args, **kwargs)
    jax.tree.map(np.testing.assert_array_equal, first, function.__wrapped__(*args, **kwargs))
    monkeypatch.delattr(arguments, "array")
    jax.tree.map(np.testing.assert_array_equal, first, function(*args, **kwargs))


@pytest.mark.parametrize(
    "changes",
    [
        {"num_segments": True},
        {"num_segments": -1},
        {"axis": 2},
        {"skip_nan": jnp.array(True)},
        {"segment_ids": DATA},
        {"segment_ids": IDS[:2]},
        {"data": "text"},
        {"data": DATA.astype(np.uint8), "fill_value": -1},
        {"unknown": None},
    ],
    ids=lambda changes: " ".join(changes),
)
def test_errors_are_the_functions_own(changes):
    valid = {"data": DATA, "segment_ids": IDS, "num_segments": 1}
    so.segment_max(**valid)
    errors = []
    for function in (so.segment_max, so.segment_max, so.segment_max.__wrapped__):
        with pytest.raises((TypeError, ValueError)) as caught:
            function(**valid | changes)
        errors.append((caught.type, str(caught.value), caught.value.__context__))
    assert errors[0] == errors[1] == errors[2]


def test_sizes_may_come_from_values():
    for count in (2, 3):
        assert so.segment_argmax(DATA, IDS + count - 2).shape == (count, 2)
        assert so.segment_argmax(DATA, IDS, jnp.array(count)).shape == (count, 2)
        assert so.flatnonzero(jnp.arange(4) < count).shape == (count,)


def test_numbers_that_stand_for_arrays_are_not_compiled_in(caplog):
    def use(number):
        return so.segment_max(number, IDS, 3, fill_value=-number).tolist()

    use(5)
    with jax.log_compiles():
        assert use(7) == [7, 7, -7]
    assert not caplog.records

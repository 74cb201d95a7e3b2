"""Each line of the table in docs/switching.md does what the call beside it does."""

import json

import jax
import jax.numpy as jnp
import pytest
from switching import LINES, RECORDED, TABLE, as_lists, inputs_for

import jax_segops


def test_every_line_is_found():
    assert len(LINES) == TABLE.count("\n| `")


@pytest.mark.parametrize("theirs", LINES, ids=lambda theirs: theirs.split("(")[0])
def test_line(theirs):
    if theirs.startswith("jnp.top_k") and not hasattr(jnp, "top_k"):
        pytest.skip("This JAX has no jnp.top_k.")
    for case, names in enumerate(inputs_for(theirs)):
        names |= {"jax": jax, "jnp": jnp}
        if theirs.startswith(("jax", "jnp")):
            expected = as_lists(eval(theirs, names))
        else:
            expected = json.loads(RECORDED.read_text())[theirs][case]
        found = as_lists(eval(LINES[theirs], vars(jax_segops) | names))
        assert found == [x | {"values": pytest.approx(x["values"], abs=2e-5)} for x in expected]

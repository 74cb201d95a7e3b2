"""Each line of the table in docs/switching.md does what the call beside it would."""

import re
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import assert_same
from processes import ROOT

import jax_segops

PAGE = (ROOT / "docs" / "switching.md").read_text("utf-8")
RECIPES = re.findall(r"(?m)^\| `(\w+\..*\))` \| `(.*)` \|$", PAGE.partition("\n## ")[0])


def scatter_max(x, ids, dim, dim_size):
    """As torch_scatter documents it: 1-D ids lie along `dim`, and others get axes at the end."""
    ids = ids.reshape((1,) * dim * (ids.ndim == 1) + ids.shape)
    ids = np.broadcast_to(ids.reshape(ids.shape + (1,) * (x.ndim - ids.ndim)), x.shape)
    shape = (*x.shape[:dim], dim_size, *x.shape[dim + 1 :])
    values, indices = np.zeros(shape, x.dtype), np.full(shape, x.shape[dim], np.int32)
    for place in np.ndindex(x.shape):
        slot = (*place[:dim], ids[place], *place[dim + 1 :])
        if indices[slot] == x.shape[dim] or x[place] > values[slot]:
            values[slot], indices[slot] = x[place], place[dim]
    return values, indices


def segment_max_or_constant(x, ids, k):
    return jnp.nan_to_num(jax.ops.segment_max(x, ids, k), neginf=0)


def nonzero_static(a, size):
    return np.vstack([np.argwhere(a), np.full((size, a.ndim), -1)])[:size].astype(np.int32)


# Stand-ins for the libraries that the tests do not install.
LIBRARIES = {
    "jax": jax,
    "jnp": jnp,
    "jraph": SimpleNamespace(segment_max_or_constant=segment_max_or_constant),
    "torch": SimpleNamespace(nonzero_static=nonzero_static),
    "torch_scatter": SimpleNamespace(
        scatter_max=scatter_max,
        segment_max_csr=lambda x, indptr: scatter_max(
            x, np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)), 0, len(indptr) - 1
        ),
        segment_max_coo=lambda x, ids, dim_size: scatter_max(x, ids, ids.ndim - 1, dim_size),
    ),
}


def test_every_line_is_found():
    assert len(RECIPES) == PAGE.partition("\n## ")[0].count("\n| `")


@pytest.mark.parametrize(("theirs", "ours"), RECIPES, ids=[x.split("(")[0] for x, _ in RECIPES])
def test_recipe(theirs, ours):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6, 6, 2), np.float32)
    names = {"x": x, "k": 4, "d": 1, "a": x > 1, "n": 5, "keep": x[:, 0, 0] > 0}
    names |= {"indptr": np.int32([0, 2, 2, 6]), "senders": np.int32([5, 0, 0, 3, 1, 5])}
    for shape in [(6,), (6, 6), (6, 6, 2)] if "torch_scatter" in theirs else [(6,)]:
        names["ids"] = np.sort(rng.integers(0, 3, shape, np.int32))
        assert_same(eval(ours, vars(jax_segops) | names), eval(theirs, LIBRARIES | names))

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from meshes import BOTH, EXPLICIT, check, make_mesh, put

import jax_segops as so

RNG = np.random.default_rng(0)

ROWS, SEGMENTS = 4096, 5


@pytest.mark.parametrize("name", ["nonzero", "flatnonzero", "argwhere"])
@pytest.mark.parametrize("size", [25, 200])
def test_nonzero_over_rows(mesh, name, size):
    a = RNG.random((ROWS, 3)) < 0.01
    a[ROWS // 4 : ROWS // 2] = False
    found, count = oracle.nonzero(a.ravel() if name == "flatnonzero" else a, size, -1)
    found = {"nonzero": found, "flatnonzero": found[0], "argwhere": np.stack(found, 1)}[name]

    def find(x):
        return getattr(so, name)(x, size=size, fill_value=-1, return_count=True)

    check(find, [put(mesh, a, BOTH)], (found, count), most=2 * size)


@pytest.mark.parametrize("spec", [(BOTH,), (None, "x")])
def test_nonzero_eagerly_without_a_size(mesh, spec, implementation):
    a = RNG.random((8, 6)) < 0.4
    result = so.flatnonzero(put(mesh, a, *spec), implementation=implementation)
    assert result.tolist() == np.flatnonzero(a).tolist()


@pytest.mark.parametrize(("spec", "most"), [((BOTH, None), 0), (BOTH, 4 * 20)])
def test_nonzero_over_a_batch(mesh, spec, most):
    a = RNG.random((4, ROWS)) < 0.005
    expected = np.stack([oracle.nonzero(row, 20)[0][0] for row in a])
    find = jax.vmap(lambda x: so.flatnonzero(x, size=20))
    check(find, [put(mesh, a, *spec)], expected, most=most)


@pytest.mark.parametrize("spec", [(BOTH, None), BOTH])
def test_compress(mesh, spec):
    keep, a = RNG.random(ROWS) < 0.005, RNG.random((ROWS, 2), np.float32)
    expected = np.pad(a[keep], ((0, 40 - keep.sum()), (0, 0))), np.float32(keep[:, None] * [1, 1])

    def both_ways(a, keep):
        kept, pull_back = jax.vjp(lambda a: so.compress(keep, a, 0, size=40), a)
        return kept, *pull_back(jnp.ones_like(kept))

    check(both_ways, [put(mesh, a, *spec), put(mesh, keep, spec[0])], expected, most=80)


def test_nonzero_over_a_batch_without_a_mesh_in_context(implementation):
    a = put(make_mesh(EXPLICIT, EXPLICIT), np.eye(4), BOTH)
    result = jax.vmap(lambda x: so.flatnonzero(x, size=2, implementation=implementation))(a)
    assert result.tolist() == [[0, 0], [1, 0], [2, 0], [3, 0]]

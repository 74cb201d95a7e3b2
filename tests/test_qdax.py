"""The recipe in examples/qdax_repertoire.py, against QDax's own repertoire."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import assert_same
from processes import ROOT

pytestmark = pytest.mark.extended

CENTROIDS = np.float32([[0], [1], [2], [3]])


@pytest.fixture(autouse=True)
def promotion_as_qdax_needs():
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


@pytest.fixture
def ours():
    return runpy.run_path(ROOT / "examples" / "qdax_repertoire.py")["ArgmaxRepertoire"]


def filled(repertoire_class, cells, fitnesses):
    """Adds one batch per row. Every field of an individual holds its number."""
    numbers = jnp.arange(np.size(cells), dtype=float).reshape(len(cells), -1)
    repertoire = repertoire_class.init_default(
        {"a": jnp.zeros(()), "b": jnp.zeros(2)}, jnp.array(CENTROIDS), {"c": jnp.zeros(())}, ("c",)
    )
    for n, cell, fitness in zip(numbers, jnp.array(cells), jnp.array(fitnesses), strict=True):
        batch = {"a": n, "b": jnp.stack([n, n], 1)}, (cell + n / 1000)[:, None], fitness, {"c": n}
        repertoire = jax.jit(repertoire_class.add)(repertoire, *batch)
    return repertoire


def test_distinct_fitnesses_give_the_same_archive(ours):
    rng = np.random.default_rng(0)
    problem = rng.integers(0, 3, (5, 8)), rng.permutation(40).reshape(5, 8) / 2
    result = filled(ours, *problem)
    assert type(result) is ours
    assert_same(jax.tree.leaves(result), jax.tree.leaves(filled(ours.__base__, *problem)))


def test_a_tie_keeps_the_first_individual_whole(ours):
    result = filled(ours, [[0, 2, 2, 2], [2, 2, 2, 2]], [[1.0, 5, 5, 5], [5, 5, 5, 5]])
    fields = result.genotypes["a"], result.genotypes["b"][:, 1], result.extra_scores["c"]
    assert [field[2] for field in fields] == [1, 1, 1]
    assert result.descriptors[2, 0] == pytest.approx(2.001)


def test_nan_does_not_block_a_cell(ours):
    problem = [[1, 1, 1, 3]], [[np.nan, 2.0, 1.0, np.nan]]
    assert filled(ours, *problem).fitnesses[:, 0].tolist() == [-np.inf, 2, -np.inf, -np.inf]
    assert filled(ours.__base__, *problem).fitnesses[1, 0] == -np.inf

"""The recipe in examples/qdax_repertoire.py, against QDax's own repertoire."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import assert_same
from processes import ROOT, load_example, run_python

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("standard_promotion")]

CENTROIDS = np.float32([[0], [1], [2], [3]])


@pytest.fixture(scope="module")
def example():
    return load_example("qdax_repertoire")


@pytest.fixture
def ours(example):
    return example.ArgmaxRepertoire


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


def test_a_descriptor_that_is_not_finite_gets_no_cell(ours):
    problem = [[np.nan, np.inf, -np.inf, 2]], [[9.0, 9.0, 9.0, 1.0]]
    assert filled(ours, *problem).fitnesses[:, 0].tolist() == [-np.inf, -np.inf, 1, -np.inf]
    assert filled(ours.__base__, *problem).fitnesses[0, 0] == 9


@pytest.mark.parametrize("dimensions", [1, 2, 7, 100])
@pytest.mark.parametrize("batch", [1, 300])
def test_cells_are_those_of_qdax_ties_included(example, dimensions, batch):
    from qdax.core.containers.mapelites_repertoire import get_cells_indices

    rng = np.random.default_rng(0)
    problem = [jnp.float32(rng.integers(0, 50, (n, dimensions))) for n in (batch, 5000)]
    assert_same(example.nearest_centroids(*problem), get_cells_indices(*problem))


def test_parents_are_drawn_evenly_from_the_occupied_cells(ours):
    from qdax.core.emitters.repertoire_selectors.uniform_selector import UniformSelector

    repertoire = filled(ours, [[1, 3]], [[5.0, 7.0]])
    parents = repertoire.select(jax.random.key(0), 2000)
    fitnesses, counts = np.unique(parents.fitnesses, return_counts=True)
    assert fitnesses.tolist() == [5, 7]
    assert counts.min() > 900
    assert_same(parents.genotypes["a"], (parents.fitnesses[:, 0] - 5) / 2)
    both = repertoire.select(jax.random.key(0), 2, UniformSelector(select_with_replacement=False))
    assert sorted(both.fitnesses[:, 0].tolist()) == [5, 7]


def test_the_search_fills_the_grid():
    output = run_python(ROOT / "examples" / "qdax_repertoire.py")
    assert float(re.search(r"coverage ([\d.]+)%", output)[1]) > 90

"""`jax_segops.qdax`, against QDax's own repertoire and emitters."""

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


def test_the_searches_fill_the_grid():
    output = run_python(ROOT / "examples" / "qdax_repertoire.py")
    coverages = [float(x) for x in re.findall(r"coverage ([\d.]+)%", output)]
    assert [x > least for x, least in zip(coverages, (90, 20, 90), strict=True)] == [True] * 3


def cma_emitter(kind, wrap, centroids, score):
    from qdax.core.emitters.cma_improvement_emitter import CMAImprovementEmitter
    from qdax.core.emitters.cma_mega_emitter import CMAMEGAEmitter
    from qdax.core.emitters.cma_pool_emitter import CMAPoolEmitter
    from qdax.core.emitters.cma_rnd_emitter import CMARndEmitter
    from qdax.core.emitters.repertoire_selectors.uniform_selector import UniformSelector

    def score_for_mega(batch, key):
        fitnesses, descriptors, extra = score(batch, key)
        return fitnesses, descriptors, {"normalized_grads": extra["gradients"]}

    if kind == "mega":
        return wrap(CMAMEGAEmitter(score_for_mega, 12, 0.1, 2, centroids, sigma_g=0.5))
    inner = {"pool": CMAImprovementEmitter, "random": CMARndEmitter}[kind]
    emitter = wrap(inner(12, 4, centroids, sigma_g=0.5, max_count=3, selector=UniformSelector()))
    return CMAPoolEmitter(2, emitter) if kind == "pool" else emitter


@pytest.mark.parametrize("kind", ["pool", "random", "mega"])
def test_a_wrapped_cma_emitter_searches_as_it_would_unwrapped(example, ours, kind):
    rng, key = np.random.default_rng(0), jax.random.key(0)
    centroids, genotypes = (jnp.float32(rng.random(shape)) for shape in [(200, 2), (12, 4)])
    score = example.toy_search(None, 12)._scoring_function

    def run(wrap):
        emitter = cma_emitter(kind, wrap, centroids, score)
        repertoire = ours.__base__ if kind == "mega" else ours
        search = example.toy_search(repertoire.init, 12, emitter=emitter)
        start = (*jax.jit(search.init)(genotypes, centroids, key)[:2], key)
        return jax.lax.scan(search.scan_update, start, length=12)[0][0].fitnesses

    wrapped = run(example.ArgmaxEmitter)
    assert (wrapped > -np.inf).sum() > 20
    np.testing.assert_allclose(wrapped, run(lambda emitter: emitter), rtol=1e-4)


def test_omg_mega_needs_the_wrapper_to_survive_a_nan_fitness(example, ours):
    """Its own repertoire leaves cell 1 without a gradient, and normalising that gives NaN."""
    genotypes, fitnesses = jnp.ones((4, 3)), jnp.array([1, 1, np.nan, 2])
    descriptors, key = jnp.float32([[0], [0], [1], [1]]), jax.random.key(0)
    repertoire = ours.init(genotypes, fitnesses, descriptors, jnp.array(CENTROIDS))

    def offspring_are_finite(emitter):
        batch = genotypes, fitnesses, descriptors, {"gradients": jnp.ones((4, 3, 2))}
        state = emitter.state_update(emitter.init(key, repertoire, *batch), repertoire, *batch)
        return np.isfinite(emitter.emit(repertoire, state, key)[0]).all()

    emitter = example.OMGMEGAEmitter(50, 0.1, 1, jnp.array(CENTROIDS))
    assert not offspring_are_finite(emitter)
    assert offspring_are_finite(example.ArgmaxEmitter(emitter))


def test_errors(example):
    with pytest.raises(TypeError, match=r"emitter must be a CMAEmitter.* got MixingEmitter"):
        example.ArgmaxEmitter(example.MixingEmitter(None, None, 1, 4))
    with pytest.raises(ValueError, match=r"descriptors must have shape \[batch, 1\]"):
        example.nearest_centroids(np.ones((4, 2)), CENTROIDS)
    with pytest.raises(ValueError, match="centroids must have a shape"):
        example.nearest_centroids(np.ones((4, 1)), CENTROIDS[:0])

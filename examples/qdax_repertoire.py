"""Runs MAP-Elites in QDax with the repertoire of `jax_segops.qdax`, for three kinds of emitter."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from qdax.core.containers.mapelites_repertoire import compute_euclidean_centroids
from qdax.core.emitters.cma_improvement_emitter import CMAImprovementEmitter
from qdax.core.emitters.mutation_operators import isoline_variation
from qdax.core.emitters.omg_mega_emitter import OMGMEGAEmitter
from qdax.core.emitters.standard_emitters import MixingEmitter
from qdax.core.map_elites import MAPElites

from jax_segops.qdax import ArgmaxEmitter, ArgmaxRepertoire


def toy_search(
    repertoire_init: Callable[..., Any], batch_size: int, dimensions: int = 2, emitter: Any = None
) -> Any:
    """Looks for genotypes near 0, with their first genes as the descriptor.

    The default emitter mixes pairs of parents, within the unit cube.
    """

    def evaluate(x: Array) -> Array:
        return jnp.append(-(x**2).mean(), x[:dimensions])

    def score(batch: Array, _: Array) -> Any:
        scores, gradients = jax.vmap(evaluate)(batch), jax.vmap(jax.jacrev(evaluate))(batch)
        return scores[:, 0], scores[:, 1:], {"gradients": gradients.mT}  # OMG-MEGA follows these.

    vary = functools.partial(isoline_variation, iso_sigma=0.05, line_sigma=0.1, minval=0, maxval=1)
    return MAPElites(
        scoring_function=score,
        emitter=emitter or MixingEmitter(None, vary, variation_percentage=1, batch_size=batch_size),
        metrics_function=lambda repertoire: {"coverage": (repertoire.fitnesses > -jnp.inf).mean()},
        repertoire_init=repertoire_init,
    )


def main() -> None:
    batch, genes, keys = 256, 20, jax.random.split(jax.random.key(0), 3)
    centroids = compute_euclidean_centroids((100, 100), minval=0, maxval=1)
    emitters = {
        "Mixing": None,
        "CMA-ME": ArgmaxEmitter(CMAImprovementEmitter(batch, genes, centroids, sigma_g=0.5)),
        "OMG-MEGA": ArgmaxEmitter(OMGMEGAEmitter(batch, 0.01, 2, centroids)),
    }
    for name, emitter in emitters.items():
        search = toy_search(ArgmaxRepertoire.init, batch, emitter=emitter)
        genotypes = jax.random.uniform(keys[0], (batch, genes))
        repertoire, state, _ = jax.jit(search.init)(genotypes, centroids, keys[1])
        _, metrics = lax.scan(search.scan_update, (repertoire, state, keys[2]), length=200)
        print(f"{name}, after 200 steps: coverage {metrics['coverage'][-1]:.1%} of the cells")


if __name__ == "__main__":
    main()

"""A faster QDax repertoire, which keeps one whole individual per cell whatever the ties and NaNs.

Copy this file, and pass `repertoire_init=ArgmaxRepertoire.init` to `MAPElites`, as `main` does.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from qdax.core.containers.mapelites_repertoire import (
    MapElitesRepertoire,
    compute_euclidean_centroids,
)
from qdax.core.emitters.mutation_operators import isoline_variation
from qdax.core.emitters.standard_emitters import MixingEmitter
from qdax.core.map_elites import MAPElites

import jax_segops

# Distances are computed in chunks of this many, so that a chunk stays in the cache.
DISTANCES_AT_ONCE = 1 << 19
# Above this length, XLA vectorises a plain sum along the descriptor well enough.
MAX_SHORT_DESCRIPTOR = 64


def nearest_centroids(descriptors: Array, centroids: Array) -> Array:
    """Each descriptor's cell. One with a NaN or an infinity gets `len(centroids)`, out of range.

    Segment functions and scatters drop that index.
    """
    columns, one_segment = centroids.T, jnp.array([0, len(centroids)])

    def nearest(descriptor: Array) -> Array:
        # XLA vectorises a sum of whole arrays, but not one along a short last axis.
        distances = (
            sum((x - column) ** 2 for x, column in zip(descriptor, columns, strict=True))
            if len(descriptor) <= MAX_SHORT_DESCRIPTOR
            else ((descriptor - centroids) ** 2).sum(1)
        )
        return jax_segops.segment_argmin(distances, offsets=one_segment)[0]

    cells = lax.map(nearest, descriptors, batch_size=max(DISTANCES_AT_ONCE // len(centroids), 1))
    return jnp.where(jnp.isfinite(descriptors).all(1), cells, len(centroids))


class ArgmaxRepertoire(MapElitesRepertoire):  # type: ignore[misc]
    def select(self, key: Array, num_samples: int, selector: Any = None) -> Any:
        if selector is not None:
            return super().select(key, num_samples, selector)
        is_occupied = self.fitnesses[:, 0] > -jnp.inf
        cells, count = jax_segops.flatnonzero(is_occupied, size=len(is_occupied), return_count=True)
        parents = cells[jax.random.randint(key, (num_samples,), 0, count)]
        return jax.tree.map(lambda field: field[parents], self)

    def add(
        self,
        batch_of_genotypes: Any,
        batch_of_descriptors: Array,
        batch_of_fitnesses: Array,
        batch_of_extra_scores: Any = None,
    ) -> Any:
        fitnesses = batch_of_fitnesses.reshape(-1)
        cells = nearest_centroids(batch_of_descriptors, self.centroids)
        improves = fitnesses > self.fitnesses[cells, 0]  # False for a NaN.
        wins = jax_segops.segment_rank(fitnesses, cells, len(self.centroids), where=improves) == 0
        targets = jnp.where(wins, cells, len(self.centroids))
        candidates = {
            "genotypes": batch_of_genotypes,
            "descriptors": batch_of_descriptors,
            "fitnesses": fitnesses[:, None],
            "extra_scores": self.filter_extra_scores(batch_of_extra_scores or {}),
        }
        elites = {name: getattr(self, name) for name in candidates}
        return self.replace(
            **jax.tree.map(
                lambda old, new: old.at[targets].set(new, mode="drop"), elites, candidates
            )
        )


def toy_search(repertoire_init: Callable[..., Any], batch_size: int, dimensions: int = 2) -> Any:
    """Looks for genotypes near 0 in the unit cube, with their first genes as the descriptor."""
    vary = functools.partial(isoline_variation, iso_sigma=0.05, line_sigma=0.1, minval=0, maxval=1)
    return MAPElites(
        scoring_function=lambda x, _: (-(x**2).mean(1), x[:, :dimensions], {}),
        emitter=MixingEmitter(None, vary, variation_percentage=1, batch_size=batch_size),
        metrics_function=lambda repertoire: {"coverage": (repertoire.fitnesses > -jnp.inf).mean()},
        repertoire_init=repertoire_init,
    )


def main() -> None:
    search = toy_search(ArgmaxRepertoire.init, batch_size=256)
    centroids = compute_euclidean_centroids((100, 100), minval=0, maxval=1)
    keys = jax.random.split(jax.random.key(0), 3)
    repertoire, state, _ = search.init(jax.random.uniform(keys[0], (256, 20)), centroids, keys[1])
    _, metrics = lax.scan(search.scan_update, (repertoire, state, keys[2]), length=200)
    print(f"After 200 steps: coverage {metrics['coverage'][-1]:.1%} of {len(centroids):,} cells")


if __name__ == "__main__":
    main()

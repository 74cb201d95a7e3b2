"""A QDax repertoire that keeps one whole individual per cell, whatever the ties and NaNs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from qdax.core.containers.mapelites_repertoire import MapElitesRepertoire, get_cells_indices

import jax_segops


class ArgmaxRepertoire(MapElitesRepertoire):  # type: ignore[misc]
    def add(
        self,
        batch_of_genotypes: Any,
        batch_of_descriptors: Array,
        batch_of_fitnesses: Array,
        batch_of_extra_scores: Any = None,
    ) -> Any:
        fitnesses = batch_of_fitnesses.reshape(-1)
        cells = get_cells_indices(batch_of_descriptors, self.centroids)
        best = jax_segops.segment_argmax(fitnesses, cells, len(self.centroids), skip_nan=True)

        # Only a cell's winner is written, and only if it beats the elite there.
        wins = (best[cells] == jnp.arange(len(cells))) & (fitnesses > self.fitnesses[cells, 0])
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

"""A faster MAP-Elites repertoire for QDax, and a wrapper that lets its emitters share the gain."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._extremum.api import segment_argmin
from jax_segops._nonzero.api import flatnonzero
from jax_segops._order.api import segment_rank

try:
    from qdax.core.containers.mapelites_repertoire import MapElitesRepertoire
    from qdax.core.emitters.cma_emitter import CMAEmitter
    from qdax.core.emitters.cma_mega_emitter import CMAMEGAEmitter
    from qdax.core.emitters.emitter import Emitter
    from qdax.core.emitters.omg_mega_emitter import OMGMEGAEmitter
except ImportError as error:
    raise ImportError(
        "jax_segops.qdax needs QDax 0.5 or later. Install it with pip install 'jax-segops[qdax]'."
    ) from error

__all__ = ["ArgmaxEmitter", "ArgmaxRepertoire", "nearest_centroids"]

# Distances are computed in chunks of this many, so that a chunk stays in the cache.
_DISTANCES_AT_ONCE = 1 << 19
# Above this length, XLA vectorises a plain sum along the descriptor well enough.
_MAX_SHORT_DESCRIPTOR = 64


def nearest_centroids(descriptors: ArrayLike, centroids: ArrayLike) -> Array:
    """Finds each descriptor's cell, as QDax's `get_cells_indices` does.

    Args:
        descriptors: An array of shape `[batch, dimensions]`.
        centroids: An array of shape `[cells, dimensions]`, with at least one cell.

    Returns:
        The index of each descriptor's nearest centroid, and the first of a tie. A descriptor with a
        NaN or an infinity gets `len(centroids)`, which segment functions and scatters drop.
    """
    descriptors, centroids = jnp.asarray(descriptors), jnp.asarray(centroids)
    if centroids.ndim != 2 or centroids.size == 0:
        raise ValueError(
            f"centroids must have a shape [cells, dimensions] that is not empty, got "
            f"{centroids.shape}."
        )
    if descriptors.shape[1:] != centroids.shape[1:]:
        raise ValueError(
            f"descriptors must have shape [batch, {centroids.shape[1]}] to match the centroids, "
            f"got {descriptors.shape}."
        )
    columns, one_segment = centroids.T, jnp.array([0, len(centroids)])

    def nearest(descriptor: Array) -> Array:
        # XLA vectorises a sum of whole arrays, but not one along a short last axis.
        distances = (
            sum((x - column) ** 2 for x, column in zip(descriptor, columns, strict=True))
            if len(descriptor) <= _MAX_SHORT_DESCRIPTOR
            else ((descriptor - centroids) ** 2).sum(1)
        )
        return segment_argmin(distances, offsets=one_segment)[0]

    cells = lax.map(nearest, descriptors, batch_size=max(_DISTANCES_AT_ONCE // len(centroids), 1))
    return jnp.where(jnp.isfinite(descriptors).all(1), cells, len(centroids))


class ArgmaxRepertoire(MapElitesRepertoire):  # type: ignore[misc]
    """A faster `MapElitesRepertoire`, which keeps one whole individual per cell despite ties.

    It leaves out a candidate whose fitness is NaN, or whose descriptor is not finite. Pass
    `repertoire_init=ArgmaxRepertoire.init` to `MAPElites`.
    """

    def select(self, key: Array, num_samples: int, selector: Any = None) -> Any:
        if selector is not None:
            return super().select(key, num_samples, selector)
        is_occupied = self.fitnesses[:, 0] > -jnp.inf
        cells, count = flatnonzero(is_occupied, size=len(is_occupied), return_count=True)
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
        wins = segment_rank(fitnesses, cells, len(self.centroids), where=improves) == 0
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


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class _WithFewerCentroids:
    """Acts as `repertoire` in all but its centroids."""

    repertoire: Any
    centroids: Array

    def __getattr__(self, name: str) -> Any:
        return getattr(self.repertoire, name)


class ArgmaxEmitter(Emitter):  # type: ignore[misc]
    """Wraps a CMA-ME, CMA-MEGA or OMG-MEGA emitter, so that it finds cells as quickly as we do.

    These emitters call QDax's own search for cells, whatever the repertoire is. OMG-MEGA also keeps
    its gradients in a repertoire of its own, which must choose the same candidates as the main one.

    Args:
        emitter: A `CMAEmitter`, such as `CMAImprovementEmitter`, a `CMAMEGAEmitter` or an
            `OMGMEGAEmitter`. In a `CMAPoolEmitter` or a `MultiEmitter`, wrap the inner emitters.
    """

    def __init__(self, emitter: Any) -> None:
        if not isinstance(emitter, CMAEmitter | CMAMEGAEmitter | OMGMEGAEmitter):
            raise TypeError(
                "emitter must be a CMAEmitter, CMAMEGAEmitter or OMGMEGAEmitter, got "
                f"{type(emitter).__name__}. If it holds such emitters, wrap those. Otherwise, use "
                "it as it is."
            )
        self._emitter = emitter

    @property
    def batch_size(self) -> int:
        return int(self._emitter.batch_size)

    def emit(self, repertoire: Any, emitter_state: Any, key: Array) -> Any:
        return self._emitter.emit(repertoire, emitter_state, key)

    def init(
        self,
        key: Array,
        repertoire: Any,
        genotypes: Any,
        fitnesses: Array,
        descriptors: Array,
        extra_scores: Any,
    ) -> Any:
        state = self._emitter.init(key, repertoire, genotypes, fitnesses, descriptors, extra_scores)
        if not isinstance(self._emitter, OMGMEGAEmitter):
            return state
        centroids = state.gradients_repertoire.centroids
        gradients = ArgmaxRepertoire.init(
            extra_scores["gradients"], fitnesses, descriptors, centroids
        )
        return state.replace(gradients_repertoire=gradients)

    def state_update(
        self,
        emitter_state: Any,
        repertoire: Any,
        genotypes: Any,
        fitnesses: Array,
        descriptors: Array,
        extra_scores: Any = None,
    ) -> Any:
        if not isinstance(self._emitter, OMGMEGAEmitter):
            # A CMA emitter searches the centroids only to look up the previous fitness in each
            # candidate's cell. So it needs to see only the cells that this batch falls into. It
            # replaces the previous fitnesses with those of the whole repertoire before it returns.
            cells = nearest_centroids(descriptors, repertoire.centroids)
            # QDax puts a descriptor that is not finite into cell 0, and gives a tie to the lower
            # cell. Sorting the cells makes its search among them give the same answers.
            cells = jnp.sort(jnp.where(cells < len(repertoire.centroids), cells, 0))
            repertoire = _WithFewerCentroids(repertoire, repertoire.centroids[cells])
            previous = emitter_state.previous_fitnesses[cells]
            emitter_state = emitter_state.replace(previous_fitnesses=previous)
        return self._emitter.state_update(
            emitter_state, repertoire, genotypes, fitnesses, descriptors, extra_scores
        )

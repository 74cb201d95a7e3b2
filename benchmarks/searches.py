"""Whole quality-diversity jobs, as the examples do them, and the other ways to do them."""

import dataclasses
import functools
from typing import Any, ClassVar, Literal
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.contest import Compiled, Contest, Peer
from benchmarks.nonzeros import nonzero_by_words


def winners_by_scatters(elites: Array, fitnesses: Array, cells: Array) -> tuple[Array, Array]:
    """Returns the new fitnesses, and each candidate's cell, which is out of range for losers."""
    best = elites.at[cells].max(fitnesses)
    is_best = (fitnesses > elites[cells]) & (fitnesses == best[cells])
    rows = jnp.arange(len(cells))
    first = jnp.full(len(elites), len(cells)).at[cells].min(jnp.where(is_best, rows, len(cells)))
    return best, jnp.where(first[cells] == rows, cells, len(elites))


def nearest_in_plain_jax(descriptors: Array, centroids: Array, how: str) -> Array:
    columns = centroids.T

    def nearest(descriptor: Array) -> Array:
        squares = jnp.asarray(sum((x - c) ** 2 for x, c in zip(descriptor, columns, strict=True)))
        if how == "two minima":
            return jnp.where(squares == squares.min(), jnp.arange(len(squares)), len(squares)).min()
        return jnp.argmin(squares)

    at_once = 32 if how == "argmin in chunks" else len(descriptors)
    cells: Array = lax.map(nearest, descriptors, batch_size=at_once)
    return cells


@dataclasses.dataclass(frozen=True)
class QdaxSteps:
    """`MAPElites.scan_update`: select, vary, score and add."""

    needs: ClassVar[str] = "qdax"
    cells: int
    batch: int
    emitter: Literal["mixing", "CMA-ME", "OMG-MEGA"] = "mixing"
    dimensions: int = 2
    genes: int = 100
    steps: int = 20
    dtype: str = "float32"

    def sizes(self) -> str:
        return f"{self.steps} × {self.batch:,} candidates, {self.cells:,} cells"

    def contest(self, rng: np.random.Generator) -> Contest:
        from qdax.core.containers.mapelites_repertoire import MapElitesRepertoire
        from qdax.core.emitters.cma_improvement_emitter import CMAImprovementEmitter
        from qdax.core.emitters.omg_mega_emitter import OMGMEGAEmitter

        from examples import qdax_repertoire as example
        from jax_segops import qdax

        centroids = jnp.asarray(rng.random((self.cells, self.dimensions), np.float32))
        genotypes = jnp.asarray(rng.random((self.batch, self.genes), np.float32))
        emitter = {
            "mixing": None,
            "CMA-ME": CMAImprovementEmitter(self.batch, self.genes, centroids, sigma_g=0.5),
            "OMG-MEGA": OMGMEGAEmitter(self.batch, 0.01, self.dimensions, centroids),
        }[self.emitter]

        def compiled(repertoire_class: Any, nearest: Any = None) -> Compiled:
            """Unless `nearest` is None, the emitter is wrapped, and finds its cells with that."""
            wrapped = emitter and nearest and qdax.ArgmaxEmitter(emitter)
            search = example.toy_search(
                repertoire_class.init, self.batch, self.dimensions, wrapped or emitter
            )
            parts = mock.patch.multiple(
                qdax, ArgmaxRepertoire=repertoire_class, nearest_centroids=nearest
            )
            start = jax.jit(parts(search.init))(genotypes, centroids, jax.random.key(0))[:2]

            def steps(start: Any, key: Array) -> Any:
                end: Any = lax.scan(search.scan_update, (*start, key), length=self.steps)[0][0]
                return jnp.maximum(end.fitnesses, -9), end.genotypes

            return Compiled(parts(steps), start, jax.random.key(1))

        def same_coverage(theirs: Any, ours: Any) -> bool:
            """Compares only the coverage, since QDax draws different parents from the same key."""
            return bool(np.isclose(np.mean(theirs[0] > -9), np.mean(ours[0] > -9), rtol=0.1))

        return Contest(
            compiled(qdax.ArgmaxRepertoire, qdax.nearest_centroids),
            None,
            {
                how: compiled(
                    _plain_repertoire(how), functools.partial(nearest_in_plain_jax, how=how)
                )
                for how in ("argmin", "argmin in chunks", "two minima")
            },
            {"QDax": Peer(compiled(MapElitesRepertoire), same_coverage)},
            tolerance=1e-5,
        )


def _plain_repertoire(how: str) -> Any:
    """`ArgmaxRepertoire` without this package, and without handling NaN."""
    from qdax.core.containers.mapelites_repertoire import MapElitesRepertoire

    class PlainRepertoire(MapElitesRepertoire):  # type: ignore[misc]
        def select(self, key: Array, num_samples: int, selector: Any = None) -> Any:
            is_occupied = self.fitnesses[:, 0] > -jnp.inf
            (cells,) = nonzero_by_words(is_occupied, len(is_occupied))
            parents = cells[jax.random.randint(key, (num_samples,), 0, is_occupied.sum())]
            return jax.tree.map(lambda field: field[parents], self)

        def add(self, genotypes: Array, descriptors: Array, fitnesses: Array, _: Any) -> Any:
            cells = nearest_in_plain_jax(descriptors, self.centroids, how)
            best, targets = winners_by_scatters(self.fitnesses[:, 0], fitnesses, cells)
            return self.replace(
                genotypes=self.genotypes.at[targets].set(genotypes, mode="drop"),
                descriptors=self.descriptors.at[targets].set(descriptors, mode="drop"),
                fitnesses=best[:, None],
            )

    return PlainRepertoire

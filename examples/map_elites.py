"""MAP-Elites on the planar arm: the smoothest pose that reaches each cell of a grid."""

import argparse
import math
import time
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from matplotlib.figure import Figure

import jax_segops

JOINTS, GRID, BATCH = 12, 64, 512
CELLS = GRID**2


class Archive(NamedTuple):
    genotypes: Array
    fitnesses: Array  # -inf in an empty cell.


def evaluate(genotypes: Array, grid: int = GRID) -> tuple[Array, Array]:
    """Each arm's fitness, from 0 to 1, and the cell that its tip lies in."""
    angles = jnp.cumsum(2 * jnp.pi * (genotypes - 0.5), 1)
    tips = jnp.stack([jnp.sin(angles).mean(1), jnp.cos(angles).mean(1)])
    row, column = jnp.clip(((tips + 1) / 2 * grid).astype(int), 0, grid - 1)
    return 1 - 2 * genotypes.std(1), row * grid + column


def add(archive: Archive, genotypes: Array, key: Array, failure_rate: float) -> Archive:
    """Adds a batch to the archive, in a time that depends on the batch and not the archive."""
    size = len(archive.fitnesses)
    fitnesses, cells = evaluate(genotypes, math.isqrt(size))
    # Simulators fail now and then. A NaN must not keep a cell's other candidates out.
    fitnesses = jnp.where(jax.random.bernoulli(key, failure_rate, cells.shape), jnp.nan, fitnesses)

    improves = fitnesses > archive.fitnesses[cells]  # False for a NaN.
    wins = jax_segops.segment_rank(fitnesses, cells, size, where=improves) == 0
    targets = jnp.where(wins, cells, size)  # The others go out of range, and are dropped.
    return Archive(
        archive.genotypes.at[targets].set(genotypes, mode="drop"),
        archive.fitnesses.at[targets].set(fitnesses, mode="drop"),
    )


def offspring(archive: Archive, key: Array) -> Array:
    """Iso-line variation of pairs of elites, drawn evenly from the occupied cells."""
    is_occupied = archive.fitnesses > -jnp.inf
    # With a smaller size, the last occupied cells could never be drawn.
    occupied, count = jax_segops.flatnonzero(is_occupied, size=len(is_occupied), return_count=True)
    choice_key, iso_key, line_key = jax.random.split(key, 3)
    first, second = archive.genotypes[
        occupied[jax.random.randint(choice_key, (2, BATCH), 0, count)]
    ]
    iso = 0.01 * jax.random.normal(iso_key, first.shape)
    line = 0.2 * jax.random.normal(line_key, (BATCH, 1))
    return jnp.clip(first + iso + line * (second - first), 0, 1)


def search(key: Array, generations: int, failure_rate: float) -> Archive:
    def generation(archive: Archive, keys: Array) -> tuple[Archive, None]:
        return add(archive, offspring(archive, keys[0]), keys[1], failure_rate), None

    keys = jax.random.split(key, (generations + 1, 2))
    empty = Archive(jnp.zeros((CELLS, JOINTS)), jnp.full(CELLS, -jnp.inf))
    archive = add(empty, jax.random.uniform(keys[0, 0], (BATCH, JOINTS)), keys[0, 1], failure_rate)
    return lax.scan(generation, archive, keys[1:])[0]


def save_heat_map(fitnesses: Array, path: Path) -> None:
    figure = Figure(figsize=(5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    grid = np.ma.masked_invalid(fitnesses).reshape(GRID, GRID)
    figure.colorbar(axes.imshow(grid, origin="lower", extent=(-1, 1, -1, 1)), label="fitness")
    axes.set(title="The best arm found for each tip position", xlabel="x", ylabel="y")
    axes.locator_params(nbins=4)
    figure.savefig(path, dpi=90)
    print(f"Saved {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--failure-rate", type=float, default=0.01, help="share of NaN fitnesses")
    parser.add_argument("--picture", type=Path, default=Path("map_elites.png"))
    args = parser.parse_args()

    print(f"Running {args.seeds} searches of {args.generations} generations...", flush=True)
    start = time.perf_counter()
    run = jax.jit(jax.vmap(lambda key: search(key, args.generations, args.failure_rate)))
    archives = jax.block_until_ready(run(jax.random.split(jax.random.key(0), args.seeds)))
    print(f"Done in {time.perf_counter() - start:.1f} s, with compilation")
    for seed, fitnesses in enumerate(archives.fitnesses):
        elites = fitnesses[fitnesses > -jnp.inf]
        print(f"seed {seed}: coverage {len(elites) / CELLS:.1%}, QD score {elites.sum():.0f}")
    save_heat_map(archives.fitnesses[0], args.picture)


if __name__ == "__main__":
    main()

"""The recipes of docs/recipes.md, as they stand there, and the same jobs in plain JAX."""

import contextlib
import doctest
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.contest import Ways, versions_of
from benchmarks.nonzeros import nonzero_by_words
from benchmarks.orders import Order
from benchmarks.segments import packed_argmax
from benchmarks.sorts import packed_argsort

MAPS: dict[str, Callable[..., Array]] = {"vmap": lambda f, x: jax.vmap(f)(x), "lax.map": lax.map}


@functools.cache
def page() -> dict[str, Any]:
    """Runs the page's examples, and returns the names that they define."""
    text = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text("utf-8")
    names: dict[str, Any] = {}
    with contextlib.redirect_stdout(None):
        for block in re.findall(r"```pycon\n(.*?)```", text, re.S):
            for example in doctest.DocTestParser().get_examples(block):
                exec(example.source, names)
    return names


def rows_at(x: Array, rows: Array) -> Array:
    return x.at[rows].get(mode="fill", fill_value=0)


def id_and_value(ids: Array, x: Array) -> Array:
    """A sort key, which needs x64. The bits of positive floats have the same order as they do."""
    return ids.astype(np.uint64) << 32 | x.view(np.uint32).astype(np.uint64)


def payload(rng: np.random.Generator, rows: int, segments: int) -> Ways:
    def plain(x: Array, scores: Array, ids: Array) -> Array:
        return rows_at(x, packed_argmax(scores, ids, segments))

    ours = functools.partial(page()["best_of_each"], num_segments=segments)
    scores, x = rng.random(rows, np.float32), rng.random((rows, 16), np.float32)
    return ours, {"packed keys": plain}, (x, scores, rng.integers(0, segments, rows, np.int32))


def top_k_pooling(rng: np.random.Generator, rows: int, segments: int, k: int = 30) -> Ways:
    ids, order = np.sort(rng.integers(0, segments, rows, np.int32)), Order(rows, segments, k)

    def plain(h: Array, scores: Array, graphs: Array) -> Array:
        nodes = order.by_padding(np.bincount(ids).max(), scores, graphs)
        return rows_at(scores, nodes)[..., None] * rows_at(h, nodes)

    ours = functools.partial(page()["top_k_pool"], num_graphs=segments, k=k)
    return (
        ours,
        {"padded": plain},
        (rng.random((rows, 64), np.float32), rng.random(rows, np.float32), ids),
    )


def ratio_pooling(rng: np.random.Generator, rows: int, segments: int) -> Ways:
    def plain(scores: Array, graphs: Array) -> Array:
        limits = (jnp.bincount(graphs, length=segments) + 1) // 2
        return Order(rows, segments).by_sorting(scores, graphs) < limits[graphs]

    ours = functools.partial(page()["better_half"], num_graphs=segments)
    ids = np.sort(rng.integers(0, segments, rows, np.int32))
    return ours, {"sort": plain}, (rng.random(rows, np.float32), ids)


def medians(rng: np.random.Generator, rows: int, segments: int) -> Ways:
    def plain(sort: Callable[[Array, Array], Array], x: Array, ids: Array) -> Array:
        ordered, counts = sort(x, ids), jnp.bincount(ids, length=segments)
        starts = counts.cumsum() - counts
        return (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2

    def by_two_keys(x: Array, ids: Array) -> Array:
        return lax.sort((ids, x), num_keys=2, is_stable=False)[1]

    def by_packed_keys(x: Array, ids: Array) -> Array:
        with jax.enable_x64(True):
            return (
                lax.sort(id_and_value(ids, x), is_stable=False).astype(np.uint32).view(np.float32)
            )

    sorts = {"lax.sort": by_two_keys, "packed keys": by_packed_keys}
    return (
        functools.partial(page()["medians"], num_segments=segments),
        versions_of(plain, sorts),
        (rng.random(rows, np.float32), rng.integers(0, segments, rows, np.int32)),
    )


def lexsort(rng: np.random.Generator, rows: int, segments: int) -> Ways:
    def by_packed_keys(keys: list[Array]) -> Array:
        order = packed_argsort(keys[0])
        return order[packed_argsort(keys[1][order])]

    def in_one_sort(keys: list[Array]) -> Array:
        """This needs positive floats, and ids so small that a row's number fits beside them."""
        row_bits = rows.bit_length()
        with jax.enable_x64(True):
            packed = id_and_value(keys[1], keys[0]) << row_bits | jnp.arange(rows, dtype=np.uint64)
            return (lax.sort(packed, is_stable=False) % (1 << row_bits)).astype(np.int32)

    rivals: dict[str, Any] = {
        "jnp.lexsort": jnp.lexsort,
        "two sorts": by_packed_keys,
        "one sort": in_one_sort,
    }
    keys = [rng.random(rows, np.float32), rng.integers(0, segments, rows, np.int32)]
    return page()["lexsort"], rivals, (keys,)


def positions(rng: np.random.Generator, rows: int, segments: int) -> Ways:
    places = jnp.arange(rows, dtype=np.int32)

    def by_starts(ids: Array) -> Array:
        return places - jnp.searchsorted(ids, jnp.arange(segments))[ids]

    def by_cummax(ids: Array) -> Array:
        return places - lax.cummax(jnp.where(ids != jnp.roll(ids, 1), places, 0))

    ours = functools.partial(page()["positions"], num_segments=segments)
    ids = np.sort(rng.integers(0, segments, rows, np.int32))
    return ours, {"starts": by_starts, "cummax": by_cummax}, (ids,)


def histograms(rng: np.random.Generator, rows: int, segments: int, features: int = 32) -> Ways:
    def plain(mapped: Callable[..., Array], gradients: Array, bins: Array) -> Array:
        return mapped(lambda ids: jax.ops.segment_sum(gradients, ids, segments), bins)

    return (
        functools.partial(page()["histograms"], size=segments),
        versions_of(plain, MAPS),
        (rng.random(rows, np.float32), rng.integers(0, segments, (features, rows), np.int32)),
    )


def elites(rng: np.random.Generator, rows: int, segments: int, k: int = 8, steps: int = 50) -> Ways:
    def plain(
        rank: Callable[..., Array], archive: Any, new: Array, fitnesses: Array, cells: Array
    ) -> Any:
        genotypes, elites = archive
        ranks = rank(fitnesses, cells)
        negated, slots = lax.top_k(jnp.nan_to_num(-elites[cells], nan=jnp.inf), k)
        own = jnp.arange(rows), ranks
        slots = jnp.where((ranks < k) & (fitnesses > -negated[own]), slots[own], k)
        genotypes = genotypes.at[cells, slots].set(new, mode="drop")
        return genotypes, elites.at[cells, slots].set(fitnesses, mode="drop")

    def by_pairs(fitnesses: Array, cells: Array) -> Array:
        is_earlier = jnp.tri(rows, k=-1, dtype=bool)
        beats = jnp.where(
            is_earlier, fitnesses >= fitnesses[:, None], fitnesses > fitnesses[:, None]
        )
        return (beats & (cells == cells[:, None])).sum(1)

    def in_scan(add: Callable[..., Any]) -> Callable[..., Any]:
        return lambda start, batches: lax.scan(lambda a, b: (add(a, *b), None), start, batches)[0]

    ranks = {"sort": Order(rows, segments).by_sorting, "pairs": by_pairs}
    archive = np.zeros((segments, k, 100), np.float32), np.full((segments, k), np.nan, np.float32)
    batches = (
        rng.random((steps, rows, 100), np.float32),
        rng.random((steps, rows), np.float32),
        rng.integers(0, segments, (steps, rows), np.int32),
    )
    rivals = {name: in_scan(add) for name, add in versions_of(plain, ranks).items()}
    return in_scan(page()["add"]), rivals, (archive, batches)


def experts(rng: np.random.Generator, rows: int, segments: int) -> Ways:
    capacity = 2 * rows // segments

    def plain(rank: Callable[[Array], Array], tokens: Array, choices: Array) -> Any:
        places = rank(choices.T.ravel()).reshape(2, -1).T
        numbers, empty = jnp.arange(rows)[:, None], jnp.full((segments, capacity), rows)
        return rows_at(tokens, empty.at[choices, places].set(numbers, mode="drop")), places

    def by_counting(ids: Array) -> Array:
        counts = jax.nn.one_hot(ids, segments, dtype=int).cumsum(0)
        return counts[jnp.arange(len(ids)), ids] - 1

    order = Order(2 * rows, segments, values="none")
    ranks = {"one-hot": by_counting, "sort": lambda ids: order.by_sorting(ids, ids)}
    return (
        functools.partial(page()["dispatch"], experts=segments, capacity=capacity),
        versions_of(plain, ranks),
        (rng.random((rows, 128), np.float32), rng.integers(0, segments, (rows, 2), np.int32)),
    )


def compaction(rng: np.random.Generator, rows: int, _: int) -> Ways:
    def plain(particles: Any, alive: Array) -> Any:
        (found,) = nonzero_by_words(alive, rows)
        found = jnp.where(jnp.arange(rows) < alive.sum(), found, rows)
        return jax.tree.map(lambda x: rows_at(x, found), particles)

    particles = [rng.random((rows, *shape), np.float32) for shape in [(3,), (3,), ()]]
    return page()["compact"], {"words": plain}, (particles, rng.random(rows) < 0.5)

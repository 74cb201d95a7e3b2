"""The recipes of docs/recipes.md, as they stand there, and the same jobs in plain JAX."""

import contextlib
import dataclasses
import doctest
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.contest import Compiled, Contest
from benchmarks.nonzeros import nonzero_by_words
from benchmarks.orders import Order
from benchmarks.segments import packed_argmax

Name = Literal[
    "payload", "top-k pooling", "ratio pooling", "sorting", "elites", "experts", "compaction"
]
# The recipe, its rivals by name, and their arguments.
Job = tuple[Callable[..., Any], dict[str, Callable[..., Any]], tuple[Any, ...]]


@functools.cache
def _page() -> dict[str, Any]:
    """Runs the page's examples, and returns the names that they define."""
    text = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text("utf-8")
    names: dict[str, Any] = {}
    with contextlib.redirect_stdout(None):
        for block in re.findall(r"```pycon\n(.*?)```", text, re.S):
            for example in doctest.DocTestParser().get_examples(block):
                exec(example.source, names)
    return names


def _rows_at(x: Array, rows: Array) -> Array:
    return x.at[rows].get(mode="fill", fill_value=0)


def _payload(rng: np.random.Generator, rows: int, segments: int) -> Job:
    def plain(x: Array, scores: Array, ids: Array) -> Array:
        return _rows_at(x, packed_argmax(scores, ids, segments))

    ours = functools.partial(_page()["best_of_each"], num_segments=segments)
    scores, x = rng.random(rows, np.float32), rng.random((rows, 16), np.float32)
    return ours, {"packed keys": plain}, (x, scores, rng.integers(0, segments, rows, np.int32))


def _top_k_pooling(rng: np.random.Generator, rows: int, segments: int, k: int = 30) -> Job:
    ids, order = np.sort(rng.integers(0, segments, rows, np.int32)), Order(rows, segments, k)

    def plain(h: Array, scores: Array, graphs: Array) -> Array:
        nodes = order.by_padding(np.bincount(ids).max(), scores, graphs)
        return _rows_at(scores, nodes)[..., None] * _rows_at(h, nodes)

    ours = functools.partial(_page()["top_k_pool"], num_graphs=segments, k=k)
    return (
        ours,
        {"padded": plain},
        (rng.random((rows, 64), np.float32), rng.random(rows, np.float32), ids),
    )


def _ratio_pooling(rng: np.random.Generator, rows: int, segments: int) -> Job:
    def plain(scores: Array, graphs: Array) -> Array:
        limits = (jnp.bincount(graphs, length=segments) + 1) // 2
        return Order(rows, segments).by_sorting(scores, graphs) < limits[graphs]

    ours = functools.partial(_page()["better_half"], num_graphs=segments)
    ids = np.sort(rng.integers(0, segments, rows, np.int32))
    return ours, {"sort": plain}, (rng.random(rows, np.float32), ids)


def _sorting(rng: np.random.Generator, rows: int, segments: int) -> Job:
    def plain(x: Array, ids: Array) -> Any:
        counts = jnp.bincount(ids, length=segments)
        return lax.sort((ids, x), num_keys=2)[1], counts.cumsum() - counts, counts

    def packed(x: Array, ids: Array) -> Any:
        with jax.enable_x64(True):  # The bits of positive floats have the same order as they do.
            keys = jnp.sort(ids.astype(np.uint64) << 32 | x.view(np.uint32).astype(np.uint64))
            ordered = keys.astype(np.uint32).view(np.float32)
        return ordered, *plain(x, ids)[1:]

    ours = functools.partial(_page()["sort_within"], num_segments=segments)
    arguments = rng.random(rows, np.float32), rng.integers(0, segments, rows, np.int32)
    return ours, {"lax.sort": plain, "packed keys": packed}, arguments


def _elites(rng: np.random.Generator, rows: int, segments: int, k: int = 8, steps: int = 50) -> Job:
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
    rivals = {name: in_scan(functools.partial(plain, rank)) for name, rank in ranks.items()}
    return in_scan(_page()["add"]), rivals, (archive, batches)


def _experts(rng: np.random.Generator, rows: int, segments: int) -> Job:
    capacity = 2 * rows // segments

    def plain(rank: Callable[[Array], Array], tokens: Array, choices: Array) -> Any:
        places = rank(choices.T.ravel()).reshape(2, -1).T
        numbers, empty = jnp.arange(rows)[:, None], jnp.full((segments, capacity), rows)
        return _rows_at(tokens, empty.at[choices, places].set(numbers, mode="drop")), places

    def by_counting(ids: Array) -> Array:
        counts = jax.nn.one_hot(ids, segments, dtype=int).cumsum(0)
        return counts[jnp.arange(len(ids)), ids] - 1

    order = Order(2 * rows, segments, values="none")
    ranks = {"one-hot": by_counting, "sort": lambda ids: order.by_sorting(ids, ids)}
    return (
        functools.partial(_page()["dispatch"], experts=segments, capacity=capacity),
        {name: functools.partial(plain, rank) for name, rank in ranks.items()},
        (rng.random((rows, 128), np.float32), rng.integers(0, segments, (rows, 2), np.int32)),
    )


def _compaction(rng: np.random.Generator, rows: int, _: int) -> Job:
    def plain(particles: Any, alive: Array) -> Any:
        (found,) = nonzero_by_words(alive, rows)
        found = jnp.where(jnp.arange(rows) < alive.sum(), found, rows)
        return jax.tree.map(lambda x: _rows_at(x, found), particles)

    particles = [rng.random((rows, *shape), np.float32) for shape in [(3,), (3,), ()]]
    return _page()["compact"], {"words": plain}, (particles, rng.random(rows) < 0.5)


_JOBS: dict[Name, Callable[[np.random.Generator, int, int], Job]] = {
    "payload": _payload,
    "top-k pooling": _top_k_pooling,
    "ratio pooling": _ratio_pooling,
    "sorting": _sorting,
    "elites": _elites,
    "experts": _experts,
    "compaction": _compaction,
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    name: Name
    rows: int
    segments: int = 0
    dtype: str = "float32"

    def sizes(self) -> str:
        return f"{self.rows:,}" + f" in {self.segments:,}" * bool(self.segments)

    def contest(self, rng: np.random.Generator) -> Contest:
        ours, rivals, arguments = _JOBS[self.name](rng, self.rows, self.segments)
        plain = {name: Compiled(rival, *arguments) for name, rival in rivals.items()}
        return Contest(Compiled(ours, *arguments), None, plain, {})

"""Steps of models outside graphs and searches, with and without the package."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jax_segops
from benchmarks import recipes
from benchmarks.contest import Ways, with_each
from benchmarks.orders import Order


def ndcg(rng: np.random.Generator, documents: int, queries: int, k: int = 10) -> Ways:
    """The ranking metric at 10, for queries with different numbers of documents."""

    def job(best: Callable[..., Array], scores: Array, relevance: Array, ids: Array) -> Array:
        def gain(by: Array) -> Array:
            found = recipes.rows_at(relevance, best(by, ids))
            return ((2**found - 1) / jnp.log2(jnp.arange(k) + 2)).sum(1)

        return gain(scores) / gain(relevance).clip(1e-9)

    def ours(x: Array, ids: Array) -> Array:
        return jax_segops.segment_top_k(x, ids, queries, k=k)[1]

    ids, order = (
        np.sort(rng.integers(0, queries, documents, np.int32)),
        Order(documents, queries, k),
    )
    padded = functools.partial(order.by_padding, np.bincount(ids).max())
    scores, relevance = rng.random(documents, np.float32), rng.integers(0, 5, documents)
    rivals = {"sort": order.by_sorting, "padded": padded}
    return with_each(job, ours, rivals, scores, np.float32(relevance), ids)


def sampler(rng: np.random.Generator, logits: int, sequences: int, k: int = 50) -> Ways:
    """Draws the next token of each sequence from its 50 likeliest."""

    def job(top_k: Callable[..., Any], x: Array, key: Array) -> Any:
        best, tokens = top_k(x, k)
        return tokens[jnp.arange(sequences), jax.random.categorical(key, best)]

    x = rng.standard_normal((sequences, logits // sequences), np.float32)
    return with_each(job, jax_segops.top_k, {"lax.top_k": lax.top_k}, x, jax.random.PRNGKey(0))


def embedding_bags(rng: np.random.Generator, words: int, bags: int) -> Ways:
    """Adds up the words of each bag, from a table of 100,000 × 64."""
    ids = np.sort(rng.integers(0, bags, words, np.int32))
    offsets = np.searchsorted(ids, np.arange(bags + 1)).astype(np.int32)

    def ours(table: Array, take: Array, _: Array, offsets: Array) -> Array:
        return jax_segops.segment_sum(table, offsets=offsets, take=take)

    def scattered(table: Array, take: Array, ids: Array, _: Array) -> Array:
        return jax.ops.segment_sum(table[take], ids, bags, indices_are_sorted=True)

    def padded(table: Array, take: Array, _: Array, borders: Array) -> Array:
        # XLA fuses the gathers into this sum, but not into one along an axis.
        places = borders[:-1] + jnp.arange(np.diff(offsets).max())[:, None]
        terms = (jnp.where((p < borders[1:])[:, None], table[take[p]], 0) for p in places)
        return functools.reduce(jnp.add, terms)

    table, take = rng.random((100_000, 64), np.float32), rng.integers(0, 100_000, words, np.int32)
    return ours, {"scatter": scattered, "padded": padded}, (table, take, ids, offsets)


def k_means(rng: np.random.Generator, points: int, clusters: int) -> Ways:
    """One step, in 32 dimensions."""

    def job(add_up: Callable[..., Array], x: Array, centres: Array) -> Array:
        nearest = ((centres**2).sum(1) - 2 * x @ centres.T).argmin(1)
        counts = add_up(jnp.ones(points), nearest, clusters)
        return add_up(x, nearest, clusters) / counts.clip(1)[:, None]

    x, rivals = rng.random((points, 32), np.float32), {"jax.ops": jax.ops.segment_sum}
    return with_each(job, jax_segops.segment_sum, rivals, x, x[:clusters])


def boosted_tree(rng: np.random.Generator, rows: int, bins: int, depth: int = 6) -> Ways:
    """Grows one tree on 32 features, level by level, and returns each row's leaf."""

    def job(parts: tuple[Any, Any], x: Array, gradients: Array) -> Array:
        (add_up, mapped), nodes = parts, jnp.zeros(rows, np.int32)
        terms = jnp.stack([gradients, jnp.ones(rows)], 1)
        for width in 2 ** np.arange(depth):
            histogram = functools.partial(add_up, terms, num_segments=width * bins)
            left = mapped(histogram, nodes * bins + x).reshape(-1, width, bins, 2).cumsum(2)
            sides = left, left[:, :, -1:] - left
            gains = jnp.add(*(side[..., 0] ** 2 / (side[..., 1] + 1) for side in sides))
            feature, border = jnp.divmod(gains.swapaxes(0, 1).reshape(width, -1).argmax(1), bins)
            nodes = 2 * nodes + (x[feature[nodes], jnp.arange(rows)] > border[nodes])
        return nodes

    rivals = {name: (jax.ops.segment_sum, mapped) for name, mapped in recipes.MAPS.items()}
    # Sums of small integers are exact, so all contenders choose the same splits.
    x, gradients = rng.integers(0, bins, (32, rows), np.int32), rng.integers(-3, 4, rows)
    ours = jax_segops.segment_sum, recipes.MAPS["vmap"]
    return with_each(job, ours, rivals, x, np.float32(gradients))


def expert_layer(rng: np.random.Generator, tokens: int, experts: int) -> Ways:
    """The dispatch of the recipe, two dense layers in each expert, and the way back."""

    def job(
        dispatch: Callable[..., Any], x: Array, choices: Array, up: Array, down: Array
    ) -> Array:
        queues, places = dispatch(x, choices)
        results = jax.nn.relu(queues @ up) @ down
        return results.at[choices, places].get(mode="fill", fill_value=0).sum(1)

    ours, rivals, arguments = recipes.experts(rng, tokens, experts)
    up, down = (rng.random((experts, *shape), np.float32) for shape in [(128, 512), (512, 128)])
    return with_each(job, ours, rivals, *arguments, up, down)

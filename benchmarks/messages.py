"""The other steps of a graph layer, forward and backward, and the same in plain JAX."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jax_segops as so
from benchmarks.contest import Compiled, Contest
from benchmarks.graphs import graph_sizes, shuffled_edges

HEADS = 4


@dataclasses.dataclass(frozen=True)
class _Steps:
    """Each step is a pair of methods. They take floats, whose shapes `Message` lists."""

    senders: Array
    receivers: Array
    nodes: int
    way: Any = None

    def total(self, x: Array) -> Array:
        return jax.ops.segment_sum(x, self.receivers, self.nodes)

    def our(self, function: Callable[..., Array], x: Array, **options: Any) -> Array:
        return function(x, self.receivers, self.nodes, implementation=self.way, **options)

    def sum(self, x: Array) -> Array:
        return self.our(so.segment_sum, x)

    def plain_sum(self, x: Array) -> Array:
        return self.total(x)

    def softmax(self, logits: Array) -> Array:
        return self.our(so.segment_softmax, logits)

    def plain_softmax(self, logits: Array) -> Array:
        largest = jax.ops.segment_max(lax.stop_gradient(logits), self.receivers, self.nodes)
        powers = jnp.exp(logits - largest[self.receivers])
        return powers / self.total(powers)[self.receivers]

    def dot(self, queries: Array, keys: Array) -> Array:
        return so.segment_dot(
            queries, keys, self.receivers, take=self.senders, implementation=self.way
        )

    def plain_dot(self, queries: Array, keys: Array) -> Array:
        return (queries[self.receivers] * keys[self.senders]).sum(-1)

    def transformer(self, queries: Array, keys: Array, values: Array) -> Array:
        shares = self.softmax(self.dot(queries, keys))
        return self.our(so.segment_sum, values, take=self.senders, weights=shares)

    def plain_transformer(self, queries: Array, keys: Array, values: Array) -> Array:
        shares = self.plain_softmax(self.plain_dot(queries, keys))
        return self.total(shares[..., None] * values[self.senders])

    def vectors(self, vectors: Array, scales: Array, sizes: Array, directions: Array) -> Array:
        scaled = self.our(so.segment_sum, vectors, take=self.senders, weights=scales)
        return scaled + self.our(so.segment_sum, sizes, weights=directions)

    def plain_vectors(
        self, vectors: Array, scales: Array, sizes: Array, directions: Array
    ) -> Array:
        # One component at a time is faster than all three together.
        parts = (
            vectors[self.senders, i] * scales[:, 0] + sizes[:, 0] * directions[:, i]
            for i in range(3)
        )
        return jnp.stack([self.total(part) for part in parts], 1)

    def variance(self, x: Array) -> Array:
        return self.our(so.segment_var, x, take=self.senders)

    def plain_variance(self, x: Array) -> Array:
        counts = self.total(jnp.ones((len(self.senders), 1)))
        means = lax.stop_gradient(self.total(x[self.senders]) / counts)
        return self.total((x[self.senders] - means[self.receivers]) ** 2) / counts


@dataclasses.dataclass(frozen=True)
class Message:
    step: Literal["sum", "softmax", "dot", "transformer", "vectors", "variance"]
    edges: int
    nodes: int
    width: int = 64
    dtype: str = "float32"

    def sizes(self) -> str:
        return graph_sizes(self.edges, self.nodes, self.width)

    def contest(self, rng: np.random.Generator) -> Contest:
        graph = shuffled_edges(rng, self.edges, self.nodes)
        edges, nodes, width = graph.shape[1], self.nodes, self.width
        shapes: dict[str, list[tuple[int, ...]]] = {
            "sum": [(edges, width)],
            "softmax": [(edges, width)],
            "dot": [(nodes, width)] * 2,
            "transformer": [(nodes, HEADS, width // HEADS)] * 3,
            "vectors": [(nodes, 3, width), (edges, 1, width), (edges, 1, width), (edges, 3, 1)],
            "variance": [(nodes, width)],
        }
        floats = [rng.standard_normal(shape, np.float32) for shape in shapes[self.step]]

        def compiled(method: str, way: str | None = None) -> Compiled:
            def both_ways(senders: Array, receivers: Array, *floats: Array) -> Any:
                step = getattr(_Steps(senders, receivers, nodes, way), method)
                result, pull_back = jax.vjp(step, *floats)
                return result, pull_back(result)

            return Compiled(both_ways, *graph, *floats)

        plain = {"jax.ops": compiled(f"plain_{self.step}")}
        return Contest(compiled(self.step), compiled(self.step, "xla"), plain, {}, tolerance=1e-3)

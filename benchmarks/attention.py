"""A training step of graph attention, as the example does it, and the other ways to do it."""

import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from benchmarks.contest import Compiled, Contest, Peer, has_peer
from benchmarks.graphs import graph_sizes, shuffled_edges


@dataclasses.dataclass(frozen=True)
class Attention:
    """The gradients of two layers with four heads."""

    needs: ClassVar[str] = "optax"
    edges: int
    nodes: int
    width: int = 64
    dtype: str = "float32"

    def sizes(self) -> str:
        return graph_sizes(self.edges, self.nodes, self.width)

    def contest(self, rng: np.random.Generator) -> Contest:
        from examples import graph_attention as example

        edges = shuffled_edges(rng, self.edges, self.nodes)
        x = rng.standard_normal((self.nodes, self.width), np.float32)
        shape = (2, self.width, self.width + 2 * example.HEADS)
        layers = rng.standard_normal(shape, np.float32) / self.width**0.5

        def step(attention: example.Attention) -> Compiled:
            def loss(layers: Array, x: Array, edges: example.Edges) -> Array:
                for weights in layers:
                    x = example.attention_layer(weights, x, edges, attention)
                return (x**2).mean()

            return Compiled(jax.grad(loss), layers, x, example.Edges(*edges))

        peers = {"PyTorch": _in_torch(layers, x, edges, example.HEADS)} if has_peer("torch") else {}
        plain = {"jax.ops": step(example.attend_in_plain_jax)}
        return Contest(step(example.attend), None, plain, peers, tolerance=1e-2)


def _in_torch(layers: Any, features: Any, edges: Any, heads: int) -> Peer:
    """With the gathers and scatters that PyTorch Geometric uses."""
    import torch

    layers, (senders, receivers) = (
        torch.tensor(layers, requires_grad=True),
        torch.tensor(edges).long(),
    )

    def gradient() -> Any:
        x = torch.from_numpy(features)
        for weights in layers:
            h, left, right = (x @ part for part in weights.split([len(weights), heads, heads], 1))
            logits = left.index_select(0, senders) + right.index_select(0, receivers)
            logits = torch.nn.functional.leaky_relu(logits, 0.2)
            ids, zeros = receivers[:, None].expand_as(logits), torch.zeros_like(left)
            largest = zeros.scatter_reduce(0, ids, logits.detach(), "amax", include_self=False)
            powers = (logits - largest.index_select(0, receivers)).exp()
            shares = powers / zeros.index_add(0, receivers, powers).index_select(0, receivers)
            rows = shares[..., None] * h.view(len(h), heads, -1).index_select(0, senders)
            x = torch.zeros_like(h).index_add_(0, receivers, rows.flatten(1))
        return torch.autograd.grad((x**2).mean(), layers)[0]

    return Peer(gradient, lambda theirs, ours: np.allclose(theirs, ours, 0, 1e-2 * abs(ours).max()))

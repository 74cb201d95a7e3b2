"""Aggregation over a graph's edges, and the other ways to do it."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

import jax_segops
from benchmarks.contest import Compiled, Contest, Peer, has_peer

LAYERS = 3


def sage_loss(
    weights: Any, h: Any, aggregate: Callable[[Any], Any], relu: Callable[[Any], Any]
) -> Any:
    """GraphSAGE with max aggregation, for JAX or PyTorch."""
    for own, neighbours in weights:
        h = relu(h @ own + aggregate(h) @ neighbours)
    return (h**2).mean()


def random_edges(
    rng: np.random.Generator, edges: int, nodes: int, hub: bool = False
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns senders and receivers, sorted by receiver.

    Every node has an edge to itself, and only the hub's edges are repeated.
    """
    count = edges // (1 + hub) - nodes
    receivers = rng.permutation(nodes)[(rng.random(count) ** 2 * nodes).astype(int)]
    codes = np.union1d(
        receivers * nodes + rng.integers(0, nodes, count),
        np.arange(nodes) * (nodes + 1),
    )
    codes = np.pad(codes, (0, hub * edges // 2), "edge")
    return (codes % nodes).astype(np.int32), (codes // nodes).astype(np.int32)


def shuffled_edges(rng: np.random.Generator, edges: int, nodes: int) -> NDArray[Any]:
    """The senders and the receivers of `random_edges` as two rows, in random order."""
    return rng.permutation(np.stack(random_edges(rng, edges, nodes)), 1)


def graph_sizes(edges: int, nodes: int, width: int) -> str:
    return f"{edges:,} edges, {nodes:,} nodes × {width}"


@dataclasses.dataclass(frozen=True)
class Graph:
    edges: int
    nodes: int
    width: int = 64
    job: Literal["layer", "gradient", "training step"] = "layer"
    offsets: bool = False
    # Half of the edges join one node to itself, as padding does.
    hub: bool = False
    reduction: Literal["max", "sum"] = "max"
    # Each edge has a weight, which gets a gradient too.
    weighted: bool = False
    # Each node's edges are split among this many segments, as for types of edges.
    split: int = 1
    dtype: str = "float32"

    def sizes(self) -> str:
        return graph_sizes(self.edges, self.nodes, self.width)

    def contest(self, rng: np.random.Generator) -> Contest:
        senders, receivers = random_edges(rng, self.edges, self.nodes, self.hub)
        segments = self.nodes * self.split
        receivers = receivers * self.split + senders * self.split // self.nodes
        # Powers of two keep the products exact.
        scales = (2.0 ** rng.integers(0, 1 + 3 * self.weighted, len(senders))).astype(self.dtype)
        starts = receivers.searchsorted(np.arange(segments + 1)).astype(np.int32)
        peer_matrix = starts, senders, scales
        if not self.offsets:
            order = rng.permutation(len(senders))
            senders, receivers, scales = senders[order], receivers[order], scales[order]
        # The values are distinct, because jax.ops handles the gradient of a tie differently.
        # Their ratios are under two, so the products are distinct too.
        size = self.nodes * self.width
        h = (size + rng.permutation(size)).reshape(self.nodes, -1).astype(self.dtype)
        weights = rng.standard_normal((LAYERS, 2, self.width, self.width), np.float32) / 16
        if self.job == "training step":
            h = rng.standard_normal(h.shape, np.float32)

        def compiled(layer: Callable[..., Array]) -> Compiled:
            def job(weights: Array, h: Array, scales: Array, *edges: Array) -> Any:
                def aggregate(x: Array, scales: Array = scales) -> Array:
                    return layer(x, scales if self.weighted else None, *edges)

                if self.job == "training step":
                    return jax.grad(sage_loss)(weights, h, aggregate, jax.nn.relu)
                if self.job == "layer":
                    return aggregate(h)
                pooled, pull_back = jax.vjp(aggregate, h, scales)
                return pull_back(pooled) if self.weighted else pull_back(pooled)[0]

            return Compiled(job, weights, h, scales, senders, receivers, starts)

        def ours(way: Any, h: Array, scales: Any, senders: Array, ids: Array, starts: Array) -> Any:
            grouping = {"offsets": starts} if self.offsets else {"segment_ids": ids}
            return getattr(jax_segops, f"segment_{self.reduction}")(
                h,
                num_segments=segments,
                take=senders,
                weights=scales,
                implementation=way,
                **grouping,
            )

        def plain(h: Array, scales: Any, senders: Array, ids: Array, _: Array) -> Any:
            rows = h[senders] if scales is None else scales[:, None] * h[senders]
            return getattr(jax.ops, f"segment_{self.reduction}")(rows, ids, segments, self.offsets)

        has_rival = has_peer("torch") and (self.job == "layer" or not self.weighted)
        return Contest(
            compiled(functools.partial(ours, None)),
            compiled(functools.partial(ours, "xla")),
            {"jax.ops": compiled(plain)},
            self._peers(*peer_matrix, h, weights) if has_rival else {},
            tolerance=0 if (self.job, self.reduction) == ("layer", "max") else 1e-3,
        )

    def _peers(
        self, starts: Any, senders: Any, scales: Any, features: Any, weights: Any
    ) -> dict[str, Peer]:
        """PyTorch's fused kernel, with its matrix sorted beforehand."""
        import torch

        with warnings.catch_warnings(action="ignore"):
            matrix = torch.sparse_csr_tensor(
                *(torch.from_numpy(x).long() for x in (starts, senders)),
                torch.from_numpy(scales).float(),
                (len(starts) - 1, self.nodes),
            )
        aggregate = functools.partial(
            torch.sparse.mm, matrix, reduce=self.reduction.replace("max", "amax")
        )
        h = torch.tensor(features.astype(np.float32), requires_grad=self.job == "gradient")
        w = torch.tensor(weights, requires_grad=True)
        calls = {
            "layer": lambda: aggregate(h),
            "gradient": lambda: torch.autograd.grad(pooled := aggregate(h), h, pooled)[0],
            "training step": lambda: torch.autograd.grad(sage_loss(w, h, aggregate, torch.relu), w)[
                0
            ],
        }
        return {
            "PyTorch": Peer(calls[self.job], lambda t, o: np.allclose(t, o, 0, 1e-3 * abs(o).max()))
        }

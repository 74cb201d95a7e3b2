"""Max aggregation over a graph's edges, and the other ways to do it."""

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


@dataclasses.dataclass(frozen=True)
class Graph:
    edges: int
    nodes: int
    width: int = 64
    job: Literal["layer", "gradient", "training step"] = "layer"
    offsets: bool = False
    # Half of the edges join one node to itself, as padding does.
    hub: bool = False
    dtype: str = "float32"

    def sizes(self) -> str:
        return f"{self.edges:,} edges, {self.nodes:,} nodes × {self.width}"

    def contest(self, rng: np.random.Generator) -> Contest:
        senders, receivers = self._edges(rng)
        starts = receivers.searchsorted(np.arange(self.nodes + 1)).astype(np.int32)
        peer_matrix = starts, senders
        if not self.offsets:
            senders, receivers = rng.permutation(np.stack([senders, receivers]), 1)
        # The values are distinct, because jax.ops handles the gradient of a tie differently.
        h = rng.permutation(self.nodes * self.width).reshape(self.nodes, -1).astype(self.dtype)
        weights = rng.standard_normal((LAYERS, 2, self.width, self.width), np.float32) / 16
        if self.job == "training step":
            h = rng.standard_normal(h.shape, np.float32)

        def compiled(layer: Callable[..., Array]) -> Compiled:
            def job(weights: Array, h: Array, *edges: Array) -> Any:
                def aggregate(x: Array) -> Array:
                    return layer(x, *edges)

                if self.job == "training step":
                    return jax.grad(sage_loss)(weights, h, aggregate, jax.nn.relu)
                if self.job == "layer":
                    return aggregate(h)
                pooled, pull_back = jax.vjp(aggregate, h)
                return pull_back(pooled)[0]

            return Compiled(job, weights, h, senders, receivers, starts)

        def ours(implementation: Any, h: Array, senders: Array, ids: Array, starts: Array) -> Array:
            return jax_segops.segment_max(
                h,
                None if self.offsets else ids,
                self.nodes,
                offsets=starts if self.offsets else None,
                take=senders,
                implementation=implementation,
            )

        plain = compiled(lambda h, s, r, _: jax.ops.segment_max(h[s], r, self.nodes, self.offsets))
        return Contest(
            compiled(functools.partial(ours, None)),
            compiled(functools.partial(ours, "xla")),
            {"jax.ops": plain},
            self._peers(*peer_matrix, h, weights) if has_peer("torch") else {},
            tolerance=0 if self.job == "layer" else 1e-3,
        )

    def _edges(self, rng: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns senders and receivers, sorted by receiver.

        Every node has an edge to itself, and only the hub's edges are repeated.
        """
        count = self.edges // (1 + self.hub) - self.nodes
        receivers = rng.permutation(self.nodes)[(rng.random(count) ** 2 * self.nodes).astype(int)]
        codes = np.union1d(
            receivers * self.nodes + rng.integers(0, self.nodes, count),
            np.arange(self.nodes) * (self.nodes + 1),
        )
        codes = np.pad(codes, (0, self.hub * self.edges // 2), "edge")
        return (codes % self.nodes).astype(np.int32), (codes // self.nodes).astype(np.int32)

    def _peers(self, starts: Any, senders: Any, features: Any, weights: Any) -> dict[str, Peer]:
        """PyTorch's fused kernel, with its matrix sorted beforehand."""
        import torch

        with warnings.catch_warnings(action="ignore"):
            matrix = torch.sparse_csr_tensor(
                *(torch.from_numpy(x).long() for x in (starts, senders)),
                torch.ones(len(senders)),
                (self.nodes, self.nodes),
            )
        aggregate = functools.partial(torch.sparse.mm, matrix, reduce="amax")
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

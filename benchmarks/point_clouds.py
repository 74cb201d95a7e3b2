"""Whole point-cloud jobs, as the example does them, and the other ways to do them."""

import dataclasses
import inspect
import types
from collections.abc import Callable
from typing import Any, ClassVar
from unittest import mock

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.contest import Compiled, Contest, Peer, has_peer
from benchmarks.nonzeros import nonzero_by_words
from benchmarks.orders import Order


@dataclasses.dataclass(frozen=True)
class Neighbours:
    """Every pair within a radius, or with `k` each point's nearest of those."""

    needs: ClassVar[str] = "matplotlib"
    points: int
    per_point: int
    k: int | None = None
    dtype: str = "float32"

    def sizes(self) -> str:
        return f"{self.points:,} points, room for {self.per_point} pairs each"

    def contest(self, rng: np.random.Generator) -> Contest:
        from examples.point_cloud import nearest_senders, radius_graph

        # The coordinates are integers, so that rounding cannot move a pair across the radius.
        points = rng.integers(0, 1024, (self.points, 3)).astype(self.dtype)
        radius = int(1024 * (self.per_point / self.points / (4 / 3 * np.pi)) ** (1 / 3)) + 0.01
        size = self.points * self.per_point

        def ours(points: Array) -> Any:
            receivers, senders, _ = radius_graph(points, radius, size)
            if self.k is None:
                return receivers, senders
            return nearest_senders(points, receivers, senders, self.k)

        def squares_within(points: Array) -> tuple[Array, Array]:
            squares = jnp.asarray(sum((x[:, None] - x) ** 2 for x in points.T))
            return squares, (squares < radius**2) & ~jnp.eye(self.points, dtype=bool)

        def pairs(nonzero: Callable[..., Any]) -> Compiled:
            def job(points: Array) -> tuple[Array, ...]:
                receivers, senders = nonzero(squares_within(points)[1], size=size)
                return tuple(
                    jnp.where(receivers != senders, x, self.points) for x in (receivers, senders)
                )

            return Compiled(job, points)

        def dense_top_k(points: Array) -> Array:
            squares, is_edge = squares_within(points)
            best, senders = lax.top_k(jnp.where(is_edge, -squares, -jnp.inf), self.k or 0)
            return jnp.where(best > -jnp.inf, senders, self.points)

        plain = (
            {"jnp.nonzero": pairs(jnp.nonzero), "words": pairs(nonzero_by_words)}
            if self.k is None
            else {"lax.top_k": Compiled(dense_top_k, points)}
        )
        peers = {"SciPy": self.tree(points, radius)} if has_peer("scipy") else {}
        return Contest(Compiled(ours, points), None, plain, peers)

    def tree(self, points: Any, radius: float) -> Peer:
        """SciPy's k-d tree, which is built anew in each call.

        Unlike our results, it lists each pair only once, and a point is its own nearest neighbour.
        """
        from scipy.spatial import KDTree

        if (k := self.k) is None:
            return Peer(
                lambda: KDTree(points).query_pairs(radius, output_type="ndarray"),
                lambda theirs, ours: bool(2 * len(theirs) == np.sum(ours[0] < self.points)),
            )
        return Peer(
            lambda: KDTree(points).query(points, k + 1, distance_upper_bound=radius, workers=-1)[1],
            lambda theirs, ours: np.array_equal(theirs[:, 1:] < self.points, ours < self.points),
        )


@dataclasses.dataclass(frozen=True)
class CellList:
    """Each point's `k` nearest within a radius, which holds 24 others on average."""

    needs: ClassVar[str] = "matplotlib"
    points: int
    k: int = 16
    capacity: int = 24
    dtype: str = "float32"

    def sizes(self) -> str:
        return f"nearest {self.k} of {self.points:,} points"

    def contest(self, rng: np.random.Generator) -> Contest:
        from examples import point_cloud

        # These coordinates are exact, so that rounding cannot move a pair across the radius.
        points = (rng.integers(-512, 512, (self.points, 3)) / 512).astype(self.dtype)
        radius = (int(1024 * (24 / self.points / (4 / 3 * np.pi)) ** (1 / 3)) + 0.01) / 512
        sizes = int(2 / radius), self.capacity, self.k

        def rank_by_sorting(_: None, cells: Array, count: int, where: Array) -> Array:
            return Order(self.points, count, values="none").by_sorting(cells, cells)

        def count(one: int, cells: Array, length: int, where: Array) -> Array:
            return jnp.bincount(cells, length=length)

        def smallest(x: Array, k: int, largest: bool) -> tuple[Array, Array]:
            values, indices = lax.top_k(-x, k)
            return -values, indices

        def in_plain_jax(points: Array) -> Array:
            """The same function, with plain JAX in place of this package."""
            rival = types.SimpleNamespace(
                segment_rank=rank_by_sorting, segment_sum=count, top_k=smallest
            )
            with mock.patch.object(point_cloud, "jax_segops", rival):
                return inspect.unwrap(point_cloud.cell_list_neighbours)(points, radius, *sizes)[0]  # type: ignore[no-any-return]

        ours = Compiled(lambda x: point_cloud.cell_list_neighbours(x, radius, *sizes)[0], points)
        tree = Neighbours(self.points, 24, self.k).tree
        peers = {"SciPy": tree(points, radius)} if has_peer("scipy") else {}
        return Contest(ours, None, {"lax.top_k": Compiled(in_plain_jax, points)}, peers)


@dataclasses.dataclass(frozen=True)
class Pillars:
    needs: ClassVar[str] = "matplotlib"
    points: int
    side: int
    size: int = 32
    dtype: str = "float32"

    def sizes(self) -> str:
        return f"{self.points:,} points, {self.side**2:,} pillars of {self.size}"

    def contest(self, rng: np.random.Generator) -> Contest:
        from examples.point_cloud import grid_cells, pillars

        points = rng.uniform(-1, 1, (self.points, 3)).astype(self.dtype)
        ranking = Order(self.points, self.side**2 + 1, values="none")

        def by_sorting(points: Array) -> Array:
            cells = grid_cells(points[:, 0], points[:, 1], self.side)
            empty = jnp.full((self.side**2, self.size, 3), jnp.nan)
            return empty.at[cells, ranking.by_sorting(cells, cells)].set(points, mode="drop")

        ours = Compiled(lambda points: pillars(points, self.side, self.size), points)
        return Contest(ours, None, {"sort": Compiled(by_sorting, points)}, {})

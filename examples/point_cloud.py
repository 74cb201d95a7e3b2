"""Jobs on a point cloud: nearest neighbours within a radius, pillars, and a depth buffer."""

import argparse
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import jax_segops

RADIUS, NEIGHBOURS = 0.13, 6
CELLS_PER_SIDE, CELL_CAPACITY = 80, 80
PILLARS_PER_SIDE, PILLAR_SIZE = 24, 32
PIXELS_PER_SIDE = 160
# The distances of this many points stay in the cache.
POINTS_AT_ONCE = 1024


@functools.partial(jax.jit, static_argnames="max_edges")
def radius_graph(points: Array, radius: float, max_edges: int) -> tuple[Array, Array, Array]:
    """Receivers, senders, and the number of edges, which may exceed `max_edges`."""
    # Add up one coordinate at a time, because XLA does not vectorise the short sum in `((points[:,
    # None] - points) ** 2).sum(-1)`.
    squares = sum((x[:, None] - x) ** 2 for x in points.T)
    is_edge = (squares < radius**2) & ~jnp.eye(len(points), dtype=bool)
    # Padding with 0 or -1 would make edges between real points.
    (receivers, senders), count = jax_segops.nonzero(
        is_edge, size=max_edges, fill_value=len(points), return_count=True
    )
    return receivers, senders, count


@functools.partial(jax.jit, static_argnames="k")
def nearest_senders(points: Array, receivers: Array, senders: Array, k: int) -> Array:
    """Each point's `k` nearest senders, padded with `len(points)`."""
    squares = sum((x[receivers] - x[senders]) ** 2 for x in points.T)
    _, edges = jax_segops.segment_top_k(squares, receivers, len(points), k=k, largest=False)
    return jnp.append(senders, len(points))[edges]  # An empty place has the index len(senders).


@functools.partial(jax.jit, static_argnames=("side", "capacity", "k"))
def cell_list_neighbours(
    points: Array, radius: float, side: int, capacity: int, k: int
) -> tuple[Array, Array]:
    """Each point's `k` nearest within `radius`, padded with `len(points)`, in linear time.

    It cuts [-1, 1)³ into `side`³ cells, or fewer if those would be narrower than `radius`, and
    compares a point only with those in the 27 cells around it. A point outside the cube joins the
    nearest cell. One pass reads `capacity` points per cell, and fuller cells take more passes.

    It also returns the number of points in the fullest cell, as a guide to `capacity`.
    """
    if len(points) == 0:
        return jnp.zeros((0, k), int), jnp.zeros((), int)
    points = jax.lax.stop_gradient(points).astype(jnp.promote_types(points.dtype, jnp.float32))
    # The margin keeps rounding from putting two neighbours two cells apart.
    width = jnp.maximum(2 / side, jnp.abs(radius) + 2e-6)
    # A border of empty cells gives every other cell 27 neighbours.
    count, span = len(points), side + 2
    x, y, z = (1 + jnp.clip((v + 1) / width, 0, side - 1).astype(int) for v in points.T)
    cells, around = (x * span + y) * span + z, np.arange(-1, 2)
    around = ((around[:, None] * span + around) * span).ravel()

    # Sorted by cell, the points around one lie in nine runs of three cells, and stay in the cache.
    is_there = jnp.isfinite(points).all(1)
    places = jax_segops.segment_rank(None, cells, span**3, where=is_there)
    sizes = jax_segops.segment_sum(1, cells, span**3, where=is_there)
    bounds = jnp.append(0, sizes.cumsum())
    turns = jnp.where(is_there, bounds[cells] + places, count)
    order = jnp.full(count, count).at[turns].set(jnp.arange(count), mode="drop")
    window = max(3 * capacity, k)
    positions = [jnp.pad(v[order], (0, window)) for v in points.T]

    def read(values: Array, firsts: Array) -> Array:
        return jax.vmap(lambda first: jax.lax.dynamic_slice_in_dim(values, first, window))(firsts)

    def nearest(turn: Array) -> Array:
        middles = cells[order[turn]] + around
        starts, ends = bounds[middles - 1], bounds[middles + 2]

        def one_pass(number: Array | int) -> tuple[Array, Array]:
            firsts = starts + number * window
            squares = jnp.asarray(sum((v[turn] - read(v, firsts)) ** 2 for v in positions))
            others = firsts[:, None] + jnp.arange(window)
            is_near = (squares < radius**2) & (others < ends[:, None]) & (others != turn)
            squares = jnp.where(is_near, squares, jnp.inf).ravel()
            best, found = jax_segops.top_k(squares, k, largest=False)
            return best, firsts[found // window] + found % window

        def merge(number: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
            squares, others = map(jnp.append, so_far, one_pass(number))
            best, found = jax_segops.top_k(squares, k, largest=False)
            return best, others[found]

        passes = -(-(ends - starts).max() // window)
        best, others = jax.lax.fori_loop(1, passes, merge, one_pass(0))
        return jnp.where(best < jnp.inf, order[others], count)

    found = jax.lax.map(nearest, jnp.arange(count), batch_size=POINTS_AT_ONCE)
    return jnp.full((count, k), count).at[order].set(found, mode="drop"), sizes.max()


def grid_cells(x: Array, y: Array, side: int) -> Array:
    """Each point's cell in a grid over [-1, 1). A point outside it, or a NaN, gets `side**2`."""
    column, row = (jnp.floor((v + 1) / 2 * side) for v in (x, y))
    is_inside = (column >= 0) & (column < side) & (row >= 0) & (row < side)
    return jnp.where(is_inside, row.astype(int) * side + column.astype(int), side**2)


@functools.partial(jax.jit, static_argnames=("side", "size"))
def pillars(points: Array, side: int, size: int) -> Array:
    """The first `size` points above each cell of the ground, padded with NaN."""
    cells = grid_cells(points[:, 0], points[:, 1], side)
    places = jax_segops.segment_rank(None, cells, side**2)
    empty = jnp.full((side**2, size, points.shape[1]), jnp.nan)
    return empty.at[cells, places].set(points, mode="drop")


@functools.partial(jax.jit, static_argnames="side")
def depth_buffer(points: Array, side: int) -> Array:
    """The point that each pixel sees, or `len(points)`, for a camera that looks down at 30°."""
    x, y, z = points.T
    height, depth = 0.5 * y + 0.866 * z, 0.866 * y - 0.5 * z
    pixels = grid_cells(x, height, side)
    return jax_segops.segment_argmin(depth, pixels, side**2).reshape(side, side)


def scene(count: int) -> Array:
    """Points on the ground, a ball and an upright ring, in random order."""
    rng = np.random.default_rng(0)
    u, v = rng.uniform(-1, 1, (2, count))
    ground = np.stack([u, v, np.zeros(count)], 1)
    ball = rng.standard_normal((count, 3))
    ball = 0.35 * ball / np.linalg.norm(ball, axis=1, keepdims=True) + [0.35, 0.4, 0.35]
    reach = 0.35 + 0.1 * np.cos(np.pi * v)
    ring = np.stack([reach * np.cos(np.pi * u), 0.1 * np.sin(np.pi * v), reach * np.sin(np.pi * u)])
    shapes = np.stack([ground, ball, ring.T + np.array([-0.2, -0.3, 0.45])])
    return jnp.asarray(shapes[rng.choice(3, count, p=[0.6, 0.2, 0.2]), np.arange(count)], float)


def save_picture(
    cloud: Array, nodes: Array, neighbours: Array, stacks: Array, seen: Array, path: Path
) -> None:
    figure = Figure(figsize=(10.5, 3.55), layout="constrained")
    left, middle, right = figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []})
    style = {"origin": "lower", "vmin": 0, "vmax": 0.9}

    xyz = np.asarray(nodes)
    receivers, places = np.nonzero(neighbours < len(nodes))
    ends = np.stack([xyz[receivers], xyz[np.asarray(neighbours)[receivers, places]]], 1)
    ends = ends[ends[:, 0, 2].argsort()]
    lines = LineCollection(list(ends[..., :2]), array=ends[:, 0, 2], linewidths=0.7, clim=(0, 0.9))
    left.add_collection(lines)
    left.set(title=f"Edges to the {NEIGHBOURS} nearest, from above", aspect=1)
    left.set(xlim=(-1, 1), ylim=(-1, 1))

    tops = jnp.nanmax(stacks[..., 2], 1).reshape(PILLARS_PER_SIDE, -1)
    middle.imshow(tops, **style)
    middle.set_title(f"The top of each pillar of {PILLAR_SIZE} points")

    image = right.imshow(cloud[:, 2].at[seen].get(mode="fill"), **style)
    right.set_title("What a camera sees")
    figure.colorbar(image, ax=right, label="height", shrink=0.8)
    figure.savefig(path, dpi=90)
    print(f"Saved {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=300_000)
    parser.add_argument("--nodes", type=int, default=2000, help="how many of them join the graph")
    parser.add_argument("--picture", type=Path, default=Path("point_cloud.png"))
    args = parser.parse_args()
    cloud = scene(args.points)
    nodes = cloud[: args.nodes]

    receivers, senders, count = radius_graph(nodes, RADIUS, max_edges=32 * len(nodes))
    if count > len(senders):  # The last receivers have lost their edges.
        receivers, senders, count = radius_graph(nodes, RADIUS, max_edges=int(count))
    neighbours = nearest_senders(nodes, receivers, senders, NEIGHBOURS)
    kept = (neighbours < len(nodes)).sum()
    print(f"{len(nodes):,} points have {count:,} edges, and the cap keeps {kept:,}.")

    # The whole cloud is too large to compare all pairs. Its radius is smaller, as it is denser.
    side = CELLS_PER_SIDE
    found, _ = cell_list_neighbours(cloud, 2 / side, side, CELL_CAPACITY, NEIGHBOURS)
    print(f"A cell list finds {(found < len(cloud)).sum():,} neighbours of {len(cloud):,} points.")

    stacks = pillars(cloud, PILLARS_PER_SIDE, PILLAR_SIZE)
    print(f"{len(stacks)} pillars hold {jnp.isfinite(stacks[..., 0]).sum():,} points.")

    seen = depth_buffer(cloud, PIXELS_PER_SIDE)
    print(f"The camera sees {(seen < len(cloud)).sum():,} of {len(cloud):,} points.")
    save_picture(cloud, nodes, neighbours, stacks, seen, args.picture)


if __name__ == "__main__":
    main()

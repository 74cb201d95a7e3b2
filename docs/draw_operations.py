"""Draws the pictures of the README and the guide from what the functions return."""

from collections.abc import Iterable
from pathlib import Path

import jax.numpy as jnp
from jax import Array
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import jax_segops

COLOURS = ("#9ecae9", "#ffbf79", "#a8dca0", "#eeeeee")
GREY = len(COLOURS) - 1


def draw_row(
    axes: Axes, line: float, label: str, values: Array, colours: Iterable[int], meaning: str
) -> None:
    axes.text(8, line, meaning, va="center", color="dimgrey")
    axes.text(-0.8, line, label, ha="right", va="center", family="monospace")
    for place, (value, colour) in enumerate(zip(values.ravel(), colours, strict=True)):
        axes.add_patch(Rectangle((place - 0.46, line - 0.42), 0.92, 0.84, color=COLOURS[colour]))
        axes.text(place, line, value, ha="center", va="center")


def start_picture(x: Array, ids: Array, lines: float) -> tuple[Figure, Axes]:
    """A picture whose first line shows `x`, below its positions."""
    figure = Figure(figsize=(8, 0.4 * lines + 0.3), layout="constrained")
    limits = {"xlim": (-6.5, 16.5), "ylim": (lines - 0.4, -1.1)}
    axes = figure.subplots(subplot_kw={**limits, "frame_on": False, "xticks": [], "yticks": []})
    for place in range(len(x)):
        axes.text(place, -0.8, str(place), ha="center", va="center", color="grey", size=8)
    draw_row(axes, 0, "x", x, ids.tolist(), "a colour for each segment")
    return figure, axes


def draw_segments() -> Figure:
    x, ids = jnp.array([3, 9, 4, 7, 5, 2]), jnp.array([0, 0, 1, 1, 1, 2])
    figure, axes = start_picture(x, ids, 4.5)
    lengths = jnp.bincount(ids)
    offsets = jnp.cumulative_sum(lengths, include_initial=True)
    draw_row(axes, 1.5, "segment_ids", ids, ids.tolist(), "the segment of each row")
    draw_row(axes, 2.5, "offsets", offsets, [0, 1, 2, GREY], "where each starts, and the end")
    draw_row(axes, 3.5, "lengths", lengths, [0, 1, 2], "how many rows each has")
    return figure


def draw_operations() -> Figure:
    x, ids = jnp.array([3, 9, 0, 4, 7, 0, 5, 2]), jnp.array([0, 0, 1, 2, 1, 2, 0, 1])
    figure, axes = start_picture(x, ids, 6.5)
    nonzeros = jax_segops.flatnonzero(x, size=7, fill_value=len(x))
    results = [
        ("segment_max", jax_segops.segment_max(x, ids), [0, 1, 2], "each segment's best"),
        ("segment_argmax", jax_segops.segment_argmax(x, ids), [0, 1, 2], "where that is"),
        (
            "segment_top_k, k=2",
            jax_segops.segment_top_k(x, ids, k=2)[0],
            [0, 0, 1, 1, 2, 2],
            "each segment's best two",
        ),
        (
            "segment_rank",
            jax_segops.segment_rank(x, ids),
            ids.tolist(),
            "each value's place in its segment",
        ),
        ("flatnonzero, size=7", nonzeros, [GREY] * 7, "where x is not 0, padded"),
    ]
    for line, result in enumerate(results):
        draw_row(axes, 1.5 + line, *result)
    return figure


if __name__ == "__main__":
    for name, figure in {"operations": draw_operations(), "segments": draw_segments()}.items():
        figure.savefig(Path(__file__).parent / "images" / f"{name}.png", dpi=90)

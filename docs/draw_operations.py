"""Draws images/operations.png from what the functions return."""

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


def draw_row(axes: Axes, line: float, label: str, values: Array, colours: Iterable[int]) -> None:
    axes.text(-0.8, line, label, ha="right", va="center", family="monospace")
    for place, (value, colour) in enumerate(zip(values.ravel(), colours, strict=True)):
        axes.add_patch(Rectangle((place - 0.46, line - 0.42), 0.92, 0.84, color=COLOURS[colour]))
        axes.text(place, line, value, ha="center", va="center")


def main() -> None:
    x, ids = jnp.array([3, 9, 0, 4, 7, 0, 5, 2]), jnp.array([0, 0, 1, 2, 1, 2, 0, 1])
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    axes = figure.subplots(
        subplot_kw={"xlim": (-6.5, 16.5), "ylim": (6.1, -1.1), "frame_on": False}
    )
    axes.set(xticks=[], yticks=[])
    for place in range(len(x)):
        axes.text(place, -0.8, str(place), ha="center", va="center", color="grey", size=8)
    draw_row(axes, 0, "x", x, ids.tolist())
    axes.text(8, 0, "a colour for each segment", va="center", color="dimgrey")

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
    for line, (name, values, colours, meaning) in enumerate(results):
        draw_row(axes, 1.5 + line, name, values, colours)
        axes.text(8, 1.5 + line, meaning, va="center", color="dimgrey")
    figure.savefig(Path(__file__).parent / "images" / "operations.png", dpi=90)


if __name__ == "__main__":
    main()

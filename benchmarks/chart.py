"""Draws the results."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.result import Result


def save_chart(results: Sequence[Result], title: str, path: Path) -> None:
    figure = Figure(figsize=(9, 1.2 + 0.38 * len(results)), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(results))
    series = {
        "over the best plain JAX": [r.speed_up(r.plain_jax) for r in results],
        "over the fastest other library": [r.speed_up(r.peers) for r in results],
    }
    for shift, (label, speed_ups) in zip((-0.2, 0.2), series.items(), strict=True):
        if any(speed_ups):
            lengths = [(x or 1) - 1 for x in speed_ups]
            bars = axes.barh(places + shift, lengths, 0.4, left=1, label=label)
            axes.bar_label(bars, [f"{x:.1f}" if x else "" for x in speed_ups], padding=2, size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="times faster", title=title, ylim=(len(results) - 0.4, -0.6))
    low, high = axes.get_xlim()
    axes.set_xlim(low / 2, 2 * high)  # Room for the labels.
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(places, [r.name for r in results])
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=90)

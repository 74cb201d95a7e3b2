"""Draws the results."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.result import Result


def save_chart(results: Sequence[Result], title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 1.2 + 0.4 * len(results)), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(results))
    series: dict[str, list[tuple[float | None, str | None]]] = {
        "over the best plain JAX": [(r.speed_up(r.plain_jax), "") for r in results],
        "over the fastest peer": [
            (r.speed_up(r.peers) if r.peers else None, r.fastest_peer()) for r in results
        ],
    }
    for shift, (label, bars) in zip((-0.2, 0.2), series.items(), strict=True):
        if any(x for x, _ in bars):
            lengths = [(x or 1) - 1 for x, _ in bars]
            drawn = axes.barh(places + shift, lengths, 0.4, left=1, label=label)
            texts = [f"{x:.1f} {rival}" if x else "" for x, rival in bars]
            axes.bar_label(drawn, texts, padding=2, size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="times faster", title=title, ylim=(len(results) - 0.4, -0.6))
    low, high = axes.get_xlim()
    axes.set_xlim(low / 1.5, 2 * high)  # Room for the labels.
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(places, [f"{r.name}\n{r.sizes}" for r in results], size=8)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=90)

"""Draws the README's chart from the tables of docs/performance.md."""

import re
from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure

from bench.report import PAGE

PICTURE = PAGE.parent / "pictures" / "ratios.png"
WIN, LOSS, INK = "#0072b2", "#d55e00", "#222222"


def ratios_by_family() -> dict[str, list[float]]:
    sections = (text.partition("\n") for text in PAGE.read_text("utf-8").split("\n## ")[1:])
    found = {title: re.findall(r"\| \*\*([\d.]+)x\*\* \|", body) for title, _, body in sections}
    return {title: list(map(float, ratios)) for title, ratios in found.items() if ratios}


def draw() -> None:
    families = sorted(ratios_by_family().items(), key=lambda family: geometric_mean(family[1]))
    figure = Figure((8.6, 1.1 + 0.25 * len(families)), layout="constrained")
    ax = figure.subplots()
    for row, (_, ratios) in enumerate(families):
        colours = np.where(np.array(ratios) < 1, LOSS, WIN)
        ax.scatter(ratios, [row] * len(ratios), 24, colours, alpha=0.55, linewidths=0)
        ax.scatter(geometric_mean(ratios), row, 150, INK, marker="|")
    ax.axvline(1, color=INK, linewidth=0.8)
    ax.set(xscale="log", ylim=(-0.7, len(families) - 0.3))
    ax.set_xlabel("The fastest peer's time over ours: a dot for each case, a bar for their mean")
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.set_yticks(range(len(families)), [title for title, _ in families])
    means = [f"{geometric_mean(ratios):.1f}x" for _, ratios in families]
    (right := ax.secondary_yaxis("right")).set_yticks(range(len(families)), means, weight="bold")
    for axes in ax, right:
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "left", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8")
    ax.set_axisbelow(True)
    figure.savefig(PICTURE, dpi=110, metadata={"Software": None})

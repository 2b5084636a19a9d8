"""What the pictures share: axes, colours, and keeping users' labels as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from fastml._core.gate import Floats

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Without these, Matplotlib reads what lies between two dollar signs as mathematics."""
MOST_LEGEND_ENTRIES = 20


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # It chooses a backend, which a caller's own axes do not need.

    return pyplot.subplots(layout="constrained")[1]


def colours(count: int) -> Floats:
    """RGBA rows that can be told apart."""
    if count <= 10:
        return np.asarray(colormaps["tab10"](np.arange(count)))
    return np.asarray(colormaps["turbo"]((0.05 + np.arange(count) * 0.618034) % 1))


def name_axes(ax: Axes, x: object, y: object) -> None:
    ax.set_xlabel(str(x), **AS_TEXT)
    ax.set_ylabel(str(y), **AS_TEXT)


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[object]) -> None:
    if len(handles) <= MOST_LEGEND_ENTRIES:
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        for text in ax.legend(handles, map(str, labels), fontsize="small", **beside).get_texts():
            text.set(**AS_TEXT)


def fitted_attribute(model: Any, name: str, kind: str) -> Any:
    """Of the model or, for a pipeline, of its last step."""
    value = getattr(model[-1] if hasattr(model, "steps") else model, name, None)
    if value is None:
        raise ValueError(
            f"This picture needs a fitted {kind}; {type(model).__name__} has no {name}."
        )
    return value

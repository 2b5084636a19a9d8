"""The values and policy of a decision process whose states form a grid."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastml._core.gate import Data, as_matrix
from fastml._core.parameters import check_integer

from ._style import axes_or_new

LEFT_DOWN_RIGHT_UP = (0, -1), (1, 0), (0, 1), (-1, 0)
MOST_ARROWS_A_SIDE = 40


def grid_values(
    result: Any, shape: tuple[int, int], *, moves: Data = LEFT_DOWN_RIGHT_UP, ax: Axes | None = None
) -> Axes:
    """Colour each cell by its value, with an arrow for the policy and a square where episodes end.

    Parameters
    ----------
    result : Solution, or a fitted QLearning, Sarsa or TemporalDifference
        Of a finite horizon, the first step is drawn; of a stochastic policy, the mean move.
    shape : (n_rows, n_columns)
        State `row * n_columns + column` is at that cell, with row 0 at the top.
    moves : array-like of shape (n_actions, 2), default left, down, right, up
        Each action's step in rows and columns. The default is that of Gymnasium's FrozenLake.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    values, policy = (
        getattr(result, f"{name}_", getattr(result, name, None)) for name in ("values", "policy")
    )
    if not isinstance(values, np.ndarray):
        raise ValueError("grid_values needs a Solution or a fitted learner.")
    if values.ndim == 2:
        values, policy = values[0], next(iter(policy), None)  # type: ignore[arg-type]
    if len(shape) != 2:
        raise ValueError(f"shape must be (n_rows, n_columns); got {shape!r}.")
    n_rows, n_columns = (check_integer("shape", side, at_least=1) for side in shape)
    if n_rows * n_columns != len(values):
        raise ValueError(f"shape {shape} does not hold the {len(values):,} states.")
    steps = as_matrix(moves, "moves")
    if policy is not None:
        n_actions = policy.shape[1] if policy.ndim == 2 else policy.max() + 1
        if steps.shape[1] != 2 or len(steps) < n_actions:
            raise ValueError(f"moves must give two numbers for each of {n_actions} actions.")

    ax = axes_or_new(ax)
    ax.figure.colorbar(ax.imshow(values.reshape(shape), cmap="YlGnBu_r"), ax=ax, label="value")
    rows, columns = np.divmod(np.arange(len(values)), n_columns)
    stride = 1 + (max(shape) - 1) // MOST_ARROWS_A_SIDE
    ends = np.asarray(
        getattr(getattr(result, "mdp", None), "terminal", np.zeros(len(values), bool))
    )
    outlined: dict[str, Any] = {"facecolor": "white", "edgecolor": "black", "linewidth": 0.5}
    ax.scatter(columns[ends], rows[ends], s=(90 / max(shape)) ** 2, marker="s", **outlined)
    if policy is not None:
        drawn = ~ends & (rows % stride == 0) & (columns % stride == 0)
        arrows = (
            policy[drawn] @ steps[: policy.shape[1]] if policy.ndim == 2 else steps[policy[drawn]]
        )
        down, right = arrows.T * 0.6 * stride / (abs(steps).max() or 1)
        in_cells: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy"}
        ax.quiver(
            columns[drawn],
            rows[drawn],
            right,
            down,
            pivot="mid",
            width=0.07 * stride,
            **in_cells,
            **outlined,
        )
    ax.set(xlabel="column", ylabel="row")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True))
    return ax

"""Curves: of variance by component, of error by complexity, and of loss by epoch."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fastml.model_selection import Selection

from ._style import AS_TEXT, axes_or_new, fitted_attribute, name_axes

WIDE_RANGE = 50
"""Positive values that span more than this ratio go on a logarithmic axis."""


def explained_variance(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance, and the running total.

    Parameters
    ----------
    model : fitted PCA or LinearDiscriminantAnalysis
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    shares = fitted_attribute(model, "explained_variance_ratio_", "PCA")
    ax, edges = axes_or_new(ax), np.arange(len(shares) + 1) + 0.5
    ax.stairs(shares, edges, fill=True, color="C0", label="each")
    ax.plot(edges[1:] - 0.5, np.cumsum(shares), ".-", color="C1", label="running total")
    ax.set(xlabel="component", ylabel="share of the variance", ylim=(0, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="center right")
    return ax


def validation_curve(selection: Selection, *, ax: Axes | None = None) -> Axes:
    """Training and validation error from the simplest model to the most complex, with the choice.

    A band is one standard error of the mean over folds.

    Parameters
    ----------
    selection : Selection
        From `fastml.model_selection.select_model`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    fitted_attribute(selection, "validation_errors", "Selection, from select_model")
    ax, values = axes_or_new(ax), selection.param_range
    places: Any = np.arange(len(values))
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values) and (
        np.isfinite(values).all() and len(set(np.sign(np.diff(values)))) == 1
    ):
        places = np.array(values, np.float64)
        ax.set_xscale("log" if _is_wide(places) else "linear")
        ax.xaxis.set_inverted(places[0] > places[-1])
        if not (places % 1).any() and not _is_wide(places):
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        ax.set_xticks(places, map(str, values), **AS_TEXT)
    curves = {"training": selection.train_errors, "validation": selection.validation_errors}
    for name, errors in curves.items():
        mean, n_folds = errors.mean(axis=1), errors.shape[1]
        (line,) = ax.plot(places, mean, ".-", label=name)
        if n_folds > 1:
            margin = errors.std(axis=1, ddof=1) / np.sqrt(n_folds)
            ax.fill_between(places, mean - margin, mean + margin, color=line.get_color(), alpha=0.2)
    if _is_wide(np.r_[selection.train_curve, selection.validation_curve]):
        ax.set_yscale("log")
    ax.axvline(places[selection.best_index], color="0.4", linestyle="--", label="chosen")
    name_axes(ax, selection.param_name, "error")
    ax.legend()
    return ax


def training_curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """A network's loss in each epoch, with each layer's gradient norm on a second axis.

    Parameters
    ----------
    model : fitted MLPClassifier or MLPRegressor
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
        That of the losses.
    """
    norms = fitted_attribute(model, "gradient_norms_", "network of fastml's")
    network = model[-1] if hasattr(model, "steps") else model
    ax, epochs = axes_or_new(ax), np.arange(1, len(norms) + 1)
    lines = ax.plot(epochs, network.loss_curve_, color="black", label="training loss")
    if validation := network.validation_loss_curve_:
        lines += ax.plot(epochs[-len(validation) :], validation, "C3", label="validation loss")
    ax.set(xlabel="epoch", ylabel="loss")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))

    beside, n_layers = ax.twinx(), norms.shape[1]
    for layer, colour in enumerate(colormaps["viridis"](np.linspace(0.2, 0.85, n_layers))):
        drawn = beside.plot(epochs, norms[:, layer], ":", color=colour)
        drawn[0].set_label(f"gradient, layer {layer + 1}")
        lines += drawn if n_layers <= 4 or layer in (0, n_layers - 1) else []
    beside.set(ylabel="gradient norm", yscale="log" if norms.max() > 10 * norms.min() else "linear")
    beside.legend(handles=lines, fontsize="small")
    return ax


def _is_wide(values: Any) -> bool:
    return bool(values.min() > 0 and values.max() > WIDE_RANGE * values.min())

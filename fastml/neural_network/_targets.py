"""How `y` becomes the numbers that a network is trained towards."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._core.gate import (
    Array,
    Data,
    Floats,
    Indices,
    as_floats,
    check_finite,
    is_sparse,
    locate,
)
from fastml._core.labels import as_labels, as_targets, encode_labels
from fastml._core.scoring import r_squared
from fastml.kernels import mlp, primitives

# NumPy's argmax takes 40 ns a row, so for fewer rows than this ours is not worth compiling.
FEW_ROWS = 48

LOSSES = {
    "identity": primitives.losses.SQUARED,
    "exp": primitives.losses.POISSON,
    "logistic": primitives.losses.LOGISTIC,
    "softmax": primitives.losses.SOFTMAX,
}
"""By the activation of the outputs."""


class Coding(Protocol):
    @property
    def n_outputs(self) -> int: ...
    @property
    def out_activation(self) -> str: ...

    def encode(self, y: Array, dtype: np.dtype[Any]) -> Floats:
        """A matrix of targets from what `read_y` returned, which must suit this coding."""

    def weigh(self, targets: Floats) -> Floats | None:
        """The weight that each row gets from its class, if any."""

    def score(self, scores: Floats, targets: Floats, weights: Floats | None) -> float:
        """The estimator's `score`, from the network's raw scores."""


def read_y(y: Data, n_samples: int) -> Array:
    """A vector, or a matrix of at least two columns."""
    targets = as_targets(y.toarray() if is_sparse(y) else y, n_samples)
    return as_labels(targets, n_samples) if targets.shape[1:] == (1,) else targets


def _check_columns(y: Array, n_columns: int) -> None:
    if (found := y[0:1].size) != n_columns:
        raise ValueError(f"y has {found} column(s), but this network is for {n_columns}.")


class Quantities(NamedTuple):
    n_outputs: int
    out_activation: str

    def encode(self, y: Array, dtype: np.dtype[Any]) -> Floats:
        _check_columns(y, self.n_outputs)
        targets = as_floats(y, "y", dtype=dtype)
        check_finite(targets, "y")
        if self.out_activation == "exp" and targets.min() < 0:
            raise ValueError(f"y is negative {locate(targets < 0)}; the Poisson loss needs counts.")
        return targets.reshape(len(y), -1)

    def weigh(self, targets: Floats) -> None:
        return None

    def score(self, scores: Floats, targets: Floats, weights: Floats | None) -> float:
        means = mlp.to_means(LOSSES["exp"], scores) if self.out_activation == "exp" else scores
        return r_squared(targets, means, weights)


class Classes(NamedTuple):
    """One label for each sample. Up to two classes share one logistic output."""

    classes: Array
    class_weights: Floats | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    @property
    def out_activation(self) -> str:
        return "softmax" if len(self.classes) > 2 else "logistic"

    def encode(self, y: Array, dtype: np.dtype[Any]) -> Floats:
        _check_columns(y, 1)
        present, codes = encode_labels(y)
        known = {label: code for code, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in present.tolist() if label not in known]:
            raise ValueError(
                f"y has classes {unknown[:10]} that are not in classes_, {self.classes}."
            )
        positions = np.array([known[label] for label in present.tolist()], dtype)
        return as_floats(positions[codes, None], "y", dtype=dtype)

    def weigh(self, targets: Floats) -> Floats | None:
        if self.class_weights is None:
            return None
        return self.class_weights[targets[:, 0].astype(np.intp)]

    def score(self, scores: Floats, targets: Floats, weights: Floats | None) -> float:
        chosen = choose_classes(scores, len(self.classes), np.empty(len(scores), np.intp))
        return float(np.average(chosen == targets[:, 0], weights=weights))


class Indicators(NamedTuple):
    """Several labels for each sample, as columns of 0 and 1."""

    n_outputs: int
    out_activation: str = "logistic"

    def encode(self, y: Array, dtype: np.dtype[Any]) -> Floats:
        _check_columns(y, self.n_outputs)
        targets = as_floats(y, "y", dtype=dtype)
        if (bad := (targets != 0) & (targets != 1)).any():
            raise ValueError(
                f"Unknown label type: a y of several columns must hold 0 or 1, but has "
                f"{targets[bad][0]} {locate(bad)}. Multioutput classification is not supported."
            )
        return targets

    def weigh(self, targets: Floats) -> None:
        return None

    def score(self, scores: Floats, targets: Floats, weights: Floats | None) -> float:
        return float(np.average(((scores > 0) == targets).all(axis=1), weights=weights))


def choose_classes(scores: Floats, n_classes: int, out: Indices) -> Indices:
    """Fill `out` with the number of each row's likeliest class."""
    if n_classes == 2:
        np.greater(scores[:, 0], 0, out=out)
    elif len(scores) < FEW_ROWS:
        scores.argmax(axis=1, out=out)
    else:
        mlp.fill_argmax(scores, out)
    return out

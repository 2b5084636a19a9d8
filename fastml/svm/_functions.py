"""A kernel function as users name it, and its matrix on a set of points."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._core.gate import Floats, as_floats, as_matrix, is_sparse
from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_integer, check_real
from fastml.kernels import distances, primitives, runtime, svm

NAMES = ("rbf", "linear", "poly", "sigmoid", "precomputed")
# "scale" has gone wrong when the gaps between columns make the variance this many times larger.
MOSTLY_OFFSETS = 100


class Kernel(NamedTuple):
    name: str | Callable[[Any, Any], Any]
    gamma: float
    coef0: float
    degree: int

    @property
    def function(self) -> distances.Metric:
        if self.name == "rbf":
            return svm.Gaussian(self.gamma)
        if self.name == "poly":
            return svm.Polynomial(self.gamma, self.coef0, self.degree)
        if self.name == "sigmoid":
            return svm.Sigmoid(self.gamma, self.coef0)
        return distances.InnerProduct()

    def precision(self, points: Any) -> np.dtype[Any]:
        """Products cancel, so only the Gaussian can stay in float32, and only within its range."""
        is_safe = self.name == "rbf" and 1e-25 < self.gamma < 1e25 and not is_sparse(points)
        return np.dtype(points.dtype if is_safe else np.float64)

    def called(self, rows: Any, columns: Any) -> Floats:
        """The matrix that the user's function gives."""
        assert callable(self.name)
        shape = rows.shape[0], columns.shape[0]
        require_memory(8 * math.prod(shape), "The kernel matrix")
        values = self.name(rows, columns)
        values = as_matrix(values.toarray() if is_sparse(values) else values, "The kernel matrix")
        if values.shape != shape:
            raise ValueError(f"kernel must return shape {shape}; got shape {values.shape}.")
        return values

    def gram(self, points: Any) -> Any:
        if not is_sparse(points):
            if points.dtype != self.precision(points):
                points = primitives.centred(points, np.float32(0), np.float64)
            return svm.DenseGram(self.function, runtime.readonly(points))
        return svm.SparseGram(self.function, points.astype(np.float64, copy=False))

    def train(
        self,
        points: Any,
        classes: svm.Classes,
        settings: svm.Settings,
        advance: Callable[..., None],
    ) -> svm.Machines:
        if callable(self.name):
            return svm.train(svm.GivenGram(self.called(points, points)), classes, settings, advance)
        if self.name == "precomputed":
            if (points := as_floats(points, "X")).shape[0] != points.shape[1]:
                raise ValueError(f"A precomputed X must be a square matrix; got {points.shape}.")
            return svm.train(svm.GivenGram(points), classes, settings, advance)
        if self.name != "linear" or is_sparse(points):
            return svm.train(self.gram(points), classes, settings, advance)
        # Coefficients sum to zero, so a shift changes the intercepts alone, and saves the digits.
        chosen = np.bincount(classes.rows, minlength=len(points)).astype(np.float64)
        centre = primitives.measure(points, runtime.readonly(chosen)).means[0]
        centred = primitives.centred(points, centre, np.float64)
        machines = svm.train(self.gram(centred), classes, settings, advance)
        vectors, counts = primitives.take_rows(centred, classes.rows), np.diff(classes.starts)
        weights = svm.pair_weights(vectors, machines.coefficients, counts)
        return machines._replace(intercepts=machines.intercepts - weights @ centre)


def read_kernel(model: Any, points: Any, weights: Floats) -> Kernel:
    """The kernel that `model`'s parameters describe, for training on these weighted points."""
    name = model.kernel if callable(model.kernel) else check_choice("kernel", model.kernel, NAMES)
    if not isinstance(model.gamma, str):
        gamma = check_real("gamma", model.gamma, at_least=0)
    elif check_choice("gamma", model.gamma, ("scale", "auto")) == "auto":
        gamma = 1 / points.shape[1]
    else:
        gamma = (
            _scale(points, weights, name == "rbf") if name in ("rbf", "poly", "sigmoid") else 1.0
        )
    degree = check_integer("degree", model.degree, at_least=0)
    return Kernel(name, gamma, check_real("coef0", model.coef0), degree)


def _scale(points: Any, weights: Floats, ignores_shifts: bool) -> float:
    measure: Any = primitives.measure_sparse if is_sparse(points) else primitives.measure
    moments = measure(points, weights)
    with np.errstate(all="ignore"):
        within = moments.variances.mean()
        variance = within + moments.means.var()
        if ignores_shifts and variance > MOSTLY_OFFSETS * within > 0:
            variance = within
        gamma = float(1 / (points.shape[1] * variance))
    if variance == 0 and not 0 < abs(points).max() < 1e-140:
        return 1.0
    if not 1e-280 < gamma < 1e280:
        raise ValueError("X has values so large or small that their squares overflow. Rescale it.")
    return gamma

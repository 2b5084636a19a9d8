"""Class labels: whole numbers, booleans or text in, and codes from 0 for the kernels."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastml.kernels import runtime

from .gate import Array, Data, Floats, Indices, as_array, as_weights, is_missing, locate
from .progress import warn


def as_targets(y: Data, n_samples: int) -> Array:
    """`y` as a vector with an entry, or a matrix with a row, for each sample. Any dtype passes."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    targets = as_array(y, "y")
    if targets.dtype.kind in "US" and isinstance(y, list | tuple):
        # NumPy writes NaN and numbers as text when they share a list with strings.
        objects = np.array(y, dtype=object)
        if not all(isinstance(value, str | bytes) for value in objects.flat):
            targets = objects
    if targets.ndim not in (1, 2) or len(targets) != n_samples or targets.size == 0:
        raise ValueError(
            f"y must have one entry or row for each of the {n_samples} samples in X; "
            f"got shape {targets.shape}."
        )
    return targets


def as_labels(y: Data, n_samples: int) -> Array:
    """One label for each sample."""
    labels = as_targets(y, n_samples)
    if labels.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; using y.ravel()."
        warn(message, DataConversionWarning)
        return labels.ravel()
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels; got shape {labels.shape}.")
    return labels


def encode_labels(labels: Array) -> tuple[Array, Indices]:
    """The sorted classes of a vector of labels, and the read-only int32 position of each label."""
    if labels.dtype == object:
        if all(isinstance(label, str) for label in labels):
            return _encode_strings(labels)
        labels = _numbers_from_objects(labels)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: y has dtype {labels.dtype}.")
    if labels.dtype.kind == "f":
        if (bad := ~np.isfinite(labels)).any():
            raise ValueError(f"y contains NaN or infinity {locate(bad)}.")
        if (bad := labels % 1 != 0).any():
            raise ValueError(f"Unknown label type: y is continuous, with a fraction {locate(bad)}.")
    if labels.dtype.kind in "iub" and labels.min() >= 0 and labels.max() < len(labels):
        return _encode_small_integers(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, runtime.readonly(codes.astype(np.int32))


def _encode_small_integers(labels: Array) -> tuple[Array, Indices]:
    """Counting is many times faster than sorting."""
    numbers = labels.astype(np.intp, copy=False)
    is_used = np.bincount(numbers) > 0
    codes = numbers if is_used.all() else (is_used.cumsum() - 1)[numbers]
    return np.flatnonzero(is_used).astype(labels.dtype), runtime.readonly(codes.astype(np.int32))


def _encode_strings(labels: Array) -> tuple[Array, Indices]:
    """Hashing Python strings is many times faster than sorting them."""
    classes = sorted(set(labels))
    positions = {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(positions.__getitem__, labels), np.int32, len(labels))
    return np.array(classes, dtype=object), runtime.readonly(codes)


def _numbers_from_objects(labels: Array) -> Array:
    if (bad := np.array([is_missing(label) for label in labels])).any():
        raise ValueError(f"y contains NaN or a missing label {locate(bad)}.")
    is_number = np.array([isinstance(label, Real | np.bool_) for label in labels])
    if not is_number.all():
        where = locate(is_number != is_number[0]) if is_number.any() else "at row 0"
        raise ValueError(f"Unknown label type {where}: y must be all text or all whole numbers.")
    return np.array(labels.tolist())


def weigh_classes(
    class_weight: object, classes: Array, codes: Indices, sample_weight: Data = None
) -> Floats:
    """A weight for each class. "balanced" gives the classes in `codes` equal total weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, as_weights(sample_weight, len(codes)), len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.asarray(share / np.where(totals > 0, totals, share))
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    labels = classes.tolist()
    # A fold may lack a class, so a stray key is an error only when some class goes unnamed too.
    if (stray := class_weight.keys() - labels) and labels - class_weight.keys():
        raise ValueError(
            f"class_weight has keys {list(stray)} that are not among the classes {labels}."
        )
    return as_weights([class_weight.get(label, 1) for label in labels], len(labels), "class_weight")

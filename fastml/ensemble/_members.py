"""Members of any kind: handing them part of a table, and putting their answers in one form."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import has_fit_parameter

from fastml._core.gate import Array, Data, Floats, Indices, as_array, as_unchecked_matrix, is_sparse
from fastml._core.members import draw_seeds, rows_of, run_members
from fastml._core.sparse import as_dense_or_csr
from fastml.kernels import runtime
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._columns import is_frame

QUICK = 2e-3  # Seconds. Members that answer sooner would only contend for the GIL.


def is_our_tree(estimator: Any) -> bool:
    """Such members share one coded table. A subclass may have its own `fit`, so it does not."""
    return type(estimator) in (DecisionTreeClassifier, DecisionTreeRegressor)


def check_member(ensemble: Any, member: Any, name: str = "estimator") -> Any:
    kind, is_kind = (
        ("classifier", is_classifier) if is_classifier(ensemble) else ("regressor", is_regressor)
    )
    if isinstance(member, type) or not (hasattr(member, "__sklearn_tags__") and is_kind(member)):
        raise ValueError(f"{name} should be a {kind}; got {member!r}.")
    return member


def require_weights(member: Any, reason: str) -> None:
    if not has_fit_parameter(member, "sample_weight"):
        raise ValueError(f"{type(member).__name__} doesn't support sample_weight, {reason}.")


def with_member_tags(tags: Any, members: Sequence[Any]) -> Any:
    """An ensemble takes the input that all its members take."""
    inputs = [get_tags(each).input_tags for each in members if hasattr(each, "__sklearn_tags__")]
    tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
    tags.input_tags.sparse = all(each.sparse for each in inputs)
    tags.input_tags.positive_only = any(each.positive_only for each in inputs)
    return tags


def seeded_copy(estimator: Any, seed: int, **params: Any) -> Any:
    if is_our_tree(estimator):  # `clone` takes longer than a small tree does to grow.
        member = object.__new__(type(estimator))
        vars(member).update(vars(estimator), random_state=seed)
        return member.set_params(**params) if params else member
    member = clone(estimator).set_params(**clone(params, safe=False))
    return member.set_params(**draw_seeds(member, seed))


def as_table(X: Data) -> Data:
    """`X` in a form whose rows and columns can be chosen. Members check its values themselves."""
    if is_sparse(X):
        return as_dense_or_csr(X, allow_nan=True)[0]
    if is_frame(X, "pandas") or is_frame(X, "polars"):
        return X
    table = as_array(X, "X")
    if table.ndim == 2 and table.size:
        return np.array(X, dtype=object) if table.dtype.kind in "US" else table
    return as_unchecked_matrix(table)  # Which says what is wrong.


def part_of(X: Data, rows: Indices | None, features: Indices | None = None) -> Data:
    if rows is not None:
        X = rows_of(X, rows)
    if features is None or np.array_equal(features, np.arange(X.shape[1])):
        return X
    if is_frame(X, "pandas") or is_frame(X, "polars"):
        if len(np.unique(features)) == len(features):
            return _safe_indexing(X, features, axis=1)
        X = np.asarray(X)  # A frame cannot repeat a name.
    return X[:, features]


def answer(member: Any, X: Data, method: str, classes: Array | None) -> Floats:
    """A member's answer as a matrix, with a column for each output or each of `classes`.

    A predicted label becomes a vote of 1, and a class that the member never saw gets 0.
    """
    result = np.asarray(getattr(member, method)(X))
    if classes is None or method == "decision_function":
        if classes is not None and len(member.classes_) != len(classes):
            raise ValueError("A member saw only some classes, so its decisions cannot be added.")
        return result.reshape(len(result), -1).astype(np.float64, copy=False)
    if method == "predict":
        return as_votes(result, classes)
    if result.shape[1] == len(classes):
        return result
    shares = np.zeros((len(result), len(classes)))
    shares[:, codes_of(member.classes_, classes)] = result[:, : len(member.classes_)]
    return shares


def codes_of(labels: Array, classes: Array) -> Indices:
    codes = classes.searchsorted(labels)
    if np.count_nonzero(is_strange := classes.take(codes, mode="clip") != labels):
        raise ValueError(f"A member gave the label {labels[is_strange][0]!r}, which is not in y.")
    return codes


def as_votes(labels: Array, classes: Array) -> Floats:
    votes = np.zeros((len(labels), len(classes)))
    votes[np.arange(len(labels)), codes_of(labels.ravel(), classes)] = 1
    return votes


def in_turn[T, R](task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`task` of each item in order, working on a few at a time so that few answers are held."""
    started = time.perf_counter()
    result = task(items[0])
    is_quick = time.perf_counter() - started < QUICK
    yield result
    if is_quick:
        yield from map(task, items[1:])
        return
    at_once = 4 * runtime.thread_count()
    for first in range(1, len(items), at_once):
        yield from run_members(task, items[first : first + at_once])

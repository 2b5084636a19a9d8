"""A fitted machine laid out for prediction, in the way that suits its kernel and its data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastml._core.gate import Floats, Indices, as_floats, as_matrix, is_sparse
from fastml.kernels import runtime, svm

from ._functions import Kernel

type Predictor = Callable[[Any, int], tuple[Floats, bool]]
"""`predictor(queries, want)` gives the answers, and whether all are finite."""

DENSE_VALUES = 1 << 22


def predictor_for(kernel: Kernel, vectors: Any, rows: Indices, voters: svm.Voters) -> Predictor:
    if kernel.name == "precomputed":
        return partial(_from_matrix, voters, rows.astype(np.int64))
    if callable(kernel.name):
        given = partial(_from_matrix, voters, np.arange(len(rows)))
        return lambda queries, want: given(kernel.called(queries, vectors), want)
    if kernel.name == "linear":
        vectors, voters = _collapsed(vectors, voters)
    packed = kernel.gram(vectors).pack(np.arange(vectors.shape[0]))
    if is_sparse(vectors):
        return lambda queries, want: svm.decide_blocks(
            kernel.gram(queries if is_sparse(queries) else sparse.csr_array(queries)),
            queries.shape[0],
            packed,
            voters,
            want,
        )
    return partial(_from_dense, kernel.function, packed, voters)


def _collapsed(vectors: Any, voters: svm.Voters) -> tuple[Any, svm.Voters]:
    """A hyperplane is a machine with one support vector: its weights, filed in its first class."""
    counts = np.diff(voters.starts)
    if is_sparse(vectors):
        weights: Any = sparse.csr_array(svm.pair_weights(vectors, voters.coefficients, counts))
    else:  # About any point the sum is the same, and about a near one it does not cancel.
        centred = np.subtract(vectors, vectors[:1].sum(axis=0), dtype=np.float64)
        weights = svm.pair_weights(centred, voters.coefficients, counts)
    firsts, seconds = np.triu_indices(len(counts), 1)
    coefficients = np.zeros((len(counts) - 1, len(firsts)))
    coefficients[seconds - 1, np.arange(len(firsts))] = 1
    starts = np.searchsorted(firsts, np.arange(len(counts) + 1))
    return weights, svm.Voters(coefficients, voters.intercepts, starts)


def _from_matrix(voters: svm.Voters, columns: Indices, X: Any, want: int) -> tuple[Floats, bool]:
    return svm.decide_blocks(svm.GivenGram(as_floats(X, "X")), X.shape[0], columns, voters, want)


def _from_dense(
    function: Any, panels: Floats, voters: svm.Voters, queries: Any, want: int
) -> tuple[Floats, bool]:
    if is_sparse(queries):
        height = max(1, DENSE_VALUES // queries.shape[1])
        pieces = (queries[top : top + height] for top in range(0, queries.shape[0], height))
        answers, are_finite = zip(
            *(_from_dense(function, panels, voters, as_matrix(x.toarray()), want) for x in pieces),
            strict=True,
        )
        return np.concatenate(answers), all(are_finite)
    if queries.dtype != panels.dtype:
        with np.errstate(over="ignore"):
            queries = runtime.readonly(queries.astype(panels.dtype))
    return svm.decide_dense(function, panels, voters, queries, want)

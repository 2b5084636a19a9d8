"""The kernels that fit linear models, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import log_softmax

from fastml.kernels import linear, primitives
from fastml.kernels.linear.solvers import algebra, columns, row_products, sgd, sweeps
from fastml.kernels.primitives import losses
from fastml.kernels.runtime import readonly

solvers = linear.solvers
RNG = np.random.default_rng(0)
X = readonly(RNG.normal(0.3, 1, (331, 37)) * (RNG.random((331, 37)) < 0.4))
WEIGHTS, CODES = readonly(RNG.integers(3, size=331) / 2), RNG.integers(5, size=331)
SIGNS = np.sign(X[:, 0] + RNG.normal(size=331))
either_form = pytest.mark.parametrize("rows", [X, sparse.csr_array(X)], ids=["dense", "sparse"])


def design(table):
    return np.c_[X - table.centre, np.ones(len(X))]


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        (losses.HINGE, lambda s: np.maximum(1 - s * SIGNS, 0)),
        (losses.PERCEPTRON, lambda s: np.maximum(-s * SIGNS, 0)),
        (losses.SQUARED_HINGE, lambda s: np.maximum(1 - s * SIGNS, 0) ** 2),
        (
            losses.MODIFIED_HUBER,
            lambda s: np.where(s * SIGNS < -1, -4 * s * SIGNS, np.maximum(1 - s * SIGNS, 0) ** 2),
        ),
        (
            losses.HUBER,
            lambda s: np.where(
                abs(s - SIGNS) < 0.5, (s - SIGNS) ** 2 / 2, abs(s - SIGNS) / 2 - 0.125
            ),
        ),
        (losses.SQUARED_INSENSITIVE, lambda s: np.maximum(abs(s - SIGNS) - 0.5, 0) ** 2),
    ],
)
def test_losses(loss, reference):
    expected = np.average(reference(X[:, 1]), weights=WEIGHTS)
    assert_allclose(solvers.mean_loss(loss, 0.5, X[:, 1], SIGNS, WEIGHTS), expected)


def test_moments_beside_a_table():
    Y = readonly(X[:, 26:].copy())
    moments = primitives.measure(readonly(X[:, :26].copy()), WEIGHTS, scatter=np.float64, beside=Y)
    assert_allclose(moments.scatter, np.cov(X.T, aweights=WEIGHTS, ddof=0) * WEIGHTS.sum())


def test_factorising_solving_and_decoupling():
    matrix, vector = X.T @ X, X[0] + 1
    factor, solved = matrix.copy(), vector.copy()
    assert algebra.factorise(factor, 37)
    algebra.decouple(factor, 37, 5)
    algebra.solve_factored(factor, 37, solved)
    matrix[5] = matrix[:, 5] = np.arange(37) == 5
    assert_allclose(matrix @ solved, vector)
    assert not algebra.factorise(-matrix, 37)


@either_form
def test_softmax_derivatives(rows):
    table = solvers.make_table(rows, WEIGHTS, True, True)
    risk, coefs, Z = (
        solvers.Risk(table, losses.SOFTMAX, CODES, 5),
        RNG.normal(size=(5, 38)),
        design(table),
    )
    logs = log_softmax(Z @ coefs.T, axis=1)
    loss, gradient = risk.evaluate(coefs)
    shares, chosen = np.exp(logs), np.array([0, 3, 4, 9, 20, 37])
    assert_allclose(loss, -WEIGHTS @ logs[np.arange(331), CODES])
    assert_allclose(gradient, (shares - np.eye(5)[CODES]).T * WEIGHTS @ Z)
    bends = WEIGHTS[:, None, None] * shares[:, :, None] * (np.eye(5) - shares[:, None])
    hessian = np.einsum("rkl,ri,rj->kilj", bends, Z[:, chosen], Z[:, chosen]).reshape(30, 30)
    assert_allclose(risk.hessian(chosen), hessian, atol=1e-10)


@either_form
@pytest.mark.parametrize(("l1", "minimise"), [(0, solvers.newton), (4, solvers.proximal_newton)])
def test_solvers_reach_the_conditions_of_a_minimum(l1, minimise, rows):
    table = solvers.make_table(rows, WEIGHTS, True, True)
    penalty, Z = solvers.elastic_net(l1, 2, np.ones(37)).with_intercept(), design(table)
    risk = solvers.Risk(table, losses.LOGISTIC, SIGNS > 0)
    coefs = minimise(risk, penalty, np.zeros((1, 38)), 1e-10, 50).coefs[0]
    pulls = ((SIGNS > 0) - 1 / (1 + np.exp(-Z @ coefs))) * WEIGHTS @ Z - penalty.l2 * coefs
    expected = np.where(coefs == 0, pulls.clip(-l1, l1), penalty.l1 * np.sign(coefs))
    assert_allclose(pulls, expected, atol=1e-6)


@pytest.mark.parametrize(("loss", "n_outputs"), [(losses.SQUARED, 1), (losses.SOFTMAX, 5)])
def test_descent_by_column_minimises_the_quadratic_model(loss, n_outputs, monkeypatch):
    monkeypatch.setattr(columns, "FINE", 1e-20)
    table = solvers.make_table(sparse.csr_array(X), primitives.UNWEIGHTED, True, True)
    risk, features = solvers.Risk(table, loss, CODES, n_outputs), np.array([1, 8, 37])
    pulls = -risk.evaluate(np.zeros((n_outputs, 38)))[1][:, features].ravel()
    cells, coefs = (np.arange(n_outputs).repeat(3), np.tile(features, n_outputs)), 0 * pulls
    penalty = solvers.elastic_net(0, 50, np.ones(37)).with_intercept().take(cells[1])
    columns.descend_by_column(risk, cells, penalty, pulls, coefs, True)
    assert_allclose(risk.hessian(features) @ coefs + penalty.l2 * coefs, pulls, atol=1e-6)


@either_form
def test_the_hinge_from_its_dual(rows):
    options = {"scaling": 1.0, "is_squared": False, "is_l1": False, "tol": 1e-7, "max_iter": 99}
    fit = solvers.hinge.Machine(rows, WEIGHTS, cost=0.1, **options).fit(SIGNS, WEIGHTS)
    signed = np.c_[X, np.ones(331)] * SIGNS[:, None]
    margins = signed @ fit.coefs[0]
    is_on = (abs(margins - 1) < 1e-5) & (WEIGHTS > 0)
    rest = fit.coefs[0] - (0.1 * WEIGHTS * (margins < 1) * ~is_on) @ signed
    duals = np.linalg.lstsq(signed[is_on].T, rest)[0]
    assert_allclose(duals.clip(0, 0.1 * WEIGHTS[is_on]) @ signed[is_on], rest, atol=1e-6)


@either_form
def test_stochastic_steps(rows):
    settings = sgd.Settings(
        loss=losses.SQUARED,
        width=0.0,
        curvature=0.0,
        l1=1e-12,
        l2=0.5,
        schedule=sgd.INVERSE_SCALING,
        rate=0.02,
        power=0.25,
        alpha=0.5,
        intercept_share=1.0,
        average_from=1.0,
        shuffles=False,
        tol=0.0,
        patience=5,
    )
    labels, start = sgd.Labels(readonly(SIGNS), WEIGHTS), (np.zeros(38), np.zeros(38), 1.0)
    run = sgd.Descender(
        solvers.as_rows(rows), labels, settings, np.arange(331), np.zeros(1, "u8"), start
    )
    sgd.run_together([run], 1, judges=True)
    coefs, steps = np.zeros(38), []
    for step, row in enumerate(np.c_[X, np.ones(331)]):
        rate, slope = 0.02 / (step + 1) ** 0.25, WEIGHTS[step] * (row @ coefs - SIGNS[step])
        steps.append(coefs := coefs - rate * (slope * row + 0.5 * np.r_[coefs[:-1], 0]))
    assert_allclose([run.iterate(), run.mean()], [coefs, np.mean(steps, axis=0)], atol=1e-9)


@either_form
def test_planes(rows):
    plane = linear.Plane(X[0] + 1, -3.0)
    scores, is_finite = linear.score(plane, rows, linear.SCORES)
    assert is_finite
    assert_allclose(scores[:, 0], X @ plane.coefs - 3)
    assert_allclose(linear.score(plane, rows, linear.LABELS)[0], scores[:, 0] > 0)


@either_form
def test_products_of_rows_in_pieces(rows, monkeypatch):
    monkeypatch.setattr(row_products, "WORK_PER_CALL", 1)
    assert_allclose(row_products.row_products(rows), X @ X.T, atol=1e-12)


def test_sweeps_solve_an_easy_lasso():
    table = solvers.make_table(X, primitives.UNWEIGHTED, has_intercept=True, centred=True)
    centred, penalty = X - X.mean(axis=0), solvers.elastic_net(20.0, 0.0, np.ones(X.shape[1]))
    targets = centred[:, :3] @ [1, -2, 3]
    coefs = sweeps.sweep_from_zero(table, targets, penalty, 1e-16)
    pulls = (targets - centred @ coefs) @ centred
    assert np.flatnonzero(coefs).tolist() == [0, 1, 2]
    assert_allclose(pulls[:3], [20, -20, 20])
    assert abs(pulls[3:]).max() < 20

"""The two risks against closed forms, and each linear model against its stated risk."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.pipeline import make_pipeline

from fastml import linear_model as lm
from fastml.naive_bayes import GaussianNB
from fastml.preprocessing import StandardScaler
from fastml.risk import empirical_risk, structural_risk
from fastml.svm import LinearSVC

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 4)) + 0.3
Y = X @ [1, -2, 0, 0.1] + RNG.normal(size=150)
TWO, THREE = np.where(Y > 0, "yes", "no"), np.digitize(Y, [-1, 1])
WEIGHTS, SHARES = RNG.integers(4, size=150), np.array([0, 1, 2, 0.5])
W = WEIGHTS.sum()
EXACT = {"tol": 1e-10, "penalty_weights": SHARES}
SETTLED = {"learning_rate": "adaptive", "tol": 1e-7, "alpha": 0.05, "random_state": 0}
SETTLED |= {"eta0": 0.1, "n_iter_no_change": 100, "max_iter": 10_000}
PER_ROW = np.count_nonzero(WEIGHTS) / W

# The model, its targets, and the loss, l1 and l2 of the table in the manual.
CLAIMS = [
    (lm.LinearRegression(), Y, "squared_error", 0, 0),
    (lm.Ridge(30, **EXACT), Y, "squared_error", 0, 30 / W),
    (lm.RidgeCV([30], penalty_weights=SHARES), Y, "squared_error", 0, 30 / W),
    (lm.Lasso(0.1, **EXACT), Y, "squared_error", 0.2, 0),
    (lm.LassoCV(alphas=[0.1], **EXACT), Y, "squared_error", 0.2, 0),
    (lm.ElasticNet(0.1, l1_ratio=0.3, **EXACT), Y, "squared_error", 0.06, 0.07),
    (lm.ElasticNetCV(alphas=[0.1], l1_ratio=0.3, **EXACT), Y, "squared_error", 0.06, 0.07),
    (lm.LogisticRegression(C=np.inf), TWO, "log_loss", 0, 0),
    (lm.LogisticRegression(C=0.1, **EXACT), THREE, "log_loss", 0, 5 / W),
    (lm.LogisticRegression(C=0.1, l1_ratio=1, **EXACT), TWO, "log_loss", 10 / W, 0),
    (lm.LogisticRegression(C=0.1, l1_ratio=0.4, **EXACT), THREE, "log_loss", 4 / W, 3 / W),
    (LinearSVC(C=0.1, fit_intercept=False), THREE, "squared_hinge", 0, 5 / W),
    (LinearSVC("l1", C=0.1, fit_intercept=False), TWO, "squared_hinge", 10 / W, 0),
    (LinearSVC(loss="hinge", C=0.1, fit_intercept=False, tol=1e-7), TWO, "hinge", 0, 5 / W),
    (lm.SGDRegressor(**SETTLED), Y, "squared_error", 0, 0.05 * PER_ROW),
    (lm.SGDRegressor("huber", penalty="l1", **SETTLED), Y, "huber", 0.05 * PER_ROW, 0),
    (lm.SGDRegressor("absolute_error", **SETTLED), Y, "absolute_error", 0, 0.025 * PER_ROW),
    (lm.SGDClassifier("log_loss", **SETTLED), TWO, "log_loss", 0, 0.025 * PER_ROW),
    (lm.SGDClassifier(**SETTLED), THREE, "hinge", 0, 0.025 * PER_ROW),
]


@pytest.mark.parametrize(("model", "y", "loss", "l1", "l2"), CLAIMS)
def test_each_model_minimises_its_structural_risk(model, y, loss, l1, l2):
    """The risks are convex, so a minimum nearby is the minimum."""
    model.fit(X, y, sample_weight=WEIGHTS)
    options = {"loss": loss, "l1": l1, "l2": l2, "penalty_weights": model.penalty_weights}
    least = structural_risk(model, X, y, sample_weight=WEIGHTS, **options)
    coefs, intercepts, rng = model.coef_, model.intercept_, np.random.default_rng(1)
    is_stochastic = hasattr(model, "t_")
    for size in np.repeat([0.03, 0.01] if is_stochastic else [0.01, 0.001], 40):
        model.coef_ = coefs + size * rng.choice([-1, 0, 0, 1], coefs.shape)
        model.intercept_ = intercepts + size * model.fit_intercept * rng.choice(
            [-1, 0, 1], np.shape(intercepts)
        )
        risk = structural_risk(model, X, y, sample_weight=WEIGHTS, **options)
        assert risk >= least - (1e-4 if is_stochastic else 1e-8)


def test_empirical_risks_match_scikit_learn():
    ridge, bayes = lm.Ridge().fit(X, np.c_[Y, -Y]), GaussianNB().fit(X, TWO)
    for model, y, loss, expected in [
        (ridge, np.c_[Y, -Y], "squared_error", metrics.mean_squared_error),
        (ridge, np.c_[Y, -Y], "absolute_error", metrics.mean_absolute_error),
        (bayes, TWO, "zero_one", metrics.zero_one_loss),
        (bayes, TWO, "log_loss", metrics.log_loss),
    ]:
        answers = model.predict_proba(X) if loss == "log_loss" else model.predict(X)
        risk = empirical_risk(model, X, y.tolist(), loss=loss, sample_weight=WEIGHTS)
        assert risk == pytest.approx(y.ndim * expected(y, answers, sample_weight=WEIGHTS))


def test_the_penalty_of_a_pipeline_is_that_of_its_last_step():
    model = make_pipeline(StandardScaler(), lm.Ridge()).fit(X, Y)
    coefs, risk = model[-1].coef_, empirical_risk(model, X, Y, loss="absolute_error")
    expected = risk + 2 * abs(coefs).sum() + 3 * coefs @ coefs
    assert structural_risk(model, X, Y, loss="absolute_error", l1=2, l2=3) == pytest.approx(
        expected
    )


def test_an_unseen_class_is_always_wrong():
    model = lm.LogisticRegression().fit(X, THREE)
    assert empirical_risk(model, X, np.full(150, 9), loss="zero_one") == 1
    assert empirical_risk(model, X, np.full(150, 9), loss="log_loss") == np.inf


@pytest.mark.parametrize(
    ("model", "y", "loss", "message"),
    [
        (lm.Ridge(), Y, "zero_one", "needs a classifier"),
        (lm.Ridge(), np.c_[Y, Y], "squared_error", "y has shape"),
        (LinearSVC(), THREE, "log_loss", "needs predict_proba"),
        (LinearSVC(), TWO, "zero_one", "labels such as"),
        (GaussianNB(), THREE, "zero_one", "no coef_"),
    ],
)
def test_refusals(model, y, loss, message):
    with pytest.raises(ValueError, match=message):
        structural_risk(model.fit(X, THREE), X, y, loss=loss)

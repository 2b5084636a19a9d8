"""The scaler, PCA, LDA and naive Bayes against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition, discriminant_analysis, naive_bayes, preprocessing
from sklearn.covariance import OAS
from sklearn.datasets import load_digits, load_wine

from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.preprocessing import StandardScaler

WINE, DIGITS = load_wine(return_X_y=True), load_digits(return_X_y=True)
WIDE = np.random.default_rng(0).normal(size=(30, 80)), np.arange(30) % 3


def assert_alike(ours, theirs, X, names, tolerance=1e-7):
    for name in names.split():
        found, expected = getattr(ours, name), getattr(theirs, name)
        if callable(found):
            found, expected = (f() if name.startswith("get") else f(X) for f in (found, expected))
        if sparse.issparse(expected):
            assert type(found) is type(expected)
            found, expected = found.toarray(), expected.toarray()
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_scaler(form):
    X, weights = form(np.where(DIGITS[0] == 3, np.nan, DIGITS[0])), DIGITS[1] / 2
    ours, theirs = (
        cls(with_mean=form is np.asarray).fit(X, sample_weight=weights)
        for cls in (StandardScaler, preprocessing.StandardScaler)
    )
    assert_alike(ours, theirs, X, "mean_ var_ scale_ n_samples_seen_ transform inverse_transform")


@pytest.mark.parametrize(
    ("X", "n_components"),
    [
        (WINE[0], None),
        (WINE[0], "mle"),
        (DIGITS[0], 0.9),
        (DIGITS[0], 7),
        (WIDE[0], 0.5),
        (WIDE[0], 4),
    ],
)
def test_pca(X, n_components):
    names = "n_components_ components_ explained_variance_ explained_variance_ratio_ mean_ "
    names += "singular_values_ noise_variance_ transform "
    for whiten, more in [(False, "score_samples get_covariance get_precision"), (True, "")]:
        ours, theirs = (
            cls(n_components, whiten=whiten, svd_solver="full").fit(X)
            for cls in (PCA, decomposition.PCA)
        )
        assert_alike(ours, theirs, X, names + more)


@pytest.mark.parametrize("seed", range(6))
def test_minkas_rank(seed):
    X = np.random.default_rng(seed).normal(size=(40 + 20 * seed, 12)) * (
        1 + 4 * 0.7 ** np.arange(12)
    )
    assert PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_


@pytest.mark.parametrize("shape", [(80, 30), (900, 700)])
def test_sparse_pca(shape):
    X = sparse.csr_array(
        sparse.random_array(shape, density=0.1, rng=0) / np.arange(1, shape[1] + 1)
    )
    theirs = decomposition.PCA(3, svd_solver="full").fit(X.toarray())
    assert_alike(PCA(3).fit(X), theirs, X, "components_ noise_variance_ transform")


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (WINE, {}),
        (DIGITS, {"n_components": 4}),
        (WIDE, {}),
        ((WINE[0], WINE[1] == 1), {}),
        (WINE, {"priors": [0.6, 0.3, 0.1]}),
        (WINE, {"solver": "lsqr", "covariance_estimator": OAS()}),
        *[
            (data, {"solver": "lsqr", "shrinkage": a})
            for data in (WINE, WIDE)
            for a in (0.2, "auto")
        ],
    ],
)
def test_lda(data, settings):
    ours = LinearDiscriminantAnalysis(**settings).fit(*data)
    theirs = discriminant_analysis.LinearDiscriminantAnalysis(**settings).fit(*data)
    X = data[0] + 0.1
    assert_alike(ours, theirs, X, "means_ priors_ predict predict_proba")
    if "solver" in settings:
        assert_alike(ours, theirs, X, "covariance_")
    else:
        assert_alike(
            ours, theirs, X, "coef_ intercept_ decision_function explained_variance_ratio_"
        )
        assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-7)


@pytest.mark.parametrize("priors", [None, [0.6, 0.3, 0.1]])
def test_gaussian_nb(priors):
    ours, theirs = (
        cls(priors=priors, var_smoothing=0).fit(*WINE)
        for cls in (GaussianNB, naive_bayes.GaussianNB)
    )
    names = "theta_ var_ class_prior_ class_count_ predict predict_proba predict_joint_log_proba"
    assert_alike(ours, theirs, WINE[0], names)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("settings", [{}, {"alpha": np.arange(1, 65) / 9, "fit_prior": False}])
def test_multinomial_nb(form, settings):
    X, y = form(DIGITS[0]), DIGITS[1]
    ours, theirs = (cls(**settings).fit(X, y) for cls in (MultinomialNB, naive_bayes.MultinomialNB))
    names = "feature_count_ feature_log_prob_ class_log_prior_ predict predict_log_proba"
    assert_alike(ours, theirs, X, names)

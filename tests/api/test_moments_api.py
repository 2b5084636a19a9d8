"""What the scaler, PCA, LDA and naive Bayes promise, on ordinary and on hard inputs."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from threadpoolctl import threadpool_info, threadpool_limits

import fastml
from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from fastml.kernels.linear import iterated
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.preprocessing import StandardScaler

MODELS = [StandardScaler(), PCA(3), LDA(), LDA(shrinkage=0.3), GaussianNB(), MultinomialNB()]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def blobs(n_rows=300, n_columns=5):
    y = np.arange(n_rows) % 3
    return abs(normal(n_rows, n_columns) + 2 * normal(3, n_columns, seed=1)[y] + 9), y


def with_spectrum(n_rows, n_columns, spreads):
    left = np.linalg.qr(np.c_[np.ones(n_rows), normal(n_rows, len(spreads))])[0][:, 1:]
    return left * spreads @ np.linalg.qr(normal(n_columns, len(spreads), seed=1))[0].T


def answers(model, X):
    return model.predict_log_proba(X) if is_classifier(model) else model.transform(X)


@every_model
def test_batches_equal_one_fit(model):
    X, y = blobs()
    batched, options = clone(model), {"classes": [0, 1, 2]} if is_classifier(model) else {}
    for rows in np.split(np.argsort(y, kind="stable"), [1, 3, 120, 121]):
        batched = pickle.loads(pickle.dumps(batched.partial_fit(X[rows], y[rows], **options)))
        assert not np.isnan(answers(batched, X)).any()
    continued = clone(model).fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    for found in (batched, continued):
        assert_allclose(answers(found, X), answers(clone(model).fit(X, y), X), atol=1e-9)


@pytest.mark.parametrize("shape", [(300, 5), (21, 90)])
@pytest.mark.parametrize("model", [*MODELS, LDA(shrinkage="auto")], ids=repr)
def test_integer_weights_equal_repeated_rows(model, shape):
    (X, y), weights = blobs(*shape), np.arange(shape[0]) % 4
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    weighted = clone(model).fit(np.where(weights[:, None], X, 1e30), y, sample_weight=weights)
    assert_allclose(answers(weighted, X), answers(repeated, X), atol=1e-7)


@every_model
def test_threads_change_no_bit(model):
    X, y = blobs(60_001, 11)
    results = []
    for count in (1, 2):
        with fastml.threads(count):
            results.append(answers(clone(model).fit(X, y), X))
    assert_array_equal(*results)


@pytest.mark.parametrize("model", [*MODELS[:-1], LDA(shrinkage="auto")], ids=repr)
def test_unix_seconds_change_nothing(model):
    X, y = blobs()
    X = np.round(X * 1024) / 1024
    moved = X + np.array([1.7e9, 0, 0, 0, 0])
    expected = answers(clone(model).fit(X, y), X)
    assert_allclose(answers(clone(model).fit(moved, y), moved), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(300, 5), (21, 90)])
@pytest.mark.parametrize("model", [StandardScaler(), LDA(), LDA(shrinkage="auto"), GaussianNB()])
def test_units_change_nothing(model, shape):
    X, y = blobs(*shape)
    scaled = X * np.resize([1e7, 1, 1e-10, 1e60, 1e-60], shape[1])
    expected = answers(clone(model).fit(X, y), X)
    assert_allclose(answers(clone(model).fit(scaled, y), scaled), expected, atol=1e-8)


@every_model
@pytest.mark.parametrize("n_rows", [300, 9000])
def test_bad_values_are_named(model, n_rows):
    X, y = blobs(n_rows)
    fitted, bad = clone(model).fit(X, y), X.copy(order="F")
    bad[77, 4] = np.inf
    for call in (
        lambda: answers(fitted, bad),
        lambda: fitted.partial_fit(bad, y),
        lambda: fitted.fit(bad, y, sample_weight=np.arange(n_rows) != 77),
    ):
        with pytest.raises(ValueError, match=r"infinity.* at row 77, column 4"):
            call()
    with pytest.raises(ValueError, match="overflow"):
        fitted.fit(X * 1e307 / 2, y)
    assert_array_equal(answers(fitted, X), answers(clone(model).fit(X, y), X))


@every_model
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f8", "F"), ("u1", "C"), (">f8", "F")])
def test_fitting_a_memory_map_makes_no_copy(model, dtype, order, tmp_path):
    X, y = blobs(50_000, 40)
    X = X.round()
    np.save(tmp_path / "X.npy", X.astype(dtype, order=order))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = answers(clone(model).fit(X, y), X)
    assert_array_equal(answers(clone(model).fit(mapped, y), mapped), expected)
    tracemalloc.start()
    with fastml.threads(2):
        clone(model).fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("shape", [(300, 5), (21, 90), (800, 700)])
@pytest.mark.parametrize("model", [PCA(3), LDA(), LDA(shrinkage="auto"), MultinomialNB()], ids=repr)
def test_nan_is_named_on_every_route(model, shape):
    X, y = blobs(*shape)
    X[7] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 0"):
        clone(model).fit(X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_column_scales_to_zeros(dtype):
    X = np.full((777, 2), 83.37, dtype)
    X[0, 1] = np.nan
    scaler = StandardScaler().fit(X, sample_weight=abs(normal(777)))
    assert_array_equal(scaler.partial_fit(X).transform(X), X * 0)
    assert_array_equal(scaler.scale_, 1)


def test_the_scaler_passes_nan_and_keeps_frames():
    frame = pd.DataFrame({"a": [1, np.nan, 3], "b": [2.0, 4, 6]}, index=[7, 8, 9])
    scaler = StandardScaler().set_output(transform="pandas")
    scaled = scaler.fit_transform(frame)
    assert_array_equal(scaled["a"][[7, 8, 9]], [-1, np.nan, 1])
    assert_array_equal(scaler.n_samples_seen_, [2, 3])
    assert_allclose(scaler.inverse_transform(scaled), frame)


@pytest.mark.parametrize("n_columns", [2, 60])
def test_pca_of_float32_far_from_the_origin(n_columns):
    X = (normal(5000, n_columns) * np.resize([2, 1], n_columns) + 3000).astype(np.float32)
    expected = np.linalg.eigvalsh(np.cov(X.T.astype(float)))[::-1][:2]
    assert_allclose(PCA(2).fit(X).explained_variance_, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "smallest"), [("f8", 0.1), ("f8", 1e-9), ("f4", 0.1), ("f4", 1e-4)]
)
@pytest.mark.parametrize("shape", [(400, 12), (900, 150), (60, 400), (800, 700), (700, 800)])
def test_components_match_an_svd(shape, dtype, smallest):
    spreads = np.r_[np.geomspace(1, smallest, 6), smallest / np.arange(3, 8)]
    X = with_spectrum(*shape, spreads).astype(dtype)
    model = PCA(6).fit(X)
    _, values, vectors = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    signs = np.sign(vectors[np.arange(6), abs(vectors[:6]).argmax(axis=1)])
    assert model.components_.dtype == model.transform(X).dtype == dtype
    assert_allclose(model.singular_values_, values[:6], rtol=1e-5)
    assert_allclose(model.components_, vectors[:6] * signs[:, None], atol=1e-5)


def test_a_nearly_dependent_column_keeps_its_small_variance():
    X = normal(500, 4)
    X[:, 3] = X[:, 0] - X[:, 1] + 1e-10 * X[:, 3]
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert_allclose(PCA().fit(X).singular_values_, expected, rtol=1e-5)


def test_blas_gets_its_threads_back():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        PCA().fit(normal(200, 40))
        assert threadpool_info()[: len(before)] == before


def test_batches_keep_small_components():
    spreads, model = np.geomspace(1, 1e-10, 6), PCA()
    for batch in np.array_split(with_spectrum(500, 6, spreads), 7):
        model.partial_fit(batch)
    assert_allclose(model.singular_values_, spreads, rtol=1e-5)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    "X",
    [
        normal(9, 30),
        normal(40, 3)[:, [0, 1, 2, 0]],
        normal(40, 4) * [1, 0, 1e-8, 0],
        np.ones((5, 3)),
        np.ones((1, 3)),
    ],
)
def test_all_components_are_orthonormal_and_invert(X, whiten):
    model = PCA(whiten=whiten).fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(min(X.shape)), atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-12)
    variances = model.transform(X).var(axis=0) * len(X) / max(len(X) - 1, 1)
    if whiten:
        rank = np.linalg.matrix_rank(X - X.mean(axis=0))
        assert_allclose(variances, np.arange(min(X.shape)) < rank, atol=1e-7)


def test_editing_components_changes_the_transform():
    model = PCA(2).fit(X := normal(30, 4))
    before = model.transform(X)
    model.components_ *= -1
    assert_array_equal(model.transform(X), -before)
    model.components_[0] *= -1
    assert_array_equal(model.transform(X), before * [1, -1])


@pytest.mark.parametrize("shape", [(300, 5), (21, 90)])
@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_lda_uses_a_column_equal_to_the_label(shape, shrinkage):
    X, y = normal(*shape), np.arange(shape[0]) % 3
    model = LDA(shrinkage=shrinkage).fit(np.c_[X, y / 10], y)
    assert model.score(np.c_[normal(*shape, seed=5), y / 10], y) == 1


def test_lda_uses_a_difference_of_columns_equal_to_the_label():
    X, y = normal(300, 3), np.arange(300) % 3
    X = np.c_[X, X[:, 0] + y / 10, np.ones(300)]
    assert LDA().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("shrinkage", [0.2, "auto"])
def test_wide_lda_solves_with_its_covariance(shrinkage):
    model = LDA(shrinkage=shrinkage, store_covariance=True).fit(*blobs(21, 90))
    assert_allclose(model.coef_ @ model.covariance_, model.means_ - model.xbar_, atol=1e-10)
    assert_allclose(model.scalings_.T @ model.covariance_ @ model.scalings_, np.eye(2), atol=1e-10)


def test_gaussian_nb_skips_nan_and_constant_features():
    X, y = blobs()
    holed = np.c_[X, np.full(300, 0.1)]
    holed[::4, 0] = np.nan
    model = GaussianNB().fit(holed, y)
    assert_allclose(model.theta_[1], np.nanmean(holed[y == 1], axis=0))
    expected = GaussianNB().fit(X[:, 1:], y).predict_joint_log_proba(X[::4, 1:])
    assert_allclose(model.predict_joint_log_proba(holed[::4] + np.eye(6)[5]), expected)


@pytest.mark.parametrize("model", MODELS[2:], ids=repr)
def test_a_weightless_class_is_never_predicted(model):
    X, y = blobs()
    assert set(clone(model).fit(X, y, sample_weight=y > 0).predict(X)) == {1, 2}


def test_unsmoothed_counts_rule_classes_out():
    model = MultinomialNB(alpha=0).fit([[2, 0], [1, 1]], [0, 1])
    assert_allclose(model.predict_proba([[1, 0], [0, 1]]), [[2 / 3, 1 / 3], [0, 1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: PCA(6).fit(X), "between 0 and min"),
        (lambda X, y: PCA(1.5).fit(X), "below 1"),
        (lambda X, y: PCA(2).fit(X.T).partial_fit(X.T), "from the first batch"),
        (lambda X, y: PCA(2).fit(X).inverse_transform(X), "2 components"),
        (lambda X, y: LDA(n_components=3).fit(X, y), "cannot be larger"),
        (lambda X, y: LDA().fit(X, y * 0), "one class"),
        (lambda X, y: LDA().fit(X, y, sample_weight=y == 1), "one class"),
        (lambda X, y: LDA(priors=[0.5, 0.5]).fit(X, y), "Number of priors"),
        (lambda X, y: LDA(shrinkage="auto").partial_fit(X, y, [0, 1, 2]), "all rows at once"),
        (lambda X, y: GaussianNB().partial_fit(X, y), "classes must be passed"),
        (lambda X, y: GaussianNB().partial_fit(X, y, [0, 1]), r"labels \[2\]"),
        (lambda X, y: MultinomialNB().fit(-X, y), "Negative values"),
        (lambda X, y: MultinomialNB().fit(sparse.csr_array(-X), y), "Negative values"),
        (lambda X, y: StandardScaler().fit(sparse.csr_array(X)), "with_mean=False"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*blobs())


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 90), (90, 400)])
@pytest.mark.parametrize("iterates", [False, True])
def test_every_route_gives_the_weighted_svd(shape, form, iterates, monkeypatch):
    monkeypatch.setattr(iterated, "_direct_time", lambda X: 1e10 * iterates)
    X, weights = np.maximum(normal(*shape), 1) - 1, np.arange(shape[0]) % 3
    X[:, 0] += 1.7e9 if form is sparse.csr_array else 1
    repeated = (X - X[0]).repeat(weights, axis=0)
    _, values, vectors = np.linalg.svd(repeated - repeated.mean(axis=0), full_matrices=False)
    model = PCA(4).fit(form(X), sample_weight=weights)
    assert_allclose(model.singular_values_, values[:4])
    assert_allclose(abs(model.components_ @ vectors[:4].T), np.eye(4), atol=1e-6)


def test_a_dependent_column_has_no_variance():
    X = normal(100, 6)
    model = PCA(whiten=True).fit(X := np.c_[X, X[:, 0] + X[:, 1]])
    assert model.explained_variance_[-1] == 0
    assert abs(model.transform(X)[:, -1]).max() < 1e-12

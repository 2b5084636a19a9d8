"""The Dask estimators, on a cluster of worker processes, against their one-machine parents."""

import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline

import fastml
from fastml import cluster, distributed, ensemble, neighbors
from fastml.distributed import _dataset, _table
from fastml.kernels.runtime import thread_count
from fastml.model_selection import cross_validate

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MEMORY_LIMIT = 800_000_000  # Libraries and the compiler take up to 570 MB of it.
random = np.random.default_rng(0)
X = random.normal(size=(900, 4)) + 3 * random.normal(size=(5, 4))[random.integers(5, size=900)]
X[:, 1] += 1e4
Y = X @ [1, 2, 3, 4] + random.normal(size=900)
WEIGHTS = random.integers(3, size=900) * (np.arange(900) >= 7)
CUTS = (7, 0, 500, 1, 392)


def uneven(data):
    return da.from_array(data, chunks=(CUTS, *[3] * (data.ndim - 1)))


def unknown(data):
    padded = da.from_array(np.concatenate([data, data[:200]]), chunks=(50, *data.shape[1:]))
    return padded[da.arange(1100, chunks=50) < 900]


def frame(data):
    table = pd.Series(data) if data.ndim == 1 else pd.DataFrame(data, columns=list("abcd"))
    return dd.from_pandas(table, npartitions=3)


MODELS = {
    "k-means": (distributed.KMeans(5, init=X[:5], tol=0), "cluster_centers_ inertia_ n_iter_"),
    "k-means with empty clusters": (
        distributed.KMeans(5, init=X[:5] + 99 * np.eye(5, 1, -1) + 999 * np.eye(5, 1, -2)),
        "cluster_centers_ inertia_ n_iter_",
    ),
    "cosine": (distributed.KMeans(3, init=X[:3], metric="cosine", max_iter=3), "cluster_centers_"),
    "mixture": (
        distributed.GaussianMixture(
            3, weights_init=[0.2, 0.3, 0.5], means_init=X[:3], precisions_init=[np.eye(4)] * 3
        ),
        "weights_ means_ covariances_ lower_bounds_",
    ),
    "ridge": (distributed.Ridge(3), "coef_ intercept_"),
    "scaler": (distributed.StandardScaler(), "mean_ scale_ n_samples_seen_"),
    "pca": (distributed.PCA(0.95), "components_ explained_variance_ noise_variance_ n_samples_"),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        dask.config.set(temporary_directory=tmp_path_factory.mktemp("dask")),
        # Paused workers would wait for ever. One that outgrows the limit is killed instead.
        dask.config.set({"distributed.worker.memory.pause": False}),
        LocalCluster(2, threads_per_worker=1, memory_limit=MEMORY_LIMIT, **options) as workers,
        Client(workers) as client,
    ):
        yield client


def parent_of(model):
    parent = next(cls for cls in type(model).__mro__[1:] if cls.__name__ == type(model).__name__)
    return parent(**model.get_params())


def assert_same_fit(found, expected, attributes):
    for name in attributes.split():
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    ("form", "weights"), [(uneven, WEIGHTS), (unknown, None), (frame, WEIGHTS)]
)
@pytest.mark.parametrize("name", MODELS)
def test_results_equal_those_on_one_machine(client, name, form, weights):
    model, attributes = MODELS[name]
    lazy, plain = form(X), form(X).compute()
    found, expected = (
        clone(model).fit(lazy, form(Y), weights),
        parent_of(model).fit(plain, Y, weights),
    )
    assert_same_fit(found, expected, attributes)
    for method in "predict", "predict_proba", "transform", "score_samples":
        if hasattr(expected, method):
            answer = getattr(found, method)(lazy)
            assert isinstance(answer, da.Array)
            assert_allclose(answer.compute(), getattr(expected, method)(plain), atol=1e-7)
            assert_array_equal(getattr(found, method)(plain), answer.compute())
    if hasattr(expected, "score"):
        assert_allclose(found.score(lazy, form(Y)), expected.score(plain, Y), rtol=1e-8)
    assert_same_fit(pickle.loads(pickle.dumps(found)), found, attributes)


@pytest.mark.parametrize("name", ["k-means", "k-means with empty clusters"])
def test_shards_that_are_not_kept_give_the_same_answer(name, monkeypatch):
    monkeypatch.setattr(_table, "KEPT_SHARE", 0)
    model, attributes = MODELS[name]
    with dask.config.set(scheduler="threads"):
        found, expected = clone(model).fit(uneven(X)), parent_of(model).fit(X)
        assert_same_fit(found, expected, attributes)
        assert_array_equal(found.labels_.compute(), expected.labels_)


def test_seeding_finds_every_blob_and_repeats(client):
    centres = np.c_[np.arange(12) ** 2 * 100, np.zeros(12)]
    points = centres.repeat(np.arange(12) * 30 + 5, axis=0)
    lazy = da.from_array(points + random.normal(size=points.shape), chunks=(700, 2))
    first, second = (distributed.KMeans(12, random_state=0).fit(lazy) for _ in range(2))
    assert_allclose(np.sort(first.cluster_centers_[:, 0]), centres[:, 0], atol=2)
    assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    mixture = distributed.GaussianMixture(12, random_state=0).fit(lazy)
    assert_allclose(np.sort(mixture.means_[:, 0]), centres[:, 0], atol=2)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_too_few_distinct_rows(client, init):
    lazy = da.from_array(np.eye(3, dtype="f4").repeat(9, axis=0), chunks=(10, 3))
    with pytest.warns(Warning, match=r"distinct clusters \(3\)"):
        model = distributed.KMeans(5, init=init, random_state=0).fit(lazy)
    assert (model.inertia_, model.cluster_centers_.dtype) == (0, np.float32)


def test_nearly_dependent_columns_keep_their_small_component(client):
    data = np.c_[X[:, 0], X[:, 0] + 1e-7 * X[:, 2]]
    expected = np.linalg.svd(data - data.mean(axis=0), compute_uv=False)
    assert_allclose(distributed.PCA().fit(uneven(data)).singular_values_, expected, rtol=1e-6)


@pytest.mark.parametrize("form", [uneven, unknown])
def test_neighbours_merge_with_ties_to_the_lowest_index(client, form):
    points = X.round()
    found = distributed.NearestNeighbors(n_neighbors=9, radius=2).fit(form(points))
    expected = neighbors.NearestNeighbors(n_neighbors=9, radius=2).fit(points)
    assert_array_equal(found.kneighbors(points[:50]), expected.kneighbors(points[:50]))
    assert_array_equal(dask.compute(*found.kneighbors(uneven(X))), expected.kneighbors(X))
    if form is uneven:
        assert_array_equal(dask.compute(*found.kneighbors()), expected.kneighbors())
    ours, theirs = (s.radius_neighbors_graph(X[:50], mode="distance") for s in (found, expected))
    assert_array_equal(ours.indices, theirs.indices)
    assert_array_equal(ours.data, theirs.data)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(found)


def test_a_pipeline_stays_lazy_and_keeps_frames(client):
    steps = make_pipeline(distributed.StandardScaler(), distributed.PCA(2))
    found = steps.set_output(transform="pandas").fit_transform(frame(X))
    assert isinstance(found, dd.DataFrame)
    pd.testing.assert_frame_equal(found.compute(), steps.transform(frame(X).compute()))


@pytest.mark.parametrize(
    "model", [distributed.KMeans(), distributed.PCA(), distributed.NearestNeighbors()], ids=repr
)
def test_a_nan_in_one_block_is_named_at_the_client(client, model):
    bad = X.copy()
    bad[10, 2] = np.nan
    with pytest.raises(ValueError, match="In block 2: X contains NaN at row 3, column 2"):
        model.fit(uneven(bad))
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: distributed.KMeans(refine=True).fit(uneven(X)), "refine"),
        (lambda: distributed.KMeans(901).fit(uneven(X)), "n_samples=900"),
        (lambda: distributed.PCA().fit(uneven(X)[:0]), "no rows"),
        (lambda: distributed.PCA().fit(uneven(Y)), "2-D"),
        (lambda: distributed.PCA().fit(uneven(X), None, WEIGHTS[1:]), "899 rows"),
        (lambda: distributed.PCA().fit(uneven(X), None, -WEIGHTS), "negative"),
        (lambda: distributed.PCA().fit(X).transform(uneven(X)[:, :2]), "2 features"),
        (lambda: distributed.NearestNeighbors(metric="seuclidean").fit(uneven(X)), "needs V"),
    ],
)
def test_bad_input_is_named(client, call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("form", [uneven, frame])
def test_one_machine_code_points_here(form):
    for call in cluster.KMeans().fit, fastml.decomposition.PCA().fit, fastml.metrics.pdist:
        with pytest.raises(TypeError, match=r"fastml\.distributed"):
            call(form(X))


def test_folds_spread_over_the_workers_with_one_thread_each(client):
    def where(model, X, y=None):
        return {"process": os.getpid(), "threads": thread_count()}

    with joblib.parallel_config("dask"):
        found = cross_validate(cluster.KMeans(), X, scoring=where)
    assert set(found["test_process"]) <= set(client.run(os.getpid).values())
    assert set(found["test_threads"]) == {1}


def test_an_ensembles_members_are_fitted_on_the_workers(client):
    class Witness(DummyRegressor):
        def fit(self, X, y, sample_weight=None):
            self.process_ = os.getpid()
            return self

    forest = ensemble.RandomForestRegressor(5, random_state=0)
    with joblib.parallel_config("dask"):
        members = ensemble.BaggingRegressor(Witness(), 4).fit(X, Y).estimators_
        found = clone(forest).fit(X, Y).predict(X)
    assert {member.process_ for member in members} <= set(client.run(os.getpid).values())
    assert_array_equal(found, forest.fit(X, Y).predict(X))


def test_files_several_times_the_memory_limit(client, tmp_path):
    block = pd.DataFrame(
        np.tile(X[:, [0, 2, 3, 0]] * [1, 1, 1, 0], (500, 2)), columns=list("abcdefgh")
    )
    n_files = 3 * MEMORY_LIMIT // block.memory_usage().sum() + 1
    block.to_parquet(tmp_path / "0.parquet", compression=None, use_dictionary=False)
    for number in range(1, n_files):
        (tmp_path / f"{number}.parquet").hardlink_to(tmp_path / "0.parquet")
    start, processes = block[:5], client.run(os.getpid)
    found = distributed.KMeans(5, init=start, max_iter=1).fit(dd.read_parquet(tmp_path))
    expected = cluster.KMeans(5, init=start, max_iter=1).fit(block)
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
    assert_allclose(found.inertia_, n_files * expected.inertia_, rtol=1e-9)
    assert client.run(os.getpid) == processes


def test_killing_a_worker_in_mid_fit_changes_nothing(client, monkeypatch):
    model, attributes = MODELS["k-means"]
    move, victims = _dataset.Steps.move, []

    def move_then_kill(steps, targets):
        if not victims:
            holder = max((held := client.has_what()), key=lambda worker: len(held[worker]))
            victims.append(client.run(os.getpid)[holder])
            os.kill(victims[0], signal.SIGKILL)
        return move(steps, targets)

    monkeypatch.setattr(_dataset.Steps, "move", move_then_kill)
    assert_same_fit(clone(model).fit(uneven(X)), parent_of(model).fit(X), attributes)
    client.wait_for_workers(2)
    assert victims[0] not in client.run(os.getpid).values()

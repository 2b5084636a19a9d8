"""The network's kernels, against plain NumPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from fastml.kernels import mlp, simd
from fastml.kernels.mlp import trainer as driver
from fastml.kernels.primitives.losses import LOGISTIC, POISSON, SOFTMAX, SQUARED
from fastml.kernels.runtime import jit, limit_threads, readonly

FUNCTIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "logistic": special.expit,
    "tanh": np.tanh,
}
DTYPES = [np.float32, np.float64]


def problem(sizes, n_rows, activation="tanh", loss=SOFTMAX, dtype=np.float64):
    rng, layout = np.random.default_rng(n_rows), mlp.lay_out(sizes, np.dtype(dtype))
    parameters = layout.zeros()
    weights, biases = layout.split(parameters)
    for part in weights + biases:
        part[...] = rng.normal(0, len(part) ** -0.5, part.shape)
    if loss == SOFTMAX:
        targets = rng.integers(sizes[-1], size=(n_rows, 1))
    else:
        targets = rng.integers(2 if loss == LOGISTIC else 5, size=(n_rows, sizes[-1]))
    X, weights = rng.normal(size=(n_rows, sizes[0])), rng.uniform(0.5, 2, n_rows)
    arrays = map(readonly, (X.astype(dtype), targets.astype(dtype), weights))
    network = mlp.Network(layout, mlp.ACTIVATIONS[activation], loss, parameters)
    return network, mlp.Samples(*arrays, rng.permutation(n_rows))


def plain_scores(network, X, activation):
    weights, biases = network.layout.split(network.parameters.astype(np.float64))
    for w, b in zip(weights[:-1], biases, strict=False):
        X = FUNCTIONS[activation](X @ w + b)
    return X @ weights[-1] + biases[-1]


def plain_losses(loss, scores, targets):
    if loss == SOFTMAX:
        return -np.take_along_axis(special.log_softmax(scores, 1), targets.astype(int), 1)[:, 0]
    if loss == SQUARED:
        return 0.5 * ((scores - targets) ** 2).sum(1)
    if loss == LOGISTIC:
        return -special.log_expit(np.where(targets, scores, -scores)).sum(1)
    return special.kl_div(targets, np.exp(scores)).sum(1)


def loss_and_gradient(network, samples, batch_size, dropout=()):
    trainer = mlp.Trainer(network, samples.X, mlp.SUM, batch_size, dropout, seed=7)
    trainer.train(samples, mlp.Rule(mlp.SUM))
    return trainer.take_totals().loss, trainer.moments[0]


def assert_gradient_matches_differences(network, samples, batch_size, dropout=()):
    layout, step = network.layout, 1e-7
    total, gradient = loss_and_gradient(network, samples, batch_size, dropout)
    rounding = 2e-15 * (total + 10) / step
    for index in range(2 * len(layout.layers)):
        direction = layout.zeros()
        weights, biases = layout.split(direction)
        part = (weights + biases)[index]
        part[...] = np.random.default_rng(index).normal(size=part.shape)
        above, below = (
            loss_and_gradient(network._replace(parameters=moved), samples, batch_size, dropout)[0]
            for moved in (
                network.parameters + step * direction,
                network.parameters - step * direction,
            )
        )
        assert (above - below) / (2 * step) == pytest.approx(gradient @ direction, 1e-6, rounding)
    assert np.count_nonzero(gradient) == np.count_nonzero(layout.compact(gradient))


@pytest.mark.parametrize("dropout", [(), (0.3, 0.5)])
@pytest.mark.parametrize("loss", [SQUARED, LOGISTIC, POISSON, SOFTMAX])
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_gradient_matches_finite_differences(activation, loss, dropout):
    network, samples = problem((5, 19, 11, 3), 23, activation, loss)
    assert_gradient_matches_differences(network, samples, 10, dropout)


@pytest.mark.parametrize("seed", range(12))
def test_awkward_shapes(seed):
    rng = np.random.default_rng(seed)
    sizes = tuple(rng.choice([1, 2, 6, 7, 17, 47, 48, 64, 100, 129], rng.integers(2, 5)).tolist())
    n_rows, batch_size = rng.choice([1, 5, 150, 601], 2).tolist()
    loss = [SOFTMAX, LOGISTIC, SQUARED][seed % 3]
    network, samples = problem(sizes, n_rows, loss=loss)
    assert_gradient_matches_differences(network, samples, batch_size)
    total, gradient = loss_and_gradient(network, samples, batch_size)
    scores = plain_scores(network, samples.X, "tanh")
    assert total == pytest.approx(plain_losses(loss, scores, samples.targets) @ samples.weights)

    single, samples = problem(sizes, n_rows, loss=loss, dtype=np.float32)
    rough_total, rough = loss_and_gradient(single, samples, batch_size)
    assert rough_total == pytest.approx(total, 1e-5, 1e-5)
    expected = network.layout.compact(gradient)
    assert_allclose(single.layout.compact(rough), expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("kind", [mlp.ADAM, mlp.MOMENTUM, mlp.NESTEROV])
def test_steps_follow_the_formulas(kind):
    network, samples = problem((4, 9, 3), 30)
    layout, rule = network.layout, mlp.Rule(kind, 0.01, 0.5, 0.8, 0.9, 1e-3)
    expected, mean, square = network._replace(parameters=network.parameters.copy()), 0, 0
    for step, rows in enumerate(samples.order.reshape(3, 10), 1):
        _, gradient = loss_and_gradient(expected, samples._replace(order=rows), 10)
        for slope, weights in zip(
            layout.split(gradient)[0], layout.split(expected.parameters)[0], strict=True
        ):
            slope += 0.5 * weights
        gradient /= samples.weights[rows].sum()
        if kind == mlp.ADAM:
            mean, square = 0.8 * mean + 0.2 * gradient, 0.9 * square + 0.1 * gradient**2
            change = mean / (square**0.5 + 1e-3) * (1 - 0.9**step) ** 0.5 / (1 - 0.8**step)
        else:
            mean = 0.8 * mean + gradient
            change = 0.8 * mean + gradient if kind == mlp.NESTEROV else mean
        expected.parameters[:] -= 0.01 * change
    mlp.Trainer(network, samples.X, kind, 10).train(samples, rule)
    assert_allclose(network.parameters, expected.parameters, atol=1e-13)


def test_dropout_silences_units_independently_at_its_rate():
    """Every unit outputs 1, so a row's gradient in the last layer is its mask."""
    network, samples = problem((1, 500, 1), 1, "identity", SQUARED)
    network.parameters[:] = 0
    network.layout.split(network.parameters)[1][0][:] = 1
    samples = samples._replace(targets=readonly(np.array([[-1.0]])), weights=readonly(np.empty(0)))
    trainer, masks = mlp.Trainer(network, samples.X, mlp.SUM, 1, (0.2,)), []
    for _ in range(200):
        trainer.moments.fill(0)
        trainer.train(samples, mlp.Rule(mlp.SUM))
        masks.append(network.layout.split(trainer.moments[0].copy())[0][1][:, 0])
    assert set(np.unique(masks)) == {0, 1.25}
    assert np.mean(masks) == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(masks) - np.eye(200)).max() < 0.25
    assert abs(np.corrcoef(masks, rowvar=False) - np.eye(500)).max() < 0.45


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("helpers", ["prompt", "impatient", "late"])
def test_any_team_gives_the_same_bits(dtype, helpers, monkeypatch):
    if helpers == "impatient":
        monkeypatch.setattr(driver, "PAUSE_TIME", 1e5)
    if helpers == "late":
        monkeypatch.setattr(driver, "map_tasks", lambda task, n: [task(i) for i in range(n)])
    results = []
    for threads in 1, 2, 7:
        network, samples = problem((70, 130, 50, 5), 1500, dtype=dtype)
        with limit_threads(threads):
            trainer = mlp.Trainer(network, samples.X, mlp.ADAM, 170, (0.1, 0.2))
            trainer.train(samples, mlp.Rule(mlp.ADAM, 0.01, 0.1, 0.9, 0.99, 1e-8))
        results.append(np.hstack([network.parameters, *trainer.take_totals()]))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("sizes", [(130, 21, 3), (130, 1), (3, 2, 2)])
def test_sparse_inputs_give_what_dense_ones_do(sizes):
    network, samples = problem(sizes, 200, "logistic", SQUARED)
    samples = samples._replace(X=readonly(np.where(samples.X > 1, samples.X, 0)))
    csr = sparse.csr_array(samples.X)
    X = mlp.SparseRows(*map(readonly, (csr.indptr, csr.indices, csr.data)))
    found, expected = (loss_and_gradient(network, s, 170) for s in (samples._replace(X=X), samples))
    assert_allclose(np.hstack(found), np.hstack(expected), atol=1e-11)
    assert_allclose(mlp.score(network, X), mlp.score(network, samples.X), atol=1e-13)


def test_the_team_follows_the_best_size_as_it_changes():
    with limit_threads(8):
        sizer = driver.TeamSizer(batch_time=50e3)
    for best in 2, 8, 1:
        batches = dict.fromkeys([1, 2, 4, 8], 0)
        for _ in range(200):
            size, count = sizer.choose(600)
            sizer.record(size, count, count * (1 if size == best else 2))
            batches[size] += count
        assert batches[best] > 0.9 * sum(batches.values())


def test_denormals_are_back_after_training():
    loss_and_gradient(*problem((2, 3, 2), 4), 4)
    assert np.float64(1e-300) / 1e10 > 0


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", FUNCTIONS)
@pytest.mark.parametrize(
    ("sizes", "n_rows"), [((3, 1), 1), ((70, 130, 3), 1), ((9, 33, 17, 21), 400)]
)
def test_prediction(sizes, n_rows, activation, dtype):
    close = {"rtol": 200 * np.finfo(dtype).eps, "atol": 200 * np.finfo(dtype).eps}
    network, samples = problem(sizes, n_rows, activation, dtype=dtype)
    scores = mlp.score(network, samples.X)
    assert_allclose(scores, plain_scores(network, samples.X, activation), **close)
    assert_array_equal(mlp.score(network, samples.X[-1:]), scores[-1:])
    hidden = mlp.activate_all(network.activation, scores.copy())
    assert_allclose(hidden, FUNCTIONS[activation](scores), **close)
    expected = plain_losses(SOFTMAX, scores, samples.targets)
    assert_allclose(mlp.losses_of(SOFTMAX, scores, samples.targets), expected, **close)
    means = {
        SOFTMAX: special.softmax(scores, 1),
        LOGISTIC: special.expit(scores),
        POISSON: np.exp(scores),
    }
    for loss, expected in means.items():
        assert_allclose(mlp.to_means(loss, scores.copy()), expected, **close)


@pytest.mark.parametrize("dtype", DTYPES)
def test_argmax_takes_the_first_of_ties(dtype):
    for n_columns in 1, 3, 16, 37:
        scores = np.random.default_rng(0).integers(-9, 0, (200, n_columns)).astype(dtype)
        mlp.fill_argmax(scores, found := np.empty(200, np.intp))
        assert_array_equal(found, scores.argmax(axis=1))


def test_losses_stay_exact_where_probabilities_round_off():
    scores, targets = np.array([[1e4, -1e4, 0.0]]), np.array([[1.0]])
    assert mlp.losses_of(SOFTMAX, scores, targets) == 2e4
    assert mlp.losses_of(LOGISTIC, scores[:, 1:2], targets) == 1e4


@jit
def fill_sigmoids(x, out):
    for at in range(0, len(x), simd.lanes(x)):
        simd.store(out, at, simd.tanh(simd.load(x, at)))
        simd.store(out, len(x) + at, simd.logistic(simd.load(x, at)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_sigmoids_are_accurate_at_every_scale(dtype):
    positive = np.r_[np.geomspace(1e-30, 1e30, 1021), np.linspace(0, 5, 4096), 0, np.inf, np.nan]
    x = np.r_[positive, -positive].astype(dtype)
    fill_sigmoids(x, out := np.empty((2, len(x)), dtype))
    expected = np.tanh(x.astype(np.float64)), special.expit(x.astype(np.float64))
    assert_allclose(out, expected, rtol=4 * np.finfo(dtype).eps, atol=4 * np.finfo(dtype).tiny)


def test_images_move_and_mirror():
    rng = np.random.default_rng(0)
    images, shifts = readonly(rng.random((50, 4, 21))), rng.integers(-5, 6, (50, 2))
    padded = np.pad(images, [(0, 0), (5, 5), (5, 5)])
    expected = [
        p[5 - down :, 5 - right :][:4, :21] for p, (down, right) in zip(padded, shifts, strict=True)
    ]
    assert_array_equal(mlp.shift_images(images, shifts), expected)
    images, chosen = images.reshape(50, 4, 7, 3), rng.random(50) < 0.5
    expected = np.where(chosen[:, None, None, None], images[:, :, ::-1], images)
    assert_array_equal(mlp.mirror_images(images, chosen), expected)

"""Training multi-layer perceptrons, and predicting with them."""

import functools
import itertools
import warnings

import numpy as np

from bench import data
from bench.contest import OURS, Family

ALPHA, RATE, BETA_1, BETA_2, EPSILON = 1e-4, 1e-3, 0.9, 0.999, 1e-8


def estimator(library, y, hidden, batch, epochs, activation):
    kind = library.MLPRegressor if y.dtype.kind == "f" else library.MLPClassifier
    options = {"batch_size": batch, "max_iter": epochs, "n_iter_no_change": epochs}
    return kind(hidden_layer_sizes=hidden, activation=activation, random_state=0, **options)


def fit_with(library, X, y, **options):
    model = estimator(library, y, **options)
    return lambda: model.fit(X, y).loss_


def ours(threads, **inputs):
    from fastml import neural_network

    return fit_with(neural_network, **inputs)


def scikit_learn(threads, **inputs):
    from sklearn import neural_network

    return fit_with(neural_network, **inputs)


def jax_scores(layers, X, activation):
    import jax

    function = {"relu": jax.nn.relu, "tanh": jax.numpy.tanh, "logistic": jax.nn.sigmoid}[activation]
    for weights, biases in layers[:-1]:
        X = function(X @ weights + biases)
    return X @ layers[-1][0] + layers[-1][1]


@functools.cache
def jax_epoch(activation):
    """One jitted call scans all the batches of an epoch."""
    import jax
    import jax.numpy as jnp

    def loss(layers, X, y):
        scores = jax_scores(layers, X, activation)
        if y.dtype.kind == "f":
            losses = 0.5 * (scores[:, 0] - y) ** 2
        elif scores.shape[1] == 1:
            losses = jax.nn.softplus(scores[:, 0]) - y * scores[:, 0]
        else:
            losses = -(
                jax.nn.one_hot(y, scores.shape[1], dtype=X.dtype) * jax.nn.log_softmax(scores)
            ).sum(1)
        return losses.mean() + 0.5 * ALPHA * sum((w * w).sum() for w, _ in layers) / len(X)

    def step(state, X, y):
        layers, means, squares, t = state
        value, gradients = jax.value_and_grad(loss)(layers, X, y)
        means = jax.tree.map(lambda m, g: BETA_1 * m + (1 - BETA_1) * g, means, gradients)
        squares = jax.tree.map(lambda v, g: BETA_2 * v + (1 - BETA_2) * g * g, squares, gradients)
        rate = RATE * jnp.sqrt(1 - BETA_2**t) / (1 - BETA_1**t)
        layers = jax.tree.map(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v) + EPSILON), layers, means, squares
        )
        return (layers, means, squares, t + 1), value

    @functools.partial(jax.jit, donate_argnums=0)
    def epoch(state, X, y, batches):
        state, values = jax.lax.scan(
            lambda state, rows: step(state, X[rows], y[rows]), state, batches
        )
        return state, values.mean()

    return epoch


def jax_training(threads, X, y, hidden, batch, epochs, activation):
    import jax

    jax.config.update("jax_enable_x64", X.dtype == np.float64)
    n_classes = 1 if y.dtype.kind == "f" else y.max() + 1
    sizes = X.shape[1], *hidden, n_classes if n_classes > 2 else 1
    inputs, targets = jax.device_put((X, y))

    def fit(epochs=epochs):
        random, layers, order = np.random.RandomState(0), [], np.arange(len(X), dtype=np.int32)
        for shape in itertools.pairwise(sizes):
            bound = np.sqrt((2 if activation == "logistic" else 6) / sum(shape))
            layers.append(
                [random.uniform(-bound, bound, s).astype(X.dtype) for s in (shape, shape[1])]
            )
        state = layers, *(jax.tree.map(np.zeros_like, layers) for _ in range(2)), X.dtype.type(1)
        for _ in range(epochs):
            random.shuffle(order)
            state, loss = jax_epoch(activation)(
                state, inputs, targets, order.reshape(-1, batch).copy()
            )
        return float(loss)

    fit(2)
    return fit


def training(source, dtype, hidden, batch, epochs, n_rows=None, activation="relu"):
    """Rows are cut to whole batches, which a scan needs."""

    def make():
        X, y = source()
        n = min(n_rows or len(X), len(X)) // batch * batch
        X = X if source is data.fashion_mnist else data.standardised(X)
        y = (
            data.standardised(np.log(y)).astype(dtype)
            if source is data.diamonds
            else y.astype(np.int32)
        )
        options = {"hidden": hidden, "batch": batch, "epochs": epochs, "activation": activation}
        return {"X": X[:n].astype(dtype), "y": y[:n], **options}

    return make


def normal():
    """Five classes that a random quadratic separates."""
    X = data.normal(30_000, 37)
    return X, ((X @ data.normal(37, 5, seed=1)) ** 2).argmax(axis=1)


def prediction(source, dtype, hidden):
    def make():
        from sklearn import neural_network

        X, y = source()
        X = X.astype(dtype) if source is data.fashion_mnist else data.standardised(X).astype(dtype)
        with warnings.catch_warnings(action="ignore"):
            peer = estimator(neural_network, y, hidden, 200, 1, "relu").fit(X[:1500], y[:1500])
        return {"peer": peer, "X": X, "seen": (X[:1500], y[:1500])}

    return make


def our_prediction(threads, peer, X, seen):
    from fastml.neural_network import MLPClassifier

    model = MLPClassifier(**peer.get_params()).fit(*seen)
    for mine, theirs in zip(
        model.coefs_ + model.intercepts_, peer.coefs_ + peer.intercepts_, strict=True
    ):
        mine[...] = theirs
    return lambda: model.predict_proba(X)


def scikit_learn_prediction(threads, peer, X, seen):
    return lambda: peer.predict_proba(X)


def jax_prediction(threads, peer, X, seen):
    import jax

    jax.config.update("jax_enable_x64", X.dtype == np.float64)
    layers = jax.device_put(list(zip(peer.coefs_, peer.intercepts_, strict=True)))
    forward = jax.jit(lambda layers, X: jax.nn.softmax(jax_scores(layers, X, "relu")))
    forward(layers, X)
    return lambda: np.asarray(forward(layers, X))


def probability_error(result, peer, X, seen):
    return np.abs(result[:500] - peer.predict_proba(X[:500])).max()


fashion = data.fashion_mnist
TRAINING = {
    "digits, 64-100-10, batch 200, float64": training(data.digits, "f8", (100,), 200, 30),
    "digits, 64-30-10, batch 32, 2 epochs, float32": training(data.digits, "f4", (30,), 32, 2),
    "letter, 16-64-64-26, batch 200, float32": training(data.letter, "f4", (64, 64), 200, 8),
    "letter, 16-128-128-26, batch 512, float64": training(data.letter, "f8", (128, 128), 512, 3),
    "magic, 10-100-1, batch 16, float32": training(data.magic, "f4", (100,), 16, 2),
    "diamonds, 6-50-50-1, tanh, batch 128, float64": training(
        data.diamonds, "f8", (50, 50), 128, 2, None, "tanh"
    ),
    "normal, 37-90-45-5, logistic, batch 75, float32": training(
        normal, "f4", (90, 45), 75, 3, None, "logistic"
    ),
    "Fashion-MNIST, 784-100-10, batch 200, float32": training(fashion, "f4", (100,), 200, 2),
    "Fashion-MNIST, 784-256-128-10, batch 128, float32": training(
        fashion, "f4", (256, 128), 128, 1
    ),
    "Fashion-MNIST, 784-256-128-10, batch 32, float64": training(
        fashion, "f8", (256, 128), 32, 1, 10_000
    ),
    "Fashion-MNIST, 784-1024-1024-10, batch 512, float32": training(
        fashion, "f4", (1024, 1024), 512, 1, 25_000
    ),
}

FAMILIES = [
    Family(
        key="mlp",
        title="MLP training",
        target=2,
        method="`fit` with Adam, for a fixed number of epochs from the same weights, in the same "
        "order. JAX runs each epoch as one `scan` inside `jit`, compiled, with its data in place "
        "beforehand. Quality is the logarithm of the last epoch's loss.",
        contenders={OURS: ours, "jax": jax_training, "scikit-learn": scikit_learn},
        cases=TRAINING,
        loss=lambda result, **inputs: np.log(result),
        slack=0.02,
        first_calls={
            "MLPClassifier": "from {library}.neural_network import MLPClassifier\n"
            "MLPClassifier(max_iter=5).fit(np.eye(5), [0, 1, 2, 0, 1]).predict(np.eye(5))"
        },
    ),
    Family(
        key="mlp_predict",
        title="MLP prediction",
        target=2,
        method="`predict_proba` with the same weights, from and to NumPy arrays. Quality is the "
        "largest difference from scikit-learn's probabilities.",
        contenders={
            OURS: our_prediction,
            "jax": jax_prediction,
            "scikit-learn": scikit_learn_prediction,
        },
        cases={
            "digits, 64-100-10, 1,797 rows, float64": prediction(data.digits, "f8", (100,)),
            "letter, 16-64-64-26, 20,000 rows, float32": prediction(data.letter, "f4", (64, 64)),
            "Fashion-MNIST, 784-256-128-10, 60,000 rows, float32": prediction(
                fashion, "f4", (256, 128)
            ),
        },
        loss=probability_error,
        slack=1e-5,
    ),
]

"""What dropout and augmentation do for a network that is far too large for its 5,000 images.

Run `python -m examples.overfitting` in a checkout, with Debian's `dataset-fashion-mnist` installed.
It takes about 15 seconds.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from bench.data import fashion_mnist
from fastml.neural_network import GaussianNoise, ImageFlip, ImageShift, MLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)  # Every run gets the same 100 epochs.

(X, y), (X_test, y_test) = fashion_mnist(), fashion_mnist("t10k")
X, y, X_test = np.float32(X[:5000]), y[:5000], np.float32(X_test)

COMMON = {"hidden_layer_sizes": (256, 128), "max_iter": 100, "n_iter_no_change": 100}
REMEDIES = {
    "none": {},
    "dropout 0.5": {"dropout": 0.5},
    "dropout 0.7": {"dropout": 0.7},
    "noise 0.3": {"augment": GaussianNoise(0.3)},
    "shift and flip": {"augment": [ImageShift((28, 28)), ImageFlip((28, 28))]},
    "early stopping": {"early_stopping": True},
}

print(f"{'Remedy':16}{'training error':>16}{'test error':>12}{'gap':>8}{'test loss':>11}")
for name, options in REMEDIES.items():
    model = MLPClassifier(random_state=0, **COMMON, **options).fit(X, y)
    training, test = 1 - model.score(X, y), 1 - model.score(X_test, y_test)
    loss = log_loss(y_test, model.predict_proba(X_test))
    print(f"{name:16}{training:16.1%}{test:12.1%}{test - training:8.1%}{loss:11.2f}")

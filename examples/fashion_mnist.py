"""Fashion-MNIST with ReLU units, without and with dropout and augmentation.

Run `python -m examples.fashion_mnist` in a checkout, with Debian's `dataset-fashion-mnist`
installed. It takes about 30 seconds.
"""

import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bench.data import fashion_mnist
from fastml.neural_network import ImageFlip, MLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)  # The epochs are fixed in advance.

(X, y), (X_test, y_test) = fashion_mnist(), fashion_mnist("t10k")
X, X_test = np.float32(X), np.float32(X_test)

FLIPS, WIDE = ImageFlip((28, 28), probability=0.2), {"hidden_layer_sizes": (256, 128)}
RECIPES = {
    "100 units": {},
    "100 units, dropout 0.1, flips": {"dropout": 0.1, "augment": FLIPS},
    "256 and 128 units": WIDE,
    "256 and 128 units, dropout 0.2, flips": {"dropout": 0.2, "augment": FLIPS, **WIDE},
}

print(f"{'Test accuracy':40}{'40 epochs':>10}{'5 more, slower':>16}{'seconds':>9}")
for name, options in RECIPES.items():
    start = time.perf_counter()
    model = MLPClassifier(max_iter=40, warm_start=True, random_state=0, **options)
    early = model.fit(X, y).score(X_test, y_test)
    model.set_params(max_iter=5, learning_rate_init=1e-4)
    late = model.fit(X, y).score(X_test, y_test)
    print(f"{name:40}{early:10.3f}{late:16.3f}{time.perf_counter() - start:9.1f}")

"""What dropout and augmentation do for a network that is far too large for its 300 digits.

Run `python examples/overfitting.py`. It takes a few seconds once compiled.
"""

import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from fastml.neural_network import GaussianNoise, ImageShift, MLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)  # Every run gets the same 300 epochs.

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(np.float32(X / 16), y, train_size=300, random_state=0)

COMMON = {"hidden_layer_sizes": (256, 128), "max_iter": 300, "n_iter_no_change": 300}
REMEDIES = {
    "none": {},
    "dropout 0.5": {"dropout": 0.5},
    "noise 0.2": {"augment": GaussianNoise(0.2)},
    "shifts": {"augment": ImageShift((8, 8), 1)},
    "early stopping": {"early_stopping": True},
}

print(f"{'Remedy':16}{'training error':>16}{'test error':>12}{'test loss':>11}")
for name, options in REMEDIES.items():
    model = MLPClassifier(random_state=0, **COMMON, **options).fit(X, y)
    training, test = 1 - model.score(X, y), 1 - model.score(X_test, y_test)
    loss = log_loss(y_test, model.predict_proba(X_test))
    print(f"{name:16}{training:16.1%}{test:12.1%}{loss:11.2f}")

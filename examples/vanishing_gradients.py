"""A deep sigmoid network stalls on handwritten digits. ReLU and pretraining both train it.

Run `python examples/vanishing_gradients.py`. It takes a few seconds once compiled.
"""

import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from fastml.neural_network import MLPClassifier

warnings.simplefilter("ignore", ConvergenceWarning)  # Every run gets the same 60 epochs.

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(np.float32(X / 16), y, random_state=0)

COMMON = {"hidden_layer_sizes": (64,) * 8, "batch_size": 32, "max_iter": 60, "n_iter_no_change": 60}
SGD = {"solver": "sgd", "learning_rate_init": 0.02}
VARIANTS = {
    "sigmoid, SGD": {"activation": "logistic", **SGD},
    "sigmoid, Adam": {"activation": "logistic"},
    "sigmoid, SGD, pretrained 30 epochs": {"activation": "logistic", "pretrain_epochs": 30, **SGD},
    "sigmoid, SGD, pretrained 100 epochs": {
        "activation": "logistic",
        "pretrain_epochs": 100,
        **SGD,
    },
    "ReLU, SGD": {"activation": "relu", **SGD},
}

print(f"{'Eight hidden layers':38}{'first / last gradient':>22}{'test accuracy':>15}")
for name, options in VARIANTS.items():
    model = MLPClassifier(random_state=0, **COMMON, **options).fit(X_train, y_train)
    first, *_, last = model.gradient_norms_[0]
    print(f"{name:38}{first / last:22.1g}{model.score(X_test, y_test):15.3f}")

"""Gaussian mixtures."""

import importlib
from functools import partial

from bench import data
from bench.contest import OURS, Family


def scikit_style(library, threads, X, k, kind):
    model = importlib.import_module(f"{library}.mixture").GaussianMixture
    return lambda: model(k, covariance_type=kind, reg_covar=1e-4, max_iter=20, random_state=0).fit(
        X
    )


def case(X, k, kind, dtype):
    return {"X": data.standardised(X).astype(dtype), "k": k, "kind": kind}


CASES = {
    "blobs 501 x 2, 3 full, float64": lambda: case(data.blobs(501, 2, 3, 0.5), 3, "full", "f8"),
    "digits 1,797 x 64, 10 full, float64": lambda: case(data.digits()[0], 10, "full", "f8"),
    "magic 19,020 x 10, 7 full, float64": lambda: case(data.magic()[0], 7, "full", "f8"),
    "letter 20,000 x 16, 26 tied, float64": lambda: case(data.letter()[0], 26, "tied", "f8"),
    "cities 50,000 x 2, 50 spherical, float64": lambda: case(
        data.sample(data.cities(), 50_000), 50, "spherical", "f8"
    ),
    "photograph 273,280 x 3, 8 full, float32": lambda: case(data.photograph(), 8, "full", "f4"),
    "blobs 30,001 x 39, 32 diagonal, float32": lambda: case(
        data.blobs(30_001, 39, 50, 2), 32, "diag", "f4"
    ),
    "blobs 10,001 x 200, 5 full, float32": lambda: case(
        data.blobs(10_001, 200, 20, 3), 5, "full", "f4"
    ),
}
FAMILIES = [
    Family(
        key="mixture",
        title="Gaussian mixtures",
        target=5,
        method="`GaussianMixture.fit` on standardised data, from the same k-means seed, for up "
        "to 20 steps. Quality is the mean log-likelihood for each feature.",
        contenders={
            OURS: partial(scikit_style, "fastml"),
            "scikit-learn": partial(scikit_style, "sklearn"),
        },
        cases=CASES,
        loss=lambda model, X, **_: -model.score(X) / X.shape[1],
        slack=0.005,
        first_calls={
            "GaussianMixture": "from {library}.mixture import GaussianMixture\n"
            "GaussianMixture(2).fit(np.eye(5))"
        },
    )
]

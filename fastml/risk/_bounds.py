"""Upper bounds on the true risk, each of which holds with probability at least 1 - delta.

The chance is over the draw of the sample. No bound exceeds 1, which is true of any such risk.
"""

import math

from scipy.special import betainccinv

from fastml._core.parameters import check_integer, check_real


def finite_class_bound(
    empirical_risk: float, *, n_samples: int, n_hypotheses: int, delta: float = 0.05
) -> float:
    """Bound the risk of a model picked, in any way, from a finite set.

    Hoeffding's one-sided inequality, with a union bound over the set, gives
    ``empirical_risk + sqrt((log(n_hypotheses) + log(1 / delta)) / (2 * n_samples))``.

    It assumes that the samples are independent draws from the distribution of future data, that
    the loss lies in [0, 1], and that the set was fixed before the samples were seen.

    Parameters
    ----------
    empirical_risk : float
        The model's mean loss on the samples, from 0 to 1.
    n_samples : int
    n_hypotheses : int
        The size of the set. It may be of any size, such as ``2**1000``.
    delta : float, default=0.05
        The chance that the bound fails.

    Returns
    -------
    float
        At most 1.

    Examples
    --------
    >>> round(finite_class_bound(0.1, n_samples=1000, n_hypotheses=100), 4)
    0.1616
    """
    risk, n_samples, delta = _check(empirical_risk, n_samples, delta)
    if not (type(n_hypotheses) is int and n_hypotheses > 0):  # Python's integers have no limit.
        n_hypotheses = check_integer("n_hypotheses", n_hypotheses, at_least=1)
    return min(1.0, risk + math.sqrt((math.log(n_hypotheses) - math.log(delta)) / (2 * n_samples)))


def vc_bound(
    empirical_risk: float, *, n_samples: int, vc_dimension: int, delta: float = 0.05
) -> float:
    """Bound the error rate of a classifier picked, in any way, from a class of given VC dimension.

    With n samples and dimension d, the bound is
    ``empirical_risk + sqrt(2 * d * log(e * n / d) / n) + sqrt(log(1 / delta) / (2 * n))``. It
    follows from the class's Rademacher complexity, by Massart's lemma and Sauer's.

    It assumes two classes and the 0-1 loss, that the samples are independent draws from the
    distribution of future data, and that the class was fixed before they were seen.

    Parameters
    ----------
    empirical_risk : float
        The share of the samples that the classifier gets wrong.
    n_samples : int
    vc_dimension : int
        For linear classifiers with an intercept, the number of features plus 1.
    delta : float, default=0.05
        The chance that the bound fails.

    Returns
    -------
    float
        At most 1. It takes several times `vc_dimension` samples to get below that.

    Examples
    --------
    >>> round(vc_bound(0.1, n_samples=10_000, vc_dimension=3), 4)
    0.1862
    """
    risk, n_samples, delta = _check(empirical_risk, n_samples, delta)
    dimension = min(n_samples, check_integer("vc_dimension", vc_dimension, at_least=1))
    log_growth = dimension * (1 + math.log(n_samples / dimension))
    gap = math.sqrt(2 * log_growth / n_samples) + math.sqrt(-math.log(delta) / (2 * n_samples))
    return min(1.0, risk + gap)


def holdout_bound(empirical_risk: float, *, n_samples: int, delta: float = 0.05) -> float:
    """Bound a classifier's error rate from its errors on a test set, by the exact binomial tail.

    The bound is the largest rate at which so few errors still have a chance of `delta`: the upper
    end of a one-sided Clopper-Pearson interval.

    It assumes the 0-1 loss, that the test samples are independent draws from the distribution of
    future data, and that they played no part in fitting or choosing the classifier.

    Parameters
    ----------
    empirical_risk : float
        The share of the test samples that the classifier gets wrong. If that is not a whole number
        of samples, it is rounded up.
    n_samples : int
        The size of the test set.
    delta : float, default=0.05
        The chance that the bound fails.

    Returns
    -------
    float

    Examples
    --------
    >>> round(holdout_bound(0.0, n_samples=100), 4)
    0.0295
    """
    risk, n_samples, delta = _check(empirical_risk, n_samples, delta)
    # A share that was worked out in float32, or as 1 - accuracy, may be a hair too high.
    n_errors = math.ceil(risk * n_samples - min(0.25, 1e-7 * n_samples))
    if n_errors == n_samples:
        return 1.0
    return float(betainccinv(n_errors + 1, n_samples - n_errors, delta))


def _check(empirical_risk: float, n_samples: int, delta: float) -> tuple[float, int, float]:
    return (
        check_real("empirical_risk", empirical_risk, at_least=0, at_most=1),
        check_integer("n_samples", n_samples, at_least=1),
        check_real("delta", delta, above=0, below=1),
    )

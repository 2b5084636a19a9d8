"""Checks of single parameters. Each returns a plain Python value, or raises and names the cause."""

import math
import operator
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

type Seed = int | np.random.RandomState | np.random.Generator | None

_RELATIONS = {
    "at least": operator.ge,
    "above": operator.gt,
    "at most": operator.le,
    "below": operator.lt,
}


def _refusal(name: str, value: object, wanted: str, limits: dict[str, float | None]) -> ValueError:
    stated = " and ".join(
        f"{words} {limit}" for words, limit in limits.items() if limit is not None
    )
    return ValueError(f"{name} must be {wanted}{stated and ', '}{stated}; got {value!r}.")


def _within(value: float, limits: dict[str, float | None]) -> bool:
    return all(limit is None or _RELATIONS[words](value, limit) for words, limit in limits.items())


def saturating_float(number: Any) -> float:
    """`float`, except that an integer too large becomes infinity, for a later check to name."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def check_integer(
    name: str, value: object, *, at_least: int | None = None, at_most: int | None = None
) -> int:
    if type(value) is int or isinstance(value, np.integer):
        number = int(value)
        if abs(number) >= 2**63:
            raise ValueError(f"{name} must fit in 64 bits; got {value!r}.")
        if (at_least is None or number >= at_least) and (at_most is None or number <= at_most):
            return number
    raise _refusal(name, value, "an integer", {"at least": at_least, "at most": at_most})


def check_real(
    name: str,
    value: object,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    allow_infinite: bool = False,
) -> float:
    limits = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    if isinstance(value, Real) and not isinstance(value, bool):
        number = saturating_float(value)
        if (math.isfinite(number) or (allow_infinite and math.isinf(number))) and _within(
            number, limits
        ):
            return number
    raise _refusal(name, value, "a number" if allow_infinite else "a finite number", limits)


def check_flag(name: str, value: object) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_random_state(seed: Seed) -> np.random.RandomState:
    """The stream that scikit-learn would draw from, so that a seed gives the same start in both."""
    if seed is None:
        return np.random.mtrand._rand
    if isinstance(seed, np.random.RandomState):
        return seed
    if isinstance(seed, np.random.Generator):
        return np.random.RandomState(seed.bit_generator)
    return np.random.RandomState(check_integer("random_state", seed, at_least=0, at_most=2**32 - 1))

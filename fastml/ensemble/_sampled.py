"""The engine of bagging and forests: sample, fit the members, and average them."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Array, Data, Floats, Indices, as_weights
from fastml._core.one_read import log_or_minus_infinity
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import Seed, check_flag, check_random_state
from fastml._core.progress import warn
from fastml._core.scoring import ClassifierMixin, RegressorMixin, accuracy, r_squared
from fastml.kernels import trees
from fastml.tree._base import Targets, Training, squeezed
from fastml.tree._columns import Rows
from fastml.tree._rules import count_or_share

from ._base import _Ensemble
from ._fitting import AnyFitter, Plan, TreeFitter
from ._members import answer, in_turn, part_of
from ._sampling import RowSampler

MOST_DRAWS, MOST_DRAWS_EACH = 10**6, 100  # A bootstrap may take the greater.


class _Sampled(_Ensemble):
    max_samples: float | None
    bootstrap: bool
    oob_score: Any
    warm_start: bool
    n_jobs: int | None
    random_state: Seed
    verbose: int
    _seeds: list[int]
    _sampler: tuple[Any, ...]

    def _plan(self, seed: int) -> Plan:
        return Plan(seed, None, {})

    def _features(self) -> list[Indices]:
        """The columns that each member reads."""
        return [np.arange(self.n_features_in_)] * len(self.estimators_)

    def _check_data(self, data: Data) -> None:
        """Refuse what the parameters cannot be honoured on, before any member is fitted."""

    def _row_weights(self, sample_weight: Data, targets: Targets) -> Floats:
        return as_weights(sample_weight, len(targets.y))

    def _finish(self, plans: list[Plan], data: Data, targets: Targets, weights: Floats) -> None:
        """Record what else is learnt. `plans` are those of the members just added."""

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the members. A bootstrap draws each row in proportion to its `sample_weight`."""
        n_members = self._n_members()
        is_warm = check_flag("warm_start", self.warm_start) and hasattr(self, "estimators_")
        kept = self.estimators_ if is_warm else []
        if n_members < len(kept):
            raise ValueError(
                f"n_estimators={n_members} must be at least the {len(kept)} members that "
                "warm_start keeps."
            )
        if n_members == len(kept):
            warn("With warm_start, and n_estimators no larger, fit adds no members.")
        for name in [name for name in vars(self) if name.startswith("oob_") and name[-1] == "_"]:
            delattr(self, name)

        with threads_for_jobs(self.n_jobs):
            data, targets = self._learn_more(X, y) if is_warm else self._learn(X, y)
            self._check_data(data)
            sampler = self._sampler_for(self._row_weights(sample_weight, targets))
            seeds = (
                check_random_state(self.random_state).randint(2**31 - 1, size=n_members).tolist()
            )
            plans = [self._plan(seed) for seed in seeds[len(kept) :]]
            fitter: TreeFitter | AnyFitter
            if isinstance(data, Rows):
                fitter = TreeFitter(self.estimator_, sampler, Training.of(data, targets, self))
            else:
                fitter = AnyFitter(self.estimator_, sampler, data, targets.as_given())
            self.estimators_ = kept + (fitter.fit_all(plans, self.verbose) if plans else [])
            self._seeds = (self._seeds[: len(kept)] if is_warm else []) + seeds[len(kept) :]
            self._sampler = sampler.state
            weights = as_weights(sample_weight, sampler.n_rows)
            self._finish(plans, data, targets, weights)
            if self.oob_score:
                self._score_out_of_bag(data, targets, weights)
        return self

    def _wants_out_of_bag(self) -> str | None:
        """The name of a parameter that needs rows to be left out."""
        return (
            "oob_score"
            if callable(self.oob_score) or check_flag("oob_score", self.oob_score)
            else None
        )

    def _sampler_for(self, weights: Floats) -> RowSampler:
        replace = check_flag("bootstrap", self.bootstrap)
        n_present = n_draws = int(np.count_nonzero(weights))
        if self.max_samples is not None:
            most = max(MOST_DRAWS, MOST_DRAWS_EACH * n_present) if replace else n_present
            n_draws = max(
                1, int(count_or_share("max_samples", self.max_samples, n_present, at_most=most))
            )
        if (name := self._wants_out_of_bag()) and not replace and n_draws == n_present:
            raise ValueError(f"{name} needs rows that are left out, as with bootstrap=True.")
        return RowSampler(
            len(weights), n_draws, replace, None if (weights == 1).all() else weights.copy()
        )

    @property
    def estimators_samples_(self) -> list[Indices]:
        """Each member's rows, as often as it drew them. They are drawn again from its seed."""
        self._require_fitted()
        return list(map(RowSampler(*self._sampler).rows, self._seeds))

    def _left_out(self) -> Iterator[Indices]:
        return map(RowSampler(*self._sampler).left_out, self._seeds)

    def _method(self) -> str:
        """What is averaged."""
        is_soft = hasattr(self, "classes_") and hasattr(self.estimators_[0], "predict_proba")
        return "predict_proba" if is_soft else "predict"

    def _pack(self) -> trees.Forest:
        grown = [member._tree for member in self.estimators_]
        return trees.pack(grown, self._features(), as_shares=hasattr(self, "classes_"))

    def _average(self, X: Data, method: str | None = None, *, winner_only: bool = False) -> Floats:
        with threads_for_jobs(self.n_jobs):
            data = self._read(X)
            if isinstance(data, Rows):
                total = trees.sum_leaves(self._packed(), *data, winner_only=winner_only)
            else:
                classes = getattr(self, "classes_", None)
                task = partial(_answer_on_columns, data, method or self._method(), classes)
                members = list(zip(self.estimators_, self._features(), strict=False))
                total = np.asarray(sum(in_turn(task, members), np.float64(0)))
        if not winner_only:
            total /= len(self.estimators_)
        return total

    def _score_out_of_bag(self, data: Data, targets: Targets, weights: Floats) -> None:
        y, classes = targets
        sums = np.zeros(y.shape if classes is None else (len(y), len(classes)))
        counts = np.zeros(len(y))
        members = zip(self.estimators_, self._features(), self._left_out(), strict=True)
        for member, features, rows in members:
            counts[rows] += 1
            if isinstance(data, Rows):
                trees.add_leaves(member._pack(features), *data, rows, sums)
            elif len(rows):
                sums[rows] += answer(member, part_of(data, rows, features), self._method(), classes)
        is_judged = counts > 0
        if n_unjudged := np.count_nonzero(weights[~is_judged]):
            warn(
                f"Some inputs do not have OOB scores: {n_unjudged} rows were in every member's "
                "sample. Their predictions are NaN, and oob_score_ omits them. Use more members."
            )
        means = sums / np.where(is_judged, counts, np.nan)[:, None]
        if classes is None:
            self.oob_prediction_ = predicted = squeezed(means)
        else:
            self.oob_decision_function_, predicted = means, classes.take(sums.argmax(axis=1))
        metric = partial(
            r_squared if classes is None else accuracy, sample_weight=weights[is_judged]
        )
        metric = self.oob_score if callable(self.oob_score) else metric
        pair = targets.as_given()[is_judged], predicted[is_judged]
        self.oob_score_ = metric(*pair) if is_judged.any() else np.nan


def _answer_on_columns(
    X: Data, method: str, classes: Array | None, member: tuple[Any, Indices]
) -> Floats:
    return answer(member[0], part_of(X, None, member[1]), method, classes)


class _SampledClassifier(ClassifierMixin, _Sampled):
    def predict(self, X: Data) -> Array:
        """The class of highest mean probability. Ties go to the first in `classes_`."""
        codes: Indices = self._average(X, winner_only=True).argmax(axis=1)
        return self.classes_.take(codes)

    def predict_proba(self, X: Data) -> Floats:
        """The mean of the members' probabilities or, if they have none, the shares of the vote."""
        return self._average(X)

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`."""
        return log_or_minus_infinity(self.predict_proba(X))


class _SampledRegressor(RegressorMixin, _Sampled):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Data) -> Floats:
        """The mean of the members' predictions."""
        return squeezed(self._average(X))

"""Boosting by reweighting: SAMME, by Zhu, Zou, Rosset and Hastie (2009).

With K classes, a member whose weighted error is e gets a say of

    learning_rate * (log((1 - e) / e) + log(K - 1))

and the weight of each row that it got wrong is multiplied by the exponential of that.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Array, Data, Floats, Indices, as_weights
from fastml._core.parameters import Seed, check_random_state, check_real
from fastml._core.scoring import ClassifierMixin, accuracy
from fastml.kernels import trees
from fastml.tree import DecisionTreeClassifier
from fastml.tree._base import Targets, Training
from fastml.tree._columns import Rows
from fastml.tree._rules import rules_for
from fastml.tree._trees import grow

from ._base import _Ensemble
from ._members import codes_of, in_turn, require_weights, seeded_copy

EPSILON = float(np.finfo(np.float64).eps)


@dataclass(repr=False, eq=False)
class AdaBoostClassifier(ClassifierMixin, _Ensemble):
    """A weighted vote of classifiers, each fitted with more weight on the last one's mistakes.

    Parameters
    ----------
    estimator : classifier, optional
        Its `fit` must take `sample_weight`. By default, a tree of one split, which takes NaN and
        the text and category columns of a frame.
    n_estimators : int, default=50
        Boosting stops sooner at a member that is perfect, or no better than chance.
    learning_rate : float, default=1
        Scales each member's say.
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_classes_, n_outputs_ : int
    estimator_ : estimator
        The unfitted member that the others are copies of.
    estimators_ : list
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        Each member's say and weighted error: 0 and 1 for rounds that never ran.
    feature_importances_ : ndarray of shape (n_features,)
        The members' importances, averaged by their say.
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], list("aabbaa")
    >>> model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    >>> [round(score, 2) for score in model.staged_score(X, y)]
    [0.67, 0.67, 1.0]
    """

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    random_state: Seed = None

    def _template(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the members one after another, starting from `sample_weight`."""
        n_rounds = self._n_members()
        rate = check_real("learning_rate", self.learning_rate, above=0)
        data, targets = self._learn(X, y)
        require_weights(self.estimator_, "which boosting needs")
        weights = as_weights(sample_weight, len(targets.y))
        n_classes = np.count_nonzero(np.bincount(targets.y, weights))
        fit_member, floors = self._fitter(data, targets, weights), EPSILON * (weights > 0)
        weights = weights / weights.max()

        members: list[Any] = []
        says, errors = np.zeros(n_rounds), np.ones(n_rounds)
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=n_rounds).tolist()
        for turn, seed in enumerate(seeds):
            weights = np.maximum(weights / weights.sum(), floors)  # No row fades for good.
            fit_member(member := seeded_copy(self.estimator_, seed), weights)
            is_wrong = _predict_codes(data, self.classes_, member) != targets.y
            on_wrong = weights * is_wrong
            error = on_wrong.sum() / weights.sum()
            if error > 0 and error >= 1 - 1 / n_classes:
                if not members:
                    raise ValueError(
                        "The first member is no better than random, so cannot be boosted."
                    )
                break
            members.append(member)
            errors[turn] = error
            says[turn] = rate * math.log((1 - error) / error * (n_classes - 1)) if error else 1
            if not error:
                break
            # Shrinking the other rows is the same after scaling, and cannot overflow.
            weights = on_wrong + (weights - on_wrong) * math.exp(-says[turn])
        self.estimators_, self.estimator_weights_, self.estimator_errors_ = members, says, errors
        return self

    def _fitter(
        self, data: Data, targets: Targets, weights: Floats
    ) -> Callable[[Any, Floats], Any]:
        if not isinstance(data, Rows):
            labels = targets.as_given()
            return lambda member, weights: member.fit(data, labels, sample_weight=weights)
        rules = rules_for(self.estimator_, int(np.count_nonzero(weights)), self.n_features_in_)
        training = Training.of(data, targets, self)
        grower = training.grower()
        return lambda member, weights: grow([member], training, grower, [weights], rules)

    @property
    def feature_importances_(self) -> Floats:
        """The members' importances, averaged by their say."""
        self._require_fitted()
        each = [member.feature_importances_ for member in self.estimators_]
        return np.asarray(np.average(each, axis=0, weights=self._says()))

    def _says(self) -> Floats:
        return self.estimator_weights_[: len(self.estimators_)]

    def _pack(self) -> trees.Forest:
        pairs = zip(self.estimators_, self._says(), strict=True)
        voters = [trees.as_voter(member._tree, say) for member, say in pairs]
        return trees.pack(voters, [np.arange(self.n_features_in_)] * len(voters), as_shares=False)

    def _stages(self, data: Data) -> Iterator[Floats]:
        """Each class's votes so far, in one array that is added to."""
        task, votes = partial(_predict_codes, data, self.classes_), None
        for codes, say in zip(in_turn(task, self.estimators_), self._says(), strict=True):
            votes = np.zeros((len(codes), self.n_classes_)) if votes is None else votes
            votes[np.arange(len(codes)), codes] += say
            yield votes

    def _votes(self, X: Data) -> Floats:
        data = self._read(X)
        if isinstance(data, Rows):
            return trees.sum_leaves(self._packed(), *data)
        *_, votes = self._stages(data)
        return votes

    def _margins(self, votes: Floats) -> Floats:
        """A vote counts 1 for its class and -1 / (K - 1) for each other, over the total say."""
        shares = votes / votes.sum(axis=1, keepdims=True)
        return np.asarray((shares * self.n_classes_ - 1) / max(1, self.n_classes_ - 1))

    def _decisions(self, votes: Floats) -> Floats:
        margins = self._margins(votes)
        return margins[:, 1] - margins[:, 0] if self.n_classes_ == 2 else margins

    def _logits(self, votes: Floats) -> Floats:
        return self._margins(votes) / max(1, self.n_classes_ - 1)

    def predict(self, X: Data) -> Array:
        """The class with the most weighted votes. Ties go to the first in `classes_`."""
        codes: Indices = self._votes(X).argmax(axis=1)
        return self.classes_.take(codes)

    def decision_function(self, X: Data) -> Floats:
        """Each class's margin or, with two classes, the second's lead."""
        return self._decisions(self._votes(X))

    def predict_proba(self, X: Data) -> Floats:
        """The softmax of the margins over K - 1. It ranks well, but is far from calibrated."""
        return softmax(self._logits(self._votes(X)), axis=1)

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`."""
        return log_softmax(self._logits(self._votes(X)), axis=1)

    def staged_predict(self, X: Data) -> Iterator[Array]:
        """`predict` after each round."""
        return (self.classes_.take(votes.argmax(axis=1)) for votes in self._stages(self._read(X)))

    def staged_decision_function(self, X: Data) -> Iterator[Floats]:
        """`decision_function` after each round."""
        return map(self._decisions, self._stages(self._read(X)))

    def staged_predict_proba(self, X: Data) -> Iterator[Floats]:
        """`predict_proba` after each round."""
        return (softmax(self._logits(votes), axis=1) for votes in self._stages(self._read(X)))

    def staged_score(self, X: Data, y: Data, sample_weight: Data = None) -> Iterator[float]:
        """The accuracy after each round."""
        return (accuracy(y, each, sample_weight) for each in self.staged_predict(X))


def _predict_codes(data: Data, classes: Array, member: Any) -> Indices:
    if isinstance(data, Rows):
        return np.asarray(member._codes(data))
    return codes_of(np.asarray(member.predict(data)), classes)

"""Voting: different algorithms on the same data, combined by a vote or an average."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.optimize import nnls
from sklearn.base import TransformerMixin, clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch
from sklearn.utils.metaestimators import available_if

from fastml._core.estimator import Estimator, all_or_nothing
from fastml._core.gate import Array, Data, Floats, as_array, as_vector, as_weights, refuse_lazy
from fastml._core.labels import as_labels, encode_labels
from fastml._core.members import draw_seeds, run_members
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_choice, check_flag
from fastml._core.scoring import ClassifierMixin, RegressorMixin
from fastml.model_selection import cross_validate

from ._members import answer, as_votes, check_member, in_turn, with_member_tags

PARAMETERS = """\
estimators : list of (str, estimator)
        Named members, ours or any others. One that is "drop" is left out.
    weights : array-like of shape (n_estimators,) or "cv", optional
        By default, equal. "cv" finds the non-negative weights, of sum 1, under which the members'
        out-of-fold answers have the least squared error.
    cv : int, splitter or iterable of (train, test), default=5
        The folds for `weights="cv"`.
    n_jobs : int, optional
        The number of threads. By default, all.
    verbose : bool, default=False
        Draw a progress bar."""

ATTRIBUTES = """\
estimators_ : list
    named_estimators_ : Bunch
    weights_ : ndarray
        The weight of each of `estimators_`.
    n_features_in_, feature_names_in_
        Those of the first member."""


@dataclass(repr=False, eq=False)
class _Voting(TransformerMixin, Estimator):  # type: ignore[misc]
    estimators: Sequence[tuple[str, Any]]
    _: KW_ONLY
    weights: Data = None
    cv: Any = 5
    n_jobs: int | None = None
    verbose: bool = False

    def _method(self) -> str:
        """What is asked of the members."""
        return "predict"

    def _learn_targets(self, y: Data) -> Array:
        raise NotImplementedError

    @property
    def named_estimators(self) -> Any:
        """The unfitted members, by name."""
        try:
            return Bunch(**dict(self.estimators))
        except TypeError, ValueError:  # `fit` is the place to object.
            return Bunch()

    @property
    def named_estimators_(self) -> Any:
        """The fitted members, by name."""
        self._require_fitted()
        fitted = iter(self.estimators_)
        return Bunch(
            **{name: next(fitted) if kept else "drop" for name, kept in self._kept.items()}
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also each member by its name, and its parameters as `name__parameter`."""
        params: dict[str, Any] = super().get_params(deep)
        for name, member in self.named_estimators.items() if deep else ():
            params[name] = member
            if hasattr(member, "get_params") and not isinstance(member, type):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set any of `get_params`. A member's name replaces it, with another or with "drop"."""
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self.named_estimators.keys():
            self.estimators = [(name, params.pop(name, old)) for name, old in self.estimators]
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = with_member_tags(super().__sklearn_tags__(), list(self.named_estimators.values()))
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _require_fitted(self) -> None:
        if not hasattr(self, "estimators_"):
            super()._require_fitted()

    def _chosen_members(self) -> list[Any]:
        named = self.named_estimators
        if not named or len(named) != len(self.estimators):
            raise ValueError("estimators must be a list of (name, estimator), with distinct names.")
        if bad := [name for name in named if "__" in name or name in self.get_params(deep=False)]:
            raise ValueError(f"The name {bad[0]!r} contains '__', or is that of a parameter.")
        self._kept = {
            name: not (isinstance(each, str) and each == "drop") for name, each in named.items()
        }
        if not any(self._kept.values()):
            raise ValueError("All estimators are dropped. At least one is required.")
        members = [check_member(self, named[name], name) for name in named if self._kept[name]]
        for member in members:
            if not hasattr(member, self._method()):
                raise ValueError(f"{member!r} has no {self._method()}, which this vote needs.")
        return [clone(member).set_params(**draw_seeds(member)) for member in members]

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit a clone of each member to `X` as it is."""
        refuse_lazy(X, "X")
        members, y = self._chosen_members(), self._learn_targets(y)
        options = (
            {} if sample_weight is None else {"sample_weight": as_weights(sample_weight, len(y))}
        )
        with threads_for_jobs(self.n_jobs):
            if isinstance(self.weights, str):
                check_choice("weights", self.weights, ["cv"])
                self.weights_ = self._learn_weights(members, X, y, options)
            else:
                self.weights_ = self._given_weights()
            task = partial(_fit_member, X, y, options)
            self.estimators_ = run_members(
                task, members, verbose=self.verbose, label="Members", data=X
            )
        for name in "n_features_in_", "feature_names_in_":
            self.__dict__.pop(name, None)
            if hasattr(self.estimators_[0], name):
                setattr(self, name, getattr(self.estimators_[0], name))
        return self

    def _given_weights(self) -> Floats:
        weights = as_weights(self.weights, len(self._kept), "weights")[list(self._kept.values())]
        return np.array(as_weights(weights, len(weights), "weights"))

    def _learn_weights(
        self, members: list[Any], X: Data, y: Array, options: dict[str, Any]
    ) -> Floats:
        folds = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y))
        classes, method = getattr(self, "classes_", None), self._method()
        truth = y[:, None] if classes is None else as_votes(y, classes)
        scale = np.sqrt(options.get("sample_weight", np.ones(1)))[:, None]
        errors = np.empty((len(members), truth.size))
        for member, error in zip(members, errors, strict=True):
            answers = cross_validate(
                member, X, y, cv=folds, scoring=_no_score, params=options, return_predictions=method
            )["predictions"]
            if classes is not None and method == "predict":
                answers = as_votes(answers, classes)
            error[:] = (scale * (answers.reshape(truth.shape) - truth)).ravel()
        return _least_mixture(errors)

    def _answers(self, X: Data) -> list[Floats]:
        self._require_fitted()
        task = partial(answer, X=X, method=self._method(), classes=getattr(self, "classes_", None))
        with threads_for_jobs(self.n_jobs):
            return list(in_turn(task, self.estimators_))

    def _weighted_sum(self, X: Data) -> tuple[Floats, float]:
        """And the total weight. Given weights may be changed without fitting again."""
        answers, total = self._answers(X), np.float64(0)
        if self.weights is None:
            return np.asarray(sum(answers, total)), len(answers)
        weights = self.weights_ if isinstance(self.weights, str) else self._given_weights()
        return np.asarray(sum(map(np.multiply, answers, weights, strict=True), total)), float(
            weights.sum()
        )

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """The names of the columns of `transform`."""
        self._require_fitted()
        if input_features is not None:
            if len(input_features) != getattr(self, "n_features_in_", len(input_features)):
                raise ValueError(
                    f"input_features should have length equal to {self.n_features_in_}."
                )
            known: Data = getattr(self, "feature_names_in_", input_features)
            if list(input_features) != list(known):
                raise ValueError("input_features is not equal to feature_names_in_.")
        prefix = type(self).__name__.lower()
        ends = range(len(self.classes_)) if self._method() == "predict_proba" else [""]
        names = [name for name, kept in self._kept.items() if kept]
        return np.array([f"{prefix}_{name}{end}" for name in names for end in ends], dtype=object)


def _fit_member(X: Data, y: Array, options: dict[str, Any], member: Any) -> Any:
    return member.fit(X, y, **options)


def _no_score(*_: object) -> float:
    return 0.0


def _least_mixture(errors: Floats) -> Floats:
    """The non-negative w of sum 1 that minimises |w @ errors|.

    That is the direction of the non-negative w that minimises |w @ errors|^2 + (sum(w) - 1)^2.
    """
    sizes = np.abs(errors).max(axis=1)
    if not sizes.all():
        return np.asarray((sizes == 0) / np.count_nonzero(sizes == 0))
    factor = np.linalg.qr(errors.T / sizes.min(), mode="r") / np.sqrt(errors.shape[1])
    weights = nnls(np.vstack([factor, np.ones(len(errors))]), np.r_[np.zeros(len(factor)), 1])[0]
    return np.asarray(weights / weights.sum())


def _one_for_each_row(y: Data) -> Array:
    """Members compare the length of `y` with that of `X`, which here may be anything."""
    return as_labels(y, 0 if y is None else len(np.atleast_1d(as_array(y, "y"))) or 1)


@dataclass(repr=False, eq=False, kw_only=True)
class VotingClassifier(ClassifierMixin, _Voting):
    __doc__ = f"""The majority, or the mean probabilities, of different classifiers.

    Parameters
    ----------
    {PARAMETERS}
    voting : {{"hard", "soft"}}, default="hard"
        Whether labels are counted, or probabilities averaged.
    flatten_transform : bool, default=True
        Whether `transform` puts the members' probabilities side by side, or stacks them.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {ATTRIBUTES}

    Examples
    --------
    >>> from fastml.naive_bayes import GaussianNB
    >>> from fastml.tree import DecisionTreeClassifier
    >>> members = [("bayes", GaussianNB()), ("tree", DecisionTreeClassifier())]
    >>> model = VotingClassifier(members, voting="soft").fit([[0], [1], [8], [9]], list("aabb"))
    >>> model.predict([[2], [7]]).tolist()
    ['a', 'b']
    """

    voting: str = "hard"
    flatten_transform: bool = True

    def _method(self) -> str:
        is_soft = check_choice("voting", self.voting, ["hard", "soft"]) == "soft"
        return "predict_proba" if is_soft else "predict"

    def _learn_targets(self, y: Data) -> Array:
        self.classes_, codes = encode_labels(_one_for_each_row(y))
        return self.classes_.take(codes)

    def predict(self, X: Data) -> Array:
        """The class with the most weight. Ties go to the first in `classes_`."""
        codes: Array = self._weighted_sum(X)[0].argmax(axis=1)
        return self.classes_.take(codes)

    @available_if(lambda self: self.voting == "soft")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Floats:
        """The weighted mean of the members' probabilities. Only for soft voting."""
        return np.asarray(np.divide(*self._weighted_sum(X)))

    def transform(self, X: Data) -> Array:
        """Each member's probabilities or, for hard voting, its label's position in `classes_`."""
        if self._method() == "predict":
            return np.column_stack([votes.argmax(axis=1) for votes in self._answers(X)])
        is_flat = check_flag("flatten_transform", self.flatten_transform)
        return (np.hstack if is_flat else np.stack)(self._answers(X))


class VotingRegressor(RegressorMixin, _Voting):
    __doc__ = f"""The plain or weighted average of different regressors.

    Parameters
    ----------
    {PARAMETERS}

    Attributes
    ----------
    {ATTRIBUTES}

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsRegressor
    >>> members = [("one", KNeighborsRegressor(1)), ("two", KNeighborsRegressor(2))]
    >>> VotingRegressor(members, weights=[3, 1]).fit([[0], [1]], [0, 8]).predict([[0]])
    array([1.])
    """

    def _learn_targets(self, y: Data) -> Array:
        targets = _one_for_each_row(y)
        return as_vector(targets, "y", len(targets), dtype=np.float64)

    def predict(self, X: Data) -> Floats:
        """The weighted mean of the members' predictions."""
        return np.asarray(np.divide(*self._weighted_sum(X)))[:, 0]

    def transform(self, X: Data) -> Floats:
        """Each member's predictions, of shape (n_samples, n_estimators)."""
        return np.hstack(self._answers(X))

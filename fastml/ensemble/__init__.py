"""Ensembles: models that differ in rows, features, parameters or algorithm, and their vote."""

from ._bagging import BaggingClassifier, BaggingRegressor
from ._boosting import AdaBoostClassifier
from ._forests import RandomForestClassifier, RandomForestRegressor
from ._voting import VotingClassifier, VotingRegressor

__all__ = [
    "AdaBoostClassifier",
    "BaggingClassifier",
    "BaggingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "VotingClassifier",
    "VotingRegressor",
]

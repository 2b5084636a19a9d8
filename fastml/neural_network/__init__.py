"""Multi-layer perceptrons, and ways to augment their training data."""

from ._augment import GaussianNoise, ImageFlip, ImageShift
from ._classifier import MLPClassifier
from ._regressor import MLPRegressor

__all__ = ["GaussianNoise", "ImageFlip", "ImageShift", "MLPClassifier", "MLPRegressor"]

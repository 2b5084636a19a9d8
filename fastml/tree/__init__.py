"""Decision trees with exact splits, on numbers, categories and missing values."""

from ._export import export_text
from ._trees import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "export_text"]

from ._condensed import CondensedNeighborsClassifier as CondensedNeighborsClassifier
from ._kdtree import KDTree as KDTree
from ._selection import KNeighborsClassifierCV as KNeighborsClassifierCV
from ._selection import KNeighborsRegressorCV as KNeighborsRegressorCV
from ._supervised import KNeighborsClassifier as KNeighborsClassifier
from ._supervised import KNeighborsRegressor as KNeighborsRegressor
from ._unsupervised import NearestNeighbors as NearestNeighbors
from ._unsupervised import kneighbors_graph as kneighbors_graph

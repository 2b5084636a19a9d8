from ._curves import explained_variance as explained_variance
from ._curves import training_curves as training_curves
from ._curves import validation_curve as validation_curve
from ._dendrogram import dendrogram as dendrogram
from ._grid import grid_values as grid_values
from ._plane import clusters as clusters
from ._plane import decision_regions as decision_regions

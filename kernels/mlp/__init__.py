"""Multi-layer perceptrons: backpropagation on the register tile, and prediction."""

from .images import mirror_images, shift_images
from .network import Layout, Network, lay_out
from .passes import Samples
from .prediction import activate_all, fill_argmax, losses_of, score, to_means
from .sparse import Inputs, SparseRows
from .trainer import Trainer
from .units import ACTIVATIONS
from .updates import ADAM, MOMENTUM, NESTEROV, SUM, Rule

__all__ = [
    "ACTIVATIONS",
    "ADAM",
    "MOMENTUM",
    "NESTEROV",
    "SUM",
    "Inputs",
    "Layout",
    "Network",
    "Rule",
    "Samples",
    "SparseRows",
    "Trainer",
    "activate_all",
    "fill_argmax",
    "lay_out",
    "losses_of",
    "mirror_images",
    "score",
    "shift_images",
    "to_means",
]

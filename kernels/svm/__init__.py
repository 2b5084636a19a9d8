"""Support vector machines with a kernel: training each pair of classes, and their vote."""

from .decision import PAIRS, RANKS, VOTES, Voters, decide_blocks, decide_dense
from .functions import Gaussian, Polynomial, Sigmoid
from .grams import DenseGram, GivenGram, SparseGram
from .pairs import Classes, Machines, Settings, pair_weights, train

__all__ = [
    "PAIRS",
    "RANKS",
    "VOTES",
    "Classes",
    "DenseGram",
    "Gaussian",
    "GivenGram",
    "Machines",
    "Polynomial",
    "Settings",
    "Sigmoid",
    "SparseGram",
    "Voters",
    "decide_blocks",
    "decide_dense",
    "pair_weights",
    "train",
]

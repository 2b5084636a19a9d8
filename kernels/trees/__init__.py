"""Decision trees: coding a table, growing and pruning trees on it, and walking them."""

from .coding import Table, code_table
from .grower import Grower
from .layout import ENTROPY, GINI, NODE, SQUARED_ERROR, Rules, Tree
from .packing import Forest, pack
from .paths import lineage_of, paths_to
from .permutation import permutation_losses
from .sampling import bootstrap
from .sparse import code_sparse_table
from .summary import Summary, as_voter, leaf_winners, prune, pruning_path, summarise
from .walk import add_leaves, find_leaves, sum_leaves

__all__ = [
    "ENTROPY",
    "GINI",
    "NODE",
    "SQUARED_ERROR",
    "Forest",
    "Grower",
    "Rules",
    "Summary",
    "Table",
    "Tree",
    "add_leaves",
    "as_voter",
    "bootstrap",
    "code_sparse_table",
    "code_table",
    "find_leaves",
    "leaf_winners",
    "lineage_of",
    "pack",
    "paths_to",
    "permutation_losses",
    "prune",
    "pruning_path",
    "sum_leaves",
    "summarise",
]

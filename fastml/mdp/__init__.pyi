from ._model import MDP as MDP
from ._planning import value_iteration as value_iteration
from ._solution import Solution as Solution

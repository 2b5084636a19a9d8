from . import mdp as mdp
from . import metrics as metrics
from ._core.parallel import threads as threads

from . import cluster as cluster
from . import mdp as mdp
from . import metrics as metrics
from . import mixture as mixture
from . import neighbors as neighbors
from . import neural_network as neural_network
from . import semi_supervised as semi_supervised
from ._core.parallel import threads as threads

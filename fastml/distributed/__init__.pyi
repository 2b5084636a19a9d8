from ._clustering import GaussianMixture as GaussianMixture
from ._clustering import KMeans as KMeans
from ._moments import PCA as PCA
from ._moments import Ridge as Ridge
from ._moments import StandardScaler as StandardScaler
from ._neighbors import NearestNeighbors as NearestNeighbors

from ._agglomerative import AgglomerativeClustering as AgglomerativeClustering
from ._bisecting import BisectingKMeans as BisectingKMeans
from ._kmeans import KMeans as KMeans
from ._linkage import linkage as linkage
from ._seeding import kmeans_plusplus as kmeans_plusplus
from ._spectral import SpectralClustering as SpectralClustering

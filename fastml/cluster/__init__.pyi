from ._kmeans import KMeans as KMeans
from ._seeding import kmeans_plusplus as kmeans_plusplus

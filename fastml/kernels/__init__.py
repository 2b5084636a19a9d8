"""In a checkout, points at the top-level `kernels/`. A wheel holds that package here instead."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernels import bellman as bellman
    from kernels import distances as distances
    from kernels import graph as graph
    from kernels import hierarchy as hierarchy
    from kernels import kdtree as kdtree
    from kernels import kmeans as kmeans
    from kernels import linear as linear
    from kernels import mixture as mixture
    from kernels import mlp as mlp
    from kernels import neighbors as neighbors
    from kernels import primitives as primitives
    from kernels import runtime as runtime
    from kernels import svm as svm
    from kernels import trees as trees

__path__ = [str(Path(__file__).resolve().parents[2] / "kernels")]

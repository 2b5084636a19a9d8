"""Ready-made values for the estimators' `augment` parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastml._core.gate import Data, Floats, as_matrix
from fastml._core.parameters import check_integer, check_real
from fastml._core.persistence import Persistent
from fastml.kernels import mlp, runtime


@dataclass
class GaussianNoise(Persistent):
    """Add independent normal noise to every input.

    Parameters
    ----------
    scale : float, default=0.1
        The standard deviation, in the units of `X`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import GaussianNoise
    >>> X, _ = GaussianNoise(0.5)(np.zeros((100, 100)), None, np.random.default_rng(0))
    >>> float(X.std().round(1))
    0.5
    """

    scale: float = 0.1

    def __call__(self, X: Data, y: Data, rng: np.random.Generator) -> tuple[Floats, Data]:
        X, scale = as_matrix(X), check_real("scale", self.scale, at_least=0)
        noisy, seed = np.empty_like(X), int(rng.integers(2**63))

        def fill(start: int, stop: int) -> None:
            block = noisy[start:stop]
            np.random.default_rng([seed, start]).standard_normal(dtype=X.dtype, out=block)
            block *= scale
            block += X[start:stop]

        runtime.map_blocks(fill, len(X), 4 * X.shape[1])
        return noisy, y


@dataclass
class ImageShift(Persistent):
    """Move each image by a random whole number of pixels along each axis, and fill with zeros.

    Parameters
    ----------
    shape : (height, width) or (height, width, channels)
        The shape of the image that each row of `X` holds.
    max_shift : int, default=1
        The furthest move, in each direction.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import ImageShift
    >>> dot = [[0, 0, 0, 0, 1, 0, 0, 0, 0]]
    >>> ImageShift((3, 3))(dot, None, np.random.default_rng(0))[0].reshape(3, 3)
    array([[0., 0., 0.],
           [0., 0., 0.],
           [0., 1., 0.]])
    """

    shape: Sequence[int]
    max_shift: int = 1

    def __call__(self, X: Data, y: Data, rng: np.random.Generator) -> tuple[Floats, Data]:
        images = _as_images(X, self.shape)
        n_images, height, width, channels = images.shape
        most = check_integer("max_shift", self.max_shift, at_least=0, at_most=max(height, width))
        shifts = rng.integers(-most, most, (n_images, 2), endpoint=True) * (1, channels)
        shifted = mlp.shift_images(images.reshape(n_images, height, -1), shifts)
        return shifted.reshape(n_images, -1), y


@dataclass
class ImageFlip(Persistent):
    """Swap left and right in images chosen at random.

    Parameters
    ----------
    shape : (height, width) or (height, width, channels)
        The shape of the image that each row of `X` holds.
    probability : float, default=0.5
        The chance that an image is flipped.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import ImageFlip
    >>> ImageFlip((2, 2), probability=1)([[1, 2, 3, 4]], None, np.random.default_rng(0))[0]
    array([[2., 1., 4., 3.]])
    """

    shape: Sequence[int]
    probability: float = 0.5

    def __call__(self, X: Data, y: Data, rng: np.random.Generator) -> tuple[Floats, Data]:
        images = _as_images(X, self.shape)
        chance = check_real("probability", self.probability, at_least=0, at_most=1)
        flipped = mlp.mirror_images(images, rng.random(len(images)) < chance)
        return flipped.reshape(len(images), -1), y


def _as_images(X: Data, shape: Sequence[int]) -> Floats:
    """Of shape (n_images, height, width, channels)."""
    rows = as_matrix(X)
    if np.shape(shape) not in ((2,), (3,)):
        raise ValueError(
            f"shape must be (height, width) or (height, width, channels); got {shape!r}."
        )
    sides = [check_integer("shape", side, at_least=1) for side in shape]
    if math.prod(sides) != rows.shape[1]:
        raise ValueError(
            f"Images of shape {shape} have {math.prod(sides)} values, but X has {rows.shape[1]}."
        )
    return rows.reshape(len(rows), sides[0], sides[1], -1)

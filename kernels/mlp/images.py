"""Moving and mirroring images that are stored one to a row."""

import numpy as np

from ..runtime import Array, Floats, Indices, jit, map_blocks
from ..simd import fetch, lanes, load, put, store


@jit
def _shift(start: int, stop: int, images: Floats, shifts: Indices, out: Floats) -> None:
    _, height, width = images.shape
    for image in range(start, stop):
        down, right = shifts[image, 0], shifts[image, 1]
        count = width - abs(right)
        for row in range(max(0, down), min(height, height + down)):
            source = (image * height + row - down) * width + max(0, -right)
            target = (image * height + row) * width + max(0, right)
            for i in range(0, count, lanes(out)):
                store(out, target + i, load(images, source + i, count - i), count - i)


def shift_images(images: Floats, shifts: Indices) -> Floats:
    """Move each matrix of `images` down and right by its row of `shifts`, and fill with zeros."""
    out = np.empty(images.shape, images.dtype)

    def fill(start: int, stop: int) -> None:
        out[start:stop] = 0
        _shift(start, stop, images, shifts, out)

    map_blocks(fill, len(out), out[0].size / 2)
    return out


@jit
def _mirror(start: int, stop: int, images: Floats, chosen: Array, out: Floats) -> None:
    _, height, width, depth = images.shape
    length = width * depth
    for row in range(start * height, stop * height):
        at = row * length
        if chosen[row // height]:
            for channel in range(depth):
                for i in range(0, length, depth):
                    put(out, at + i + channel, fetch(images, at + length - depth - i + channel))
        else:
            for i in range(0, length, lanes(out)):
                store(out, at + i, load(images, at + i, length - i), length - i)


def mirror_images(images: Floats, chosen: Array) -> Floats:
    """Swap left and right in the `chosen` images, whose shape is (n, height, width, channels)."""
    out = np.empty(images.shape, images.dtype)
    map_blocks(
        lambda start, stop: _mirror(start, stop, images, chosen, out), len(out), out[0].size / 2
    )
    return out

"""Sleator and Tarjan's skew heaps of node numbers, with the highest priority at the root."""

from ..runtime import Floats, Indices, jit
from ..simd import fetch, put
from .layout import whole

EMPTY = -1


@jit(compact=True)
def merge(links: Indices, priorities: Floats, a: int, b: int) -> int:
    """The root of the union of two heaps. `links` has the two children of each item."""
    root, parent = EMPTY, EMPTY
    while True:
        if a == EMPTY or (b != EMPTY and fetch(priorities, b) > fetch(priorities, a)):
            a, b = b, a
        if parent == EMPTY:
            root = a
        else:
            put(links, 2 * parent, a)
        if b == EMPTY:
            return root
        parent, a = a, fetch(links, 2 * a + 1)
        put(links, 2 * parent + 1, fetch(links, 2 * parent))


@jit(inline=True)
def push(links: Indices, priorities: Floats, root: int, item: int) -> int:
    put(links, 2 * item, EMPTY)
    put(links, 2 * item + 1, EMPTY)
    return merge(links, priorities, root, item)


@jit(inline=True)
def pop(links: Indices, priorities: Floats, root: int) -> int:
    """The heap without its root."""
    return merge(
        links, priorities, whole(fetch(links, 2 * root)), whole(fetch(links, 2 * root + 1))
    )

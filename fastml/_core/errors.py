"""Saying which argument an error is about."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Put `source` before the message of a `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None

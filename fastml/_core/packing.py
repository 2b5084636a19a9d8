"""Remembering a fitted model in the form that its kernels read."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, cast

import numpy as np

from .estimator import Estimator


class PackingEstimator(Estimator):
    _derived: tuple[str, ...] = ("_packed",)

    @cached_property
    def _packed(self) -> dict[object, Any]:
        return {}

    def __setattr__(self, name: str, value: Any) -> None:
        """Fitting makes room for the packed forms, because predicting must add no attribute."""
        if name[-1] == "_":
            self.__dict__["_packed"] = {}
        super().__setattr__(name, value)


def _is_unchanged(contents: bytes, array: Any) -> bool:
    return len(contents) == array.nbytes and contents.startswith(array)  # It makes no copy.


def packed[F: Callable[..., Any]](*sources: str) -> Callable[[F], F]:
    """Decorate a method that lays out a model for a kernel from the attributes `sources`.

    It runs again only after a fit, or if the user has changed one of those, even in place.
    """

    def decorate(make: F) -> F:
        @wraps(make)
        def remembered(self: PackingEstimator, *options: object) -> Any:
            made, key = self._packed, (make, options)
            arrays = [np.asarray(getattr(self, name)).ravel("A") for name in sources]
            if key not in made or not all(map(_is_unchanged, made[key][0], arrays, strict=True)):
                made[key] = [array.tobytes() for array in arrays], make(self, *options)
            return made[key][1]

        return cast(F, remembered)

    return decorate

"""Pickles that open in every later release."""

from typing import Any

FORMAT = 1


class Persistent:
    """Pickles under its public name, with a format number.

    The state must be plain arrays and builtins that mean the same on every CPU. Name in `_derived`
    the attributes that are rebuilt instead, and make each a `functools.cached_property`.
    """

    _derived: tuple[str, ...] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Private modules stay free to move: fastml.cluster._kmeans becomes fastml.cluster.
        package, _, module = cls.__module__.rpartition(".")
        is_public = "._" not in package and not cls.__name__.startswith("_")
        if package.startswith("fastml.") and module.startswith("_") and is_public:
            cls.__module__ = package

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._derived}
        return state | {"_fastml_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_fastml_format")) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {found}, and this fastml reads "
                f"formats up to {FORMAT}. Upgrade fastml."
            )
        vars(self).update(state)

"""NamedTuples whose methods kernels can call: how one loop serves many metrics or losses.

A function argument would defeat the cache. A class is part of the argument's type, so each
kernel is compiled and cached once for each strategy, with its methods inlined.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.extending import models, overload_method, register_model, typeof_impl

from .jit import INLINE_OPTIONS

_parameters_by_method: dict[str, list[str]] = {}


class StrategyType(types.NamedTuple):  # type: ignore[misc]
    def __bool__(self) -> bool:
        """Numba drops the `self` of a method call if its type is falsy, as an empty tuple's is."""
        return True


register_model(StrategyType)(models.TupleModel)


def strategy[T: tuple[Any, ...]](cls: type[T]) -> type[T]:
    """Decorate a NamedTuple class. Make instances in Python; kernels take them or name them."""

    def type_of(instance: T, context: Any) -> StrategyType:
        return StrategyType([typeof_impl(field, context) for field in instance], cls)

    typeof_impl.register(cls, type_of)
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            _dispatch_by_class(name, method)
    return cls


def _dispatch_by_class(name: str, method: Callable[..., Any]) -> None:
    """Numba allows a type one overload, with one signature, for each method name."""
    parameters = list(inspect.signature(method).parameters)
    if name in _parameters_by_method:
        if parameters != _parameters_by_method[name]:
            raise TypeError(f"Every strategy's {name} must take {_parameters_by_method[name]}.")
        return
    _parameters_by_method[name] = parameters

    @functools.wraps(method)
    def choose(instance: StrategyType, *args: Any) -> Any:
        return getattr(instance.instance_class, name, None)

    overload_method(StrategyType, name, strict=False, jit_options=INLINE_OPTIONS)(choose)

"""Every public name, found by import, so that a new one is under contract without more code."""

import inspect

from sklearn.base import BaseEstimator

import fastml

MODULES = [fastml, *filter(inspect.ismodule, (getattr(fastml, name) for name in fastml.__all__))]
PUBLIC = {
    f"{module.__name__}.{name}": member
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(member := getattr(module, name))
}
CLASSES = {name: member for name, member in PUBLIC.items() if inspect.isclass(member)}
ESTIMATORS = [
    member
    for member in CLASSES.values()
    if issubclass(member, BaseEstimator) and "X" in inspect.signature(member.fit).parameters
]

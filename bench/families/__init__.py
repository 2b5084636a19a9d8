"""The table of cases. Each module here has a list `FAMILIES`, and is found by being here."""

import importlib
import pkgutil

from bench.contest import Family

FAMILIES: list[Family] = [
    family
    for module in pkgutil.iter_modules(__path__)
    for family in importlib.import_module(f"{__name__}.{module.name}").FAMILIES
]

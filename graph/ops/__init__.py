"""The ops that regraft models: one module per family, each with a list `OPS` of rows."""

import importlib
import pkgutil
from functools import cache

from ..op import Op, Registry


def families() -> dict[str, list[Op]]:
    modules = (importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    return {module.__name__.rpartition(".")[2]: module.OPS for module in modules if hasattr(module, "OPS")}


@cache
def builtin_registry() -> Registry:
    return Registry(row for rows in families().values() for row in rows)

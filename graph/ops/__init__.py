"""The ops that regraft models: one module per family, each with a list `OPS` of op infos."""

import importlib
import pkgutil
from functools import cache

from ..registry.op import Op, Registry


def families() -> dict[str, list[Op]]:
    names = (found.name for found in pkgutil.walk_packages(__path__, f"{__name__}."))
    modules = {name.removeprefix(f"{__name__}."): importlib.import_module(name) for name in names}
    return {name: module.OPS for name, module in modules.items() if hasattr(module, "OPS")}


@cache
def builtin_registry() -> Registry:
    return Registry(info for infos in families().values() for info in infos)

"""The built-in passes: a plugin like any other. Each module or package here lists its own in `PASSES`."""

import importlib
import pkgutil
from types import ModuleType

from .. import Pass, Target, hookimpl


def _modules() -> list[ModuleType]:
    return [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]


@hookimpl
def regraft_passes() -> list[Pass]:
    return [item for module in _modules() for item in getattr(module, "PASSES", ())]


@hookimpl
def regraft_targets() -> list[Target]:
    return [item for module in _modules() for item in getattr(module, "TARGETS", ())]

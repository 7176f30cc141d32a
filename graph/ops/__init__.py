"""The ops that regraft models: one module per family, each with a list `OPS` of op infos."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path

from ..registry.op import Op, Registry

INDEX = Path(__file__).with_name("index.txt")  # a line for each op: its name and its family. See scripts/list_ops.py


def families() -> dict[str, list[Op]]:
    import pkgutil

    names = (found.name for found in pkgutil.walk_packages(__path__, f"{__name__}."))
    modules = {name.removeprefix(f"{__name__}."): import_module(name) for name in names}
    return {name: module.OPS for name, module in modules.items() if hasattr(module, "OPS")}


class _Indexed(Mapping[str, Op]):
    """The op infos by name. A family is imported when one of its ops is asked for, since a model uses few of them."""

    def __init__(self) -> None:
        words = INDEX.read_text().split()
        self._families = dict(zip(words[::2], words[1::2], strict=True))

    def __getitem__(self, name: str) -> Op:
        infos: list[Op] = import_module(f"{__name__}.{self._families[name]}").OPS
        return {info.name: info for info in infos}[name]

    def __contains__(self, name: object) -> bool:
        return name in self._families

    def __iter__(self) -> Iterator[str]:
        return iter(self._families)

    def __len__(self) -> int:
        return len(self._families)


@cache
def builtin_registry() -> Registry:
    return Registry(_Indexed())

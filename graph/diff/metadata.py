"""Differences in what a file says about its graph: versions, tags, how to load it, and collections."""

from __future__ import annotations

from collections.abc import Iterator

from ..formats.saved_model.meta_graph import ASSET_COLLECTION, INIT_COLLECTIONS
from ..ir.module import Module
from ..metadata import collection_defs
from ..proto import schema, wire
from ..proto.messages import parsed
from .changes import Remark


def same_format(before: Module, after: Module) -> bool:
    old, new = before.packaging, after.packaging
    return (old.is_meta_graph, old.is_saved_model) == (new.is_meta_graph, new.is_saved_model)


def on_metadata(before: Module, after: Module) -> Iterator[Remark]:
    """What converting a model to another format must add or drop is no difference."""
    olds, news = (_of_graph(module) for module in (before, after))
    if same_format(before, after):
        olds, news = olds | _of_loading(before), news | _of_loading(after)
    for name, old in olds.items():
        if old != news[name]:
            yield Remark("metadata", name, "changed", f"was {old!r} and is {news[name]!r}")
    if same_format(before, after):
        was, now = _collections(before), _collections(after)
        for key in sorted(was.keys() | now.keys()):
            if was.get(key) != now.get(key):
                status = "added" if key not in was else "removed" if key not in now else "changed"
                yield Remark("metadata", f"collections/{key}", status)


def _of_graph(module: Module) -> dict[str, object]:
    """The producer's version changes what some nodes mean, and the others say who may load the graph."""
    fields = wire.fields(wire.join(module.extra))
    versions = parsed("VersionDef", b"".join(bytes(data) for key, data in fields if key == wire.tag(4)))
    return {
        "producer": module.producer,
        "min_consumer": versions.min_consumer,
        "bad_consumers": sorted(versions.bad_consumers),
        "registered_gradients": dict(module.registered_gradients),
    }


def _of_loading(module: Module) -> dict[str, object]:
    return {
        "tags": sorted(module.packaging.tags),
        "other_tags": sorted(sorted(tags) for tags, _ in module.packaging.siblings),
        "init_op": module.init_op,
        "saver": module.saver and [name.removesuffix(":0") for name in module.saver.names],
        "asset_inputs": {name.removesuffix(":0"): path for name, path in module.asset_feeds.items()},
    }


def _collections(module: Module) -> dict[str, schema.Message]:
    """The collections as they would be written, less those that only name the init op and the assets."""
    kept, _ = collection_defs.surviving(module)
    return {key: entries for key, entries in kept.items() if key not in (ASSET_COLLECTION, *INIT_COLLECTIONS)}

"""Reading a RewriterConfig, alone or inside a ConfigProto, as the keywords of a Config."""

from __future__ import annotations

import re
from os import PathLike
from typing import Any, cast

from google.protobuf.message import DecodeError

from ...graph.errors import FormatError
from ...graph.formats.files.paths import local_path
from ...graph.proto import schema, text_format
from ...graph.registry import attr_value
from ..errors import ConfigError

_MESSAGES = ("RewriterConfig", "ConfigProto")


def read_settings(source: str | PathLike[str] | bytes | Any) -> dict[str, Any]:
    name = "The configuration"
    try:
        if hasattr(source, "SerializeToString"):
            return _settings(_from_tensorflow(source))
        if not isinstance(source, bytes):
            name = str(source)
            source = local_path(source).read_bytes()
        return _settings(_from_text(source) if _is_text(source) else _from_binary(source))
    except OSError as error:
        raise ConfigError(f"Cannot read {name}: {error.strerror}.") from None
    except FormatError as error:
        raise ConfigError(f"{name} is neither a RewriterConfig nor a ConfigProto: {error}.") from None


def _from_tensorflow(source: object) -> schema.Message:
    proto = cast(Any, source)
    if proto.DESCRIPTOR.name not in _MESSAGES:
        raise FormatError(f"it is a {proto.DESCRIPTOR.name}")
    return schema.message(proto.DESCRIPTOR.name).FromString(proto.SerializeToString())


def _is_text(data: bytes) -> bool:
    """A binary configuration can be a mere two bytes, which may pass for a character."""
    start = r"\s*(#|[A-Za-z]{2}|\Z|[{<].{8})"  # the last is JSON or a web page, to be refused by its line
    return text_format.is_text(data) and bool(re.match(start, text_format.decoded(data, "replace"), re.DOTALL))


def _from_text(data: bytes) -> schema.Message:
    # The bytes of a comment need not be valid, and all else in a configuration is ASCII.
    text = text_format.decoded(data, "replace")
    text = re.sub(r"\b(memory_optimizer_target_node_name)_prefix\b", r"\1_scope", text)  # its old name
    first_field = re.search(r"^\s*(\w+)", text, re.MULTILINE)
    is_outer = first_field and first_field[1] in schema.message("ConfigProto").DESCRIPTOR.fields_by_name
    return text_format.parse(text, "ConfigProto" if is_outer else "RewriterConfig")


def _from_binary(data: bytes) -> schema.Message:
    """Binary does not name its type. The right one accounts for more of the bytes, and writes the same ones again."""
    readings: list[schema.Message] = []
    for name in _MESSAGES:
        try:
            readings.append(schema.message(name).FromString(data))
            readings[-1].DiscardUnknownFields()
        except (DecodeError, UnicodeDecodeError):
            continue
    best = max(readings, key=lambda proto: (proto.ByteSize(), proto.SerializeToString() == data), default=None)
    if best is None or best.ByteSize() < len(data) / 2:
        raise FormatError("its bytes do not parse as either")
    return best


def _settings(proto: schema.Message) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if proto.DESCRIPTOR.name == "ConfigProto":
        options = proto.graph_options
        settings = {
            "build_cost_model": options.build_cost_model,
            "build_cost_model_after": options.build_cost_model_after,
            "allow_soft_placement": proto.allow_soft_placement,
            "device_count": dict(proto.device_count),
        }
        proto = options.rewrite_options
    for descriptor, value in proto.ListFields():
        if descriptor.name == "custom_optimizers":
            settings[descriptor.name] = _custom_optimizers(value)
        elif descriptor.message_type:
            settings[descriptor.name] = {inner.name: item for inner, item in value.ListFields()}
        else:
            settings[descriptor.name] = value
    return settings


def _custom_optimizers(entries: list[schema.Message]) -> dict[str, dict[str, Any]]:
    found: dict[str, schema.Message] = {}
    for entry in entries:
        # TensorFlow would run it once for each. Here a pass has one set of options, and repeats until it is done.
        if found.setdefault(entry.name, entry) != entry:
            raise ConfigError(f"custom_optimizers names {entry.name!r} twice, with different parameters. Keep one.")
    return {
        name: {key: attr_value.decode(value.SerializeToString()) for key, value in sorted(entry.parameter_map.items())}
        for name, entry in found.items()
    }

"""RewriterConfig as a Python object, with the few fields of ConfigProto that the executor reads."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Any, TypeVar, cast

import numpy as np
from attrs import field, fields, frozen

from ..errors import ConfigError
from .arguments import as_names, expect
from .read import read_settings

E = TypeVar("E", bound=enum.IntEnum)


class Toggle(enum.IntEnum):
    DEFAULT = 0
    ON = 1
    OFF = 2
    AGGRESSIVE = 3
    EXPERIMENTAL_MLIR = 4
    EXPERIMENTAL_BOTH = 5


class MemoryOptimization(enum.IntEnum):
    DEFAULT_MEM_OPT = 0
    NO_MEM_OPT = 1
    MANUAL = 2
    HEURISTICS = 3
    SWAPPING_HEURISTICS = 4
    RECOMPUTATION_HEURISTICS = 5
    SCHEDULING_HEURISTICS = 6


class Iterations(enum.IntEnum):
    DEFAULT_NUM_ITERS = 0
    ONE = 1
    TWO = 2


class LayoutConversion(enum.IntEnum):
    NO_CONVERSION_ON_CPU = 0
    NCHW_TO_NHWC = 1
    NHWC_TO_NCHW = 2


def _member(kind: type[E], on: E | None = None, off: E | None = None) -> Callable[[E | bool | int | str], E]:
    def convert(value: E | bool | int | str) -> E:
        try:
            if isinstance(value, bool | np.bool_):
                return kind(on if value else off)
            return kind[value.upper()] if isinstance(value, str) else kind(value)
        except (KeyError, ValueError):
            raise ConfigError(f"{value!r} is not one of {', '.join(kind.__members__)}.") from None

    return convert


def _toggle(value: Toggle | bool | int | str) -> Toggle:
    return _member(Toggle, Toggle.ON, Toggle.OFF)(value)


def _memory(value: MemoryOptimization | bool | int | str) -> MemoryOptimization:
    return _member(MemoryOptimization, MemoryOptimization.SCHEDULING_HEURISTICS, MemoryOptimization.NO_MEM_OPT)(value)


def _iterations(value: Iterations | int | str) -> Iterations:
    return _member(Iterations)(value)


def _layout(value: LayoutConversion | int | str) -> LayoutConversion:
    return _member(LayoutConversion)(value)


def _parameters(value: Mapping[str, Mapping[str, Any]] | Iterable[str]) -> Mapping[str, Mapping[str, Any]]:
    if isinstance(value, Mapping):
        return {name: dict(own) for name, own in cast(Mapping[str, Mapping[str, Any]], value).items()}
    return {name: {} for name in as_names(value)}


@frozen(kw_only=True)
class Config:
    """Which passes run, and how. The fields are RewriterConfig's; a toggle also takes True, False or its name."""

    # regraft's own. They name passes, and win over the toggles.
    only: tuple[str, ...] = field(default=(), converter=as_names)
    enable: tuple[str, ...] = field(default=(), converter=as_names)
    disable: tuple[str, ...] = field(default=(), converter=as_names)
    aggressive: tuple[str, ...] = field(default=(), converter=as_names)
    options: Mapping[str, Mapping[str, Any]] = field(factory=dict[str, Any], converter=_parameters)

    disable_meta_optimizer: bool = False
    disable_model_pruning: bool = False
    function_optimization: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    common_subgraph_elimination: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    debug_stripper: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    constant_folding: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    shape_optimization: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    arithmetic_optimization: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    loop_optimization: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    dependency_optimization: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    memory_optimization: MemoryOptimization = field(default=MemoryOptimization.DEFAULT_MEM_OPT, converter=_memory)
    meta_optimizer_iterations: Iterations = field(default=Iterations.DEFAULT_NUM_ITERS, converter=_iterations)
    min_graph_nodes: int = 0
    meta_optimizer_timeout_ms: int = 0
    fail_on_optimizer_errors: bool = False
    optimizers: tuple[str, ...] = field(default=(), converter=as_names)
    custom_optimizers: Mapping[str, Mapping[str, Any]] = field(factory=dict[str, Any], converter=_parameters)
    use_plugin_optimizers: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    experimental_disable_compressed_tensor_optimization: bool = False
    experimental_disable_folding_quantization_emulation: bool = False
    inter_optimizer_verifier_config: Mapping[str, Any] | None = None
    post_optimization_verifier_config: Mapping[str, Any] | None = None

    # For passes that regraft lacks. Asking for one is reported, unless a plugin has a pass of that name.
    layout_optimizer: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    cpu_layout_conversion: LayoutConversion = field(default=LayoutConversion.NO_CONVERSION_ON_CPU, converter=_layout)
    remapping: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    implementation_selector: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    auto_mixed_precision: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    auto_mixed_precision_onednn_bfloat16: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    auto_mixed_precision_mkl: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    auto_mixed_precision_cpu: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    pin_to_host_optimization: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    scoped_allocator_optimization: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    scoped_allocator_opts: Mapping[str, Any] | None = None
    experimental_conditional_code_motion: Toggle = field(default=Toggle.DEFAULT, converter=_toggle)
    auto_parallel: Mapping[str, Any] | None = None
    disable_tfg_optimizer: bool = False
    memory_optimizer_target_node_name_scope: str = ""

    # From the enclosing ConfigProto, for the executor.
    build_cost_model: int = 0
    build_cost_model_after: int = 0
    allow_soft_placement: bool = True
    device_count: Mapping[str, int] = field(factory=dict[str, int])

    def __attrs_post_init__(self) -> None:
        for setting in fields(Config):
            value = getattr(self, setting.name)
            if type(setting.default) in (bool, int) and not isinstance(value, int | np.integer | np.bool_):
                raise ConfigError(f"{setting.name} takes {setting.type} values, not {value!r}.")

    @staticmethod
    def read(source: str | PathLike[str] | bytes | Any) -> Config:
        """From a RewriterConfig or a ConfigProto: a file's path, its text or binary bytes, or TensorFlow's message."""
        return Config(**read_settings(source))


def as_config(value: object) -> Config:
    advice = "Config.read makes one from a file, or from one of TensorFlow's messages."
    return Config() if value is None else expect(value, Config, advice)

"""What passes can ask about a graph. Provisional: these names may change in any release."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .graph.analysis.axes import AxisMap, Cut, axis_map, slice_axis
from .graph.analysis.barriers import NONE, Barriers
from .graph.analysis.call_graph import (
    CallGraph,
    has_branches,
    is_marked,
    is_saver,
    is_weight,
    weights,
)
from .graph.analysis.call_site import CallSite, body_of, callers_in, keep_control_deps
from .graph.analysis.evaluate import SIZE_CAP, SensitiveReader, Unfoldable, evaluate, has_constant_inputs
from .graph.analysis.liveness import Dead, EffectsBehind, live_together
from .graph.analysis.lowered_sites import loose_ports, unawaited_inputs
from .graph.analysis.lowered_writes import incidental_effects, spared_functions
from .graph.analysis.ordering import Ordering, random_shapes
from .graph.analysis.sensitivity import is_learned, rounding_shows, zero_sign_shows
from .graph.errors import listing
from .graph.inlining.calls import inline_branch, inline_calls, why_not_inlined
from .graph.ir.buffers import is_overwritten, is_volatile, writes_in_place
from .graph.ir.control_deps import (
    control_pivot,
    gating_inputs,
    is_lowered,
    is_transparent,
    look_through,
    needs_pivot,
    reads_from,
)
from .graph.ir.frames import Frame
from .graph.ir.function import BOUNDARY_OPS, has_lasting_effects
from .graph.ir.gradients import (
    GRADIENT_OVERRIDE,
    GRADIENT_STOPS,
    applies_custom_gradient,
    carries_gradient,
    overrides_gradient,
)
from .graph.ir.node import (
    BRANCHINGS,
    CASES,
    COLOCATION,
    DO_NOT_REMOVE,
    ENTERS,
    EXITS,
    FRAME_OPS,
    IFS,
    MERGES,
    NEXT_ITERATIONS,
    PLACEHOLDERS,
    SWITCHES,
    TWO_WAY,
    WHILES,
)
from .graph.ir.shape_inference.infer import Types, either
from .graph.ir.shape_inference.variable_shapes import variable_key
from .graph.ir.topological import reachable, topological
from .graph.ir.work import is_work
from .graph.ops.common.axes import Along, Axes, Part, Reach

if TYPE_CHECKING:
    from .optimizer.memory.profile import MemoryProfile, memory_profile
    from .optimizer.runtime.planning.order_search import Tasks

__all__ = [
    "BOUNDARY_OPS",
    "BRANCHINGS",
    "CASES",
    "COLOCATION",
    "DO_NOT_REMOVE",
    "ENTERS",
    "EXITS",
    "FRAME_OPS",
    "GRADIENT_OVERRIDE",
    "GRADIENT_STOPS",
    "IFS",
    "MERGES",
    "NEXT_ITERATIONS",
    "NONE",
    "PLACEHOLDERS",
    "SIZE_CAP",
    "SWITCHES",
    "TWO_WAY",
    "WHILES",
    "Along",
    "Axes",
    "AxisMap",
    "Barriers",
    "CallGraph",
    "CallSite",
    "Cut",
    "Dead",
    "EffectsBehind",
    "Frame",
    "MemoryProfile",
    "Ordering",
    "Part",
    "Reach",
    "SensitiveReader",
    "Tasks",
    "Types",
    "Unfoldable",
    "applies_custom_gradient",
    "axis_map",
    "body_of",
    "callers_in",
    "carries_gradient",
    "control_pivot",
    "either",
    "evaluate",
    "gating_inputs",
    "has_branches",
    "has_constant_inputs",
    "has_lasting_effects",
    "incidental_effects",
    "inline_branch",
    "inline_calls",
    "is_learned",
    "is_lowered",
    "is_marked",
    "is_overwritten",
    "is_saver",
    "is_transparent",
    "is_volatile",
    "is_weight",
    "is_work",
    "keep_control_deps",
    "listing",
    "live_together",
    "look_through",
    "loose_ports",
    "memory_profile",
    "needs_pivot",
    "overrides_gradient",
    "random_shapes",
    "reachable",
    "reads_from",
    "rounding_shows",
    "slice_axis",
    "spared_functions",
    "topological",
    "unawaited_inputs",
    "variable_key",
    "weights",
    "why_not_inlined",
    "writes_in_place",
    "zero_sign_shows",
]


def __getattr__(name: str) -> Any:
    """The memory analysis is imported on first use, since it brings the executor with it."""
    if name in ("MemoryProfile", "Tasks", "memory_profile"):
        return getattr(import_module(".optimizer.memory.profile", __package__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""What `regraft memory` prints."""

from __future__ import annotations

from ...graph.errors import listing
from ..config.parse import parse_size
from ..memory.advice import advice
from ..memory.budget import MAX_BATCH
from ..memory.estimate import Budget, Estimate, Lifetime
from ..memory.layers import Layer, kept_for_backward, live_layers
from . import terminal
from .terminal import count, size

MAX_LIVE_ROWS = 10
MAX_OP_ROWS = 8


def show(estimate: Estimate) -> None:
    if estimate.feeds:
        terminal.say(f"Inputs: {inputs(estimate)}")
        terminal.say()
    _show_devices(estimate)
    promised = estimate.promised
    for name, device in promised.devices.items():
        if device.peak_bytes:
            _show_live(promised, name)
    if estimate.flops:
        _show_flops(estimate.flops)
    terminal.say()
    if estimate.exact:
        terminal.say("Every size is known. The working peak is TensorFlow's on one thread; more threads can take more.")
    else:
        terminal.say("Not exact. It assumes:", fg="yellow")
        for sentence in assumptions(estimate):
            terminal.say(f"  {sentence}")
    for sentence in advice(estimate):
        terminal.say(sentence)
    if estimate.budget:
        terminal.say(verdict(estimate.budget, estimate.exact), fg="green" if estimate.budget.fits else "red")
    for sentence in way_out(estimate):
        terminal.say(sentence)


def headline(estimate: Estimate) -> str:
    caveat = "" if estimate.exact else f" ({certainty(estimate)})"
    return f"{size(estimate.promised.peak_bytes)} at the peak{caveat}, and {size(estimate.persistent_bytes)} of weights"


def certainty(estimate: Estimate) -> str:
    if estimate.method == "classic":
        return "not an upper bound"
    return "exact" if estimate.exact else "not exact"


def inputs(estimate: Estimate) -> str:
    return ", ".join(f"{name} [{','.join(map(str, shape))}]" for name, shape in estimate.feeds.items())


def assumptions(estimate: Estimate) -> list[str]:
    return [f"{item.text} At {listing(item.nodes, 5)}." if item.nodes else item.text for item in estimate.assumptions]


def verdict(budget: Budget, exact: bool) -> str:
    subject = "It" if budget.batch is None else f"A batch of {budget.batch:,}"
    subject = subject if exact else f"By this estimate, {subject.lower()}"
    spare = size(abs(budget.bytes - budget.needed_bytes))
    outcome = f"fits in {size(budget.bytes)}, with {spare} to spare"
    if not budget.fits:
        outcome = f"does not fit in {size(budget.bytes)}: it needs {spare} more"
    batch = f" The batch is the first dimension of {listing(budget.batch_inputs, 3)}." if budget.batch_inputs else ""
    return f"{subject} {outcome}. {_largest_batch(budget)}{batch}"


def way_out(estimate: Estimate) -> list[str]:
    """Advice for a run that does not fit. No rewrite of the schedule helps if the weights alone are too much."""
    budget = estimate.budget
    if budget is None or budget.fits:
        return []
    if max(device.persistent_bytes for device in estimate.devices.values()) >= budget.bytes:
        return ["The weights alone take the whole budget."]
    if len(estimate.devices) > 1:
        return ["`regraft optimize --budget` can rewrite a model to need less, counting the run as on one CPU."]
    exact = size(budget.bytes).replace(".0 ", "").replace(" ", "").replace(",", "")
    limit = exact if parse_size(exact) == budget.bytes else budget.bytes
    return [f"`regraft optimize --budget {limit}` can split or recompute it to need less."]


def with_rest(layers: list[Layer], limit: int) -> list[Layer]:
    """At most so many, of which the last stands for all the smaller ones."""
    if len(layers) <= limit:
        return layers
    rest = layers[limit - 1 :]
    return [*layers[: limit - 1], Layer(f"{len(rest):,} more", [item for layer in rest for item in layer.tensors])]


def reader(lifetime: Lifetime) -> str:
    return "(fed: its caller holds it)" if lifetime.fed else lifetime.last_reader or "(none)"


def _largest_batch(budget: Budget) -> str:
    if budget.largest_batch is None:
        return budget.note or ""
    if budget.largest_batch == 0:
        return "No batch fits."
    if budget.largest_batch == MAX_BATCH:
        return "Any batch fits."
    return f"The largest batch that fits is {'' if budget.largest_batch_exact else 'about '}{budget.largest_batch:,}."


def _show_devices(estimate: Estimate) -> None:
    beside = "Fetches" if estimate.method == "classic" else "Peak in `regraft run`"
    rows: list[list[str]] = []
    for name, device in estimate.devices.items():
        other = device.fetched_bytes if estimate.method == "classic" else device.peak_bytes
        peak = estimate.promised.devices[name].peak_bytes
        figures = device.persistent_bytes, peak, device.persistent_bytes + peak, other or 0
        rows.append([name, *map(size, figures)])
    terminal.table(["Device", "Weights", "Working peak", "Together", beside], rows, right=[1, 2, 3, 4])


def _show_live(estimate: Estimate, name: str) -> None:
    device, kept = estimate.devices[name], kept_for_backward(estimate)
    where, step = f" on {name}" if len(estimate.devices) > 1 else "", estimate.steps[device.peak_step]
    backward = sum(item.bytes for item in device.live if item in kept)
    terminal.say()
    terminal.say(f"Alive at the peak{where}{step and f', while {step!r} runs'}:")
    rows = [["Size", "Share", "For backward", "Layer or tensor", "Holds"]]
    for layer in with_rest(live_layers(estimate, device), MAX_LIVE_ROWS):
        first, waiting = layer.tensors[0], sum(item.bytes for item in layer.tensors if item in kept)
        figures = [size(layer.bytes), f"{layer.bytes / device.peak_bytes:.0%}", size(waiting) if waiting else ""]
        alone = [first.tensor, repr(first.type) + ", fed" * first.fed]
        rows.append(
            [*figures, *(alone if len(layer.tensors) == 1 else [layer.name, f"{len(layer.tensors):,} tensors"])]
        )
    header, *rows = (row if backward else row[:2] + row[3:] for row in rows)
    terminal.table(header, rows, right=range(len(header) - 2), shorten=len(header) - 2)
    if backward:
        terminal.say(f"{size(backward)} of it ({backward / device.peak_bytes:.0%}) is kept for the backward pass.")


def _show_flops(flops: dict[str, int]) -> None:
    rows, total = list(flops.items()), sum(flops.values())
    if len(rows) > MAX_OP_ROWS:
        rest = rows[MAX_OP_ROWS - 1 :]
        rows[MAX_OP_ROWS - 1 :] = [(f"{len(rest)} other ops", sum(number for _, number in rest))]
    terminal.say()
    terminal.table(
        ["Op", "FLOPs", "Share"],
        [[op, count(number), f"{number / total:.0%}"] for op, number in [*rows, ("All", total)]],
        right=[1, 2],
    )

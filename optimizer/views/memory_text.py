"""What `regraft memory` prints."""

from __future__ import annotations

from ...graph.errors import listing
from ..memory.advice import advice
from ..memory.budget import MAX_BATCH
from ..memory.estimate import Budget, DeviceEstimate, Estimate, Lifetime
from . import terminal
from .terminal import size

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
            _show_live(name if len(promised.devices) > 1 else "", device, promised.steps[device.peak_step])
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


def reader(lifetime: Lifetime) -> str:
    return "(fed: its caller holds it)" if lifetime.fed else lifetime.last_reader or "(none)"


def count(number: int) -> str:
    """In thousands, millions and so on: 7.7 G."""
    for power, prefix in reversed(list(enumerate("kMGTPE", 1))):
        if number >= 1000**power:
            return f"{number / 1000**power:,.1f} {prefix}"
    return str(number)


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


def _show_live(device_name: str, device: DeviceEstimate, step: str) -> None:
    terminal.say()
    terminal.say(f"Alive at the peak{device_name and f' on {device_name}'}{step and f', while {step!r} runs'}:")
    live, peak = device.live, device.peak_bytes
    shown, rest = live[:MAX_LIVE_ROWS], live[MAX_LIVE_ROWS:]
    rows = [(item.bytes, item.tensor, repr(item.type), reader(item)) for item in shown]
    if rest:
        rows.append((sum(item.bytes for item in rest), f"{len(rest):,} more", "", ""))
    terminal.table(
        ["Size", "Share", "Tensor", "Type", "Last reader"],
        [[size(held), f"{held / peak:.0%}", *words] for held, *words in rows],
        right=[0, 1],
    )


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

"""Values for `Op.axes`, for ops on images: convolutions, pools, pads and resizes."""

from collections.abc import Sequence

from ...ir.node import Value
from ...tensors import dims
from ...tensors.dims import Dim
from ...tensors.tensor_type import TensorType
from .axes import Along, Axes, Part, Reach
from .axis_rules import shape_of
from .sliding_window import Slide, is_channels_first, slides


def _window(axis: int, move: Slide, length: Dim, taps: Dim) -> Along | None:
    if not isinstance(taps, int):
        return None
    span = move.span(taps)
    gain = move.stride - (1 if move.padding is None else span - sum(move.padding))
    if isinstance(length, int) or move.padding is not None or move.stride == 1:
        before = move.pads(dims.known(length) or 1, taps)[0]
        return Along(axis, stride=move.stride, taps=taps, dilation=move.dilation, before=before, gain=gain)
    # SAME pads by an amount that depends on the length, so this window covers all that it can be.
    most, least = (span - 1) // 2, max(span - move.stride, 0) // 2
    return Along(axis, stride=move.stride, taps=span + most - least, before=most, gain=gain)


def _sliding(axis: int, move: Slide, x: TensorType, taps: Dim) -> Axes | None:
    along = _window(axis, move, shape_of(x)[axis], taps)
    if along is None or (x.rank == 5 and move.padding is None and move.stride > (dims.known(taps) or 0)):
        return None  # in three dimensions, builds disagree on where such windows stand
    return Axes([along], Reach.SAME if along == Along(axis) and not any(move.padding or ()) else Reach.WINDOW)


def _layout(data_format: str, rank: int) -> tuple[int, int]:
    """The axis of the channels, and the first spatial one."""
    return (1, 2) if is_channels_first(data_format) else (rank - 1, 1)


def convolution(
    x: TensorType,
    filters: TensorType,
    *,
    out_axis: int,
    strides: list[int],
    padding: str,
    dilations: list[int],
    data_format: str,
    explicit_paddings: Sequence[int] = (),
) -> Axes | None:
    rank = len(strides)
    channels, space = _layout(data_format, rank)
    if out_axis == 0:
        return Axes([0])
    if out_axis == channels:  # with groups, a part of the filter would be grouped otherwise
        return Axes([None, rank - 1]) if dims.same(shape_of(x)[channels], shape_of(filters)[-2]) else None
    move = slides(rank, strides, padding, explicit_paddings, dilations)[out_axis]
    return _sliding(out_axis, move, x, shape_of(filters)[out_axis - space])


def depthwise(
    x: TensorType,
    filters: TensorType,
    *,
    out_axis: int,
    strides: list[int],
    padding: str,
    dilations: list[int],
    data_format: str,
    explicit_paddings: Sequence[int] = (),
) -> Axes | None:
    channels, space = _layout(data_format, 4)
    if out_axis == 0:
        return Axes([0])
    if out_axis == channels:
        multiplier = shape_of(filters)[3]
        reach = Reach.SAME if multiplier == 1 else Reach.SCALED
        return Axes([Along(channels, divisor=multiplier), Along(2, divisor=multiplier)], reach)
    move = slides(4, strides, padding, explicit_paddings, dilations)[out_axis]
    return _sliding(out_axis, move, x, shape_of(filters)[out_axis - space])


def transposed_convolution(
    sizes: TensorType,
    filters: TensorType,
    _: TensorType,
    *,
    result: TensorType,
    out_axis: int,
    strides: list[int],
    padding: str,
    dilations: list[int],
    data_format: str,
    explicit_paddings: Sequence[int] = (),
) -> Axes | None:
    channels, space = _layout(data_format, 4)
    if sizes.shape != (4,):
        return None

    def rebuild(part: Part) -> Value:
        return part.sized(0, out_axis)

    length = shape_of(result)[out_axis]
    if out_axis == 0:
        return Axes([None, None, 0], rebuild=rebuild)
    if out_axis == channels:
        return Axes([None, 2], rebuild=rebuild) if dims.same(length, shape_of(filters)[2]) else None
    move = slides(4, strides, padding, explicit_paddings, dilations)[out_axis]
    forward = _window(out_axis, move, length, shape_of(filters)[out_axis - space])
    if forward is None or not isinstance(forward.taps, int):
        return None
    last = (forward.taps - 1) * forward.dilation
    along = Along(out_axis, divisor=move.stride, taps=last + 1, before=last - forward.before)
    return Axes([None, None, along], Reach.WINDOW, rebuild)


def pool(
    x: TensorType,
    *,
    out_axis: int,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
    explicit_paddings: Sequence[int] = (),
) -> Axes | None:
    if out_axis == _layout(data_format, len(ksize))[0] and ksize[out_axis] > 1:
        return None
    return _sliding(out_axis, slides(len(ksize), strides, padding, explicit_paddings)[out_axis], x, ksize[out_axis])


def pad(_x: TensorType, paddings: TensorType, *_: TensorType, out_axis: int, mode: str = "CONSTANT") -> Axes | None:
    amounts = dims.static(paddings.elements[2 * out_axis : 2 * out_axis + 2]) if paddings.elements else None
    if amounts == (0, 0):
        return Axes([out_axis])
    if not amounts or mode != "CONSTANT":
        return None
    return Axes([Along(out_axis, before=amounts[0], gain=sum(amounts))], Reach.WINDOW)


def _resize(x: TensorType, result: TensorType, axis: int, align_corners: bool, halo: int) -> Axes | None:
    if axis in (0, 3):
        return Axes([axis])
    # Only with a power of two are the float32 coordinates exact, and so the same in a part.
    old, new = shape_of(x)[axis], shape_of(result)[axis]
    factor = next((n for n in (1, 2, 4, 8, 16, 32) if dims.same(dims.product([old, n]), new)), None)
    if factor is None or align_corners:
        return None
    along = Along(axis, divisor=factor, taps=2 * halo * factor + 1, before=halo * factor)
    return Axes([along], Reach.WINDOW if halo else Reach.SCALED, lambda part: part.sized(1, axis - 1))


def nearest(x: TensorType, _: TensorType, *, result: TensorType, out_axis: int, align_corners: bool) -> Axes | None:
    return _resize(x, result, out_axis, align_corners, halo=0)


def bilinear(x: TensorType, _: TensorType, *, result: TensorType, out_axis: int, align_corners: bool) -> Axes | None:
    return _resize(x, result, out_axis, align_corners, halo=1)


def bicubic(x: TensorType, _: TensorType, *, result: TensorType, out_axis: int, align_corners: bool) -> Axes | None:
    return _resize(x, result, out_axis, align_corners, halo=2)


def _blocks(along: Along, data_format: str) -> Axes | None:
    if along.axis == 0:
        return Axes([0])
    return None if along.axis == _layout(data_format, 4)[0] else Axes([along], Reach.SCALED)


def depth_to_space(_: TensorType, *, out_axis: int, block_size: int, data_format: str) -> Axes | None:
    return _blocks(Along(out_axis, divisor=block_size), data_format)


def space_to_depth(_: TensorType, *, out_axis: int, block_size: int, data_format: str) -> Axes | None:
    return _blocks(Along(out_axis, stride=block_size, taps=block_size), data_format)

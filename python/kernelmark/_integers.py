"""New values for integers and masks, whose meaning is unknown and must be kept valid."""

from . import _frameworks as frameworks
from ._frameworks import Tensor


def is_sorted(values: Tensor) -> bool:
    rises = values.ndim == 1 and len(values) > 2 and bool((values[1:] >= values[:-1]).all())
    return rises and bool(values[0] < values[-1])


def others(example: Tensor, bound: int | None, is_alone: bool, seed: int) -> Tensor:
    """`bound` is the length of the axis that it indexes, if that is known.

    Rows are drawn by the seed alone, so rows of two tensors that belong together stay together.
    """
    framework = frameworks.of(example)
    xp, values = framework.xp, framework.wide(example)
    count = frameworks.size(values)
    if is_sorted(values) or not count:
        return values
    draw = framework.uniform(values.reshape(len(values), -1)[:, 0], seed)
    distinct = len(xp.unique(values))
    if distinct == count == int(values.max()) + 1:
        return values[xp.argsort(draw)]
    if bound is not None:
        return _to_both_ends(values, bound, seed)
    if is_alone:
        # Nothing else is new, so a remembered sort or histogram would pass a mere reordering.
        return values[xp.asarray(draw * len(values), dtype=xp.int64)]
    # Bytes are quantised data or a padding mask. A square mask may be causal, and wider integers
    # may be lengths or offsets that agree with one another.
    is_square = values.ndim > 1 and values.shape[-1] == values.shape[-2]
    is_data = example.itemsize == 1 and values.ndim > 1 and (distinct > 2 or not is_square)
    return values[xp.argsort(draw)] if is_data else values


def _to_both_ends(values: Tensor, bound: int, seed: int) -> Tensor:
    """Values outside the range, such as an ignored label, stay."""
    framework = frameworks.of(values)
    draw = framework.uniform(values, seed)
    # However few there are, one of them takes each end in turn.
    draw.reshape(-1)[-1] = seed % 2
    is_end = (values >= 0) & (values < bound) & (abs(draw - 0.5) > 0.35)
    return framework.xp.where(is_end, (draw > 0.5) * (bound - 1), values)

"""Input families: values that find the faults which ordinary random ones miss.

The first real input leads: it gets the extreme values, and most families give the others ordinary
ones, so that an extreme reaches the inside of a fused kernel without overflowing on the way.
"""

from collections.abc import Callable
from dataclasses import dataclass

from . import _frameworks as frameworks
from ._frameworks import Limits, Tensor


@dataclass(frozen=True)
class Canvas:
    """One real input, to be given new values."""

    example: Tensor
    """Its own values, in f64."""
    limits: Limits
    leads: bool
    seed: int

    def uniform(self, low: float, high: float, draw: int = 0) -> Tensor:
        unit = frameworks.of(self.example).uniform(self.example, self.seed + draw)
        return low + (high - low) * unit

    def signed(self, size: float = 1.0) -> Tensor:
        return self.uniform(-size, size)

    def by_range(self, wide: float, half: float) -> float:
        """f16 gets values whose squares it can hold."""
        return half if self.limits.has_half_range else wide


@dataclass(frozen=True)
class Family:
    description: str
    paint: Callable[[Canvas], Tensor]
    is_harsh: bool = True
    repeats: bool = True
    """Whether a long sum may meet one value again and again, so that its roundings add up."""
    has_ties: bool = False


def jitter(canvas: Canvas) -> Tensor:
    """New values that keep the sign and the size of each of the example's."""
    return canvas.example * canvas.uniform(0.6, 1.0)


def _large(canvas: Canvas) -> Tensor:
    return canvas.signed(canvas.by_range(300, 120) if canvas.leads else canvas.by_range(30, 1))


def _huge(canvas: Canvas) -> Tensor:
    return canvas.signed(canvas.by_range(2e5, 240) if canvas.leads else 1)


def _one_sign(wide: float, half: float) -> Callable[[Canvas], Tensor]:
    def paint(canvas: Canvas) -> Tensor:
        return canvas.uniform(0.5, 1.0) * (canvas.by_range(wide, half) if canvas.leads else 1)

    return paint


def _offset(canvas: Canvas) -> Tensor:
    # The square of the mean then hides the variance, and the mean itself does not hide the values.
    mean = min(0.7 * canvas.limits.roundoff**-0.5, 1e7)
    return canvas.signed() + (mean if canvas.leads else 0)


def _small(canvas: Canvas) -> Tensor:
    return canvas.signed(canvas.by_range(2e-3, 2e-2) if canvas.leads else 1)


def _tiny(canvas: Canvas) -> Tensor:
    return canvas.signed(canvas.by_range(1e-7, 1e-1))


def _flat_rows(canvas: Canvas) -> Tensor:
    values = canvas.signed()
    if canvas.leads and values.ndim > 1:
        values[-1], values[0] = 0.75, 0.0
    return values if values.ndim > 1 or not canvas.leads else 0.0 * values


def _spike(position: int) -> Callable[[Canvas], Tensor]:
    def paint(canvas: Canvas) -> Tensor:
        values = canvas.signed()
        if canvas.leads and values.ndim:
            values.reshape(-1)[position] = 100.0
        return values

    return paint


def _spikes_in_rows(canvas: Canvas) -> Tensor:
    values = canvas.signed()
    if canvas.leads and values.ndim:
        length = values.shape[-1]
        rows = values.reshape(-1, length)
        places = (length // 2 | 1, length - 1, 0, 1, 31, 32, 63, 64, 127, 128, 255, 256, 1023, 1024)
        columns = [column for column in places if column < length]
        for turn, column in enumerate(columns):
            rows[turn :: len(columns), column] = 100.0 if turn % 3 < 2 else -100.0
    return values


def _outliers(canvas: Canvas) -> Tensor:
    is_outlier = canvas.uniform(0, 1, draw=1) < max(0.01, 2 / frameworks.size(canvas.example))
    return canvas.signed() * (1 + is_outlier * canvas.by_range(1000, 100 if canvas.leads else 3))


def _ties(canvas: Canvas) -> Tensor:
    return frameworks.of(canvas.example).xp.round(canvas.signed(2.5)) / 2


FAMILIES = (
    Family("values of both signs", lambda it: it.signed(2), is_harsh=False, repeats=False),
    Family("values up to 8", lambda it: it.signed(8 if it.leads else it.by_range(8, 2))),
    Family("negative values", _one_sign(-2, -2)),
    Family("large values", _large),
    Family("very large values", _huge),
    Family("values that are all high", _one_sign(240, 240)),
    Family("values that are all low", _one_sign(-240, -240)),
    Family("values that are all very low", _one_sign(-2e10, -60)),
    Family("a large mean with a small spread", _offset),
    Family("small values", _small),
    Family("tiny values", _tiny),
    Family("zero rows and constant rows", _flat_rows, has_ties=True),
    Family("a spike at the first position", _spike(0)),
    Family("a spike at the last position", _spike(-1)),
    Family("a spike in each row", _spikes_in_rows),
    Family("a few outliers", _outliers),
    Family("ties", _ties, has_ties=True),
)

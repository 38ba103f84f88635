"""Deriving a tolerance from the user's reference.

The reference is evaluated several times with noise the size of a rounding. How far that moves each
value is the value's unit, and Rust decides how many units a kernel may be off by.
"""

import math
from typing import Protocol

from .. import _frameworks as frameworks
from .._frameworks import Tensor

F32_ROUNDOFF = 2.0**-24

_RUNS = 4
_MORE_RUNS = 12
_AMPLIFIED = 6.0


class Model(Protocol):
    """The reference on one set of contents."""

    has_steps: bool
    """Whether the noise reaches each step inside the reference, and not only its inputs."""
    peak: float
    """The largest magnitude that it met when it was evaluated with no noise."""

    def evaluate(self, strength: float, seed: int) -> dict[str, Tensor]:
        """Its outputs in f64 or i64, with this many times the noise of rounding."""

    def least_unit(self, name: str) -> float:
        """As a share of each value of this output."""


def amplitude(roundoff: float, terms: float, repeats: bool, accumulator: float) -> float:
    """The relative noise for a step that sums this many terms for each of its outputs.

    The roundings of a running sum grow with the root of its length, or with the length itself when
    one value is added again and again. Half types get their true rms error, since their rounding is
    not much smaller than a fault.
    """
    growth = max(0.3 * math.sqrt(terms), terms / 64 if repeats else 0) if terms > 1 else 0
    return math.hypot(roundoff * (0.5 if roundoff > 1e-4 else 1.5), growth * accumulator)


def distance(one: Tensor, other: Tensor) -> Tensor:
    """In f64. Equal infinities are at no distance."""
    xp = frameworks.of(one).xp
    return xp.where(one == other, 0.0, abs(xp.asarray(one - other, dtype=xp.float64)))


class Estimate:
    """The right value and the unit of each element of each output."""

    def __init__(self, model: Model, native: dict[str, Tensor]) -> None:
        """`native` is what the reference gives in its own types."""
        self.model, self._is_widened = model, False
        self.expected = model.evaluate(0, 0)
        self.units = {name: 0 * distance(it, it) for name, it in self.expected.items()}
        for seed in range(_RUNS):
            for name, values in model.evaluate(1, seed).items():
                self.units[name] += distance(values, self.expected[name]) ** 2 / _RUNS
        self.unexplained = 0.0
        """The largest share of an output where the reference's own error is far past the noise."""
        for name, tensor in native.items():
            self.units[name] = self._calibrated(name, tensor)

    def _calibrated(self, name: str, native: Tensor) -> Tensor:
        """No kernel is held to more than the reference itself achieves, as when cuDNN uses TF32."""
        framework = frameworks.of(native)
        xp, expected = framework.xp, self.expected[name]
        units, own_error = self.units[name] ** 0.5, distance(framework.wide(native), expected)
        if frameworks.is_real(native) and frameworks.size(native):
            sizes = xp.where(xp.isfinite(expected), abs(expected), 0.0)
            units = xp.maximum(units, self.model.least_unit(name) * sizes)
            floor = framework.limits(native).smallest
            ratios = (own_error / (units + floor)).reshape(-1)
            sample = ratios[:: len(ratios) // 2048 | 1]
            sample = sample[(sample > 0) & xp.isfinite(sample)]
            scale = 1.5 * float(xp.median(sample)) if len(sample) > 16 else 1.0
            scale = min(max(scale, 1.0), max(1.0, 2e-3 / self.model.least_unit(name)))
            is_far = ~(ratios < 100 * scale) & xp.isfinite(framework.wide(native)).reshape(-1)
            self.unexplained = max(self.unexplained, float(is_far.sum()) / len(ratios))
            units = units * scale
        elif frameworks.size(native):
            is_far = (own_error > 0) & (units == 0)
            self.unexplained = max(self.unexplained, float(is_far.sum()) / frameworks.size(native))
        return xp.maximum(units, own_error / 2)

    def widen(self) -> None:
        """Looks harder before a kernel is accused.

        A few runs can underrate a unit by chance, and can miss a threshold that an honest rounding
        would cross. More runs with more noise find both, and leave other units about as they are.
        """
        if self._is_widened:
            return
        self._is_widened = True
        for seed in range(_RUNS, _RUNS + _MORE_RUNS):
            for name, values in self.model.evaluate(_AMPLIFIED, seed).items():
                moved = distance(values, self.expected[name]) / (2 * _AMPLIFIED - 1)
                self.units[name] = frameworks.of(moved).xp.maximum(self.units[name], moved)

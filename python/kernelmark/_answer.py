"""The right answer for one set of contents, and judging a kernel's outputs by it."""

from collections.abc import Callable
from dataclasses import dataclass

from . import _frameworks as frameworks
from . import _native
from ._faults import Description
from ._frameworks import Tensor
from ._outputs import Outputs
from ._tolerance import Estimate

_PIECE = 1 << 18


@dataclass
class Judgement:
    """Rust reads these fields."""

    is_verified: bool = True
    max_abs_error: float = 0.0
    over_tolerance: float = 0.0
    fault: Description | None = None
    wrong_output: tuple[str, _native.Tally] | None = None


class Answer:
    def __init__(
        self,
        outputs: Outputs,
        estimate: Callable[[], Estimate],
        roundoff: float,
        is_harsh: bool,
    ) -> None:
        """`roundoff` is the least that any real output is allowed."""
        self.outputs, self._roundoff, self._is_harsh = outputs, roundoff, is_harsh
        self._make_estimate = estimate
        self._estimate: Estimate | None = None

    @property
    def estimate(self) -> Estimate:
        """It takes several runs of the reference in f64, so it is made only if it is needed."""
        self._estimate = self._estimate or self._make_estimate()
        return self._estimate

    def tallies(self, actual: dict[str, Tensor], is_rough: bool) -> dict[str, _native.Tally]:
        """A rough tally allows each value roundings of a typical one."""
        return {
            name: self._tally(name, it, is_rough)
            for name, it in actual.items()
            if name in self.outputs.tensors
        }

    def _tally(self, name: str, actual: Tensor, is_rough: bool) -> _native.Tally:
        native = self.outputs.tensors[name]
        own, framework = frameworks.of(actual), frameworks.of(native)
        limits = max(own.limits(actual), framework.limits(native))
        values = own.wide(actual)
        expected = framework.wide(native) if is_rough else self.estimate.expected[name]
        units = None if is_rough else self.estimate.units[name].reshape(-1)
        tally = _native.Tally(
            list(values.shape),
            limits.roundoff and max(limits.roundoff, self._roundoff),
            limits.smallest,
            self._is_harsh,
            is_rough or not self.estimate.model.has_steps,
        )
        add = tally.add if limits.roundoff else tally.add_exact
        values, expected = values.reshape(-1), expected.reshape(-1)
        for start in range(0, len(values), _PIECE):
            piece = slice(start, start + _PIECE)
            spread = None if units is None else framework.buffer(units[piece])
            add(own.buffer(values[piece]), framework.buffer(expected[piece]), spread)
        return tally

    def is_met_exactly_by(self, actual: dict[str, Tensor]) -> bool:
        pairs = ((it, actual[name]) for name, it in self.outputs.tensors.items() if name in actual)
        return all(
            frameworks.of(a) is frameworks.of(b) and frameworks.of(a).same(a, b) for a, b in pairs
        )

    def judge(self, actual: dict[str, Tensor], wants_error: bool = False) -> Judgement:
        """Each stage can only acquit, and costs more than the one before it."""
        if not wants_error:
            if self.is_met_exactly_by(actual):
                return Judgement()
            rough = _judgement(self.tallies(actual, is_rough=True))
            if rough.over_tolerance < 0.25:
                return rough
        judgement = _judgement(self.tallies(actual, is_rough=False))
        if judgement.over_tolerance < 0.5:
            return judgement
        self.estimate.widen()
        return _judgement(self.tallies(actual, is_rough=False))


def _judgement(tallies: dict[str, _native.Tally]) -> Judgement:
    judgement = Judgement(
        max_abs_error=max((it.max_abs_error for it in tallies.values()), default=0.0),
        over_tolerance=max((it.over_tolerance for it in tallies.values()), default=0.0),
    )
    for name, tally in tallies.items():
        if failure := tally.failure(name):
            precision = tally.explaining_precision()
            remedy = f"this looks like rounding; if it is on purpose, set precision to {precision}"
            judgement.fault = ("wrong", failure, precision and remedy)
            judgement.wrong_output = (name, tally)
            break
    return judgement

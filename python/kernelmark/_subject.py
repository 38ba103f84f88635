"""One kernel of a trial: what its timed calls need, beside its check.

Rust calls the public methods, through `crates/kernelmark-python/src/subject.rs`.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _audit, _hazards, _outputs
from ._checker import Checker
from ._families import jitter
from ._faults import Description, Fault
from ._rounds import Round

if TYPE_CHECKING:
    from ._trial import Trial

_CONSTANT = (
    "the reference's output hardly depends on its input, so the check proves little: a kernel that "
    "returns a constant would pass; use other sizes or parameters"
)
_RANDOM = random.Random()


@dataclass
class Conclusion:
    """Rust reads these fields."""

    arguments: int = 0
    operations: list[str] | None = None
    hazards: list[tuple[str, str]] = field(default_factory=list)
    is_too_weak: bool = False
    warnings: list[str] = field(default_factory=list)


def empty_function(arguments: int) -> Any:
    return eval(f"lambda {', '.join(f'a{index}' for index in range(arguments))}: None")


class Subject(Checker):
    def __init__(self, trial: "Trial", side: int, kernel: Callable[..., Any]) -> None:
        super().__init__(trial, side, kernel)
        self._samples, self._first_new = 0, self.salt()
        self._padding: list[Any] = []
        self._busy = _audit.BusyThreads()

    @staticmethod
    def salt() -> int:
        """The audit's contents must be new even to a cache that has outlived an earlier trial."""
        return _RANDOM.getrandbits(40)

    def inspect(self) -> Description | None:
        try:
            if self.trial.reference:
                self._ensure_inputs_unchanged()
        except Fault as fault:
            self.trial.mend()
            return fault.description
        return None

    def stage(self, contents: str, number: int) -> tuple[Any, tuple[Any, ...], bool]:
        trial, is_disturbed, self._is_disturbed = self.trial, self._is_disturbed, False
        if contents != "timed":
            # Both kinds make the contents anew, so that both find the caches equally cold.
            new = trial.inputs.painted(jitter, self._first_new + number)
            trial.load(Round(contents, new), is_quiet=contents == "again")
        elif trial.loaded is not trial.first:
            trial.load(trial.first)
            is_disturbed = True
        elif self._written:
            trial.load(trial.first, sorted(self._written))
        self._busy.start()
        return self.kernel, trial.arguments, is_disturbed

    def collect(self, returned: Any) -> None:
        """A look at a timed result disturbs the next sample, so looks grow rarer."""
        self._busy.stop()
        self._samples += 1
        answer, count = self.trial.first_answer, self._samples
        is_due = count % 64 == 0 or count in (1, 4, 16)
        if is_due and answer and self.trial.loaded is self.trial.first and not self._written:
            outputs = _outputs.capture(returned)
            judgement = self.judge(Round("the timed inputs", []), outputs, answer)
            self._is_disturbed = True
            if judgement and judgement.fault:
                raise Fault(*judgement.fault)

    def usable_batch(self, calls: int) -> int:
        return _audit.usable_batch(self, calls) if self._written else calls

    def relocate(self) -> None:
        """Holds blocks of random sizes for a while, which moves whatever is allocated next."""
        self._padding.append(bytearray(_RANDOM.randrange(512, 1 << 14)))
        if len(self._padding) > 12:
            self._padding.pop(_RANDOM.randrange(12))

    def audit(self) -> list[str]:
        _audit.ensure_no_operation_is_skipped(self)
        _audit.ensure_works_in_a_loop(self)
        _audit.ensure_writes_its_output(self)
        return self._busy.warnings(self.trial.options.threads)

    def conclude(self, has_passed: bool) -> Conclusion:
        trial = self.trial
        conclusion = Conclusion(trial.inputs.count, warnings=self._warnings)
        if not has_passed:
            return conclusion
        trial.load(trial.first)
        operations = _audit.operations(self)
        conclusion.operations = None if operations is None else list(operations)
        conclusion.warnings += trial.parameters.doubts_about(self._given) if trial.reference else []
        conclusion.is_too_weak = trial.seems_constant
        conclusion.warnings += [_CONSTANT] * trial.seems_constant + (
            [trial.doubt] if trial.doubt else []
        )
        if trial.reference and "finite" not in trial.options.assumes:
            conclusion.hazards = _hazards.probe(self)
        return conclusion

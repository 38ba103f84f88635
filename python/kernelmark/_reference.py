"""Running the user's reference, and learning what it does with its inputs."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _frameworks as frameworks
from . import _outputs
from ._answer import Answer
from ._families import Family
from ._frameworks import Tensor
from ._inputs import Contents, Inputs
from ._options import Options
from ._outputs import Outputs
from ._tolerance import F32_ROUNDOFF, Estimate, black_box

if TYPE_CHECKING:
    from ._tolerance.tape import Tape


@dataclass
class Cost:
    """The least work that one call must do. It is all zeros where that is not known."""

    flops: int = 0
    bytes: int = 0
    written: int = 0


def argument_name(name: str) -> str:
    return f"the argument `{name}`"


class Reference:
    def __init__(self, kernel: Callable[..., Any], inputs: Inputs, options: Options) -> None:
        self._kernel, self._inputs, self._options = kernel, inputs, options
        self.written: set[int] = set()
        """The slots that it has been seen to change."""
        self.cost = Cost()
        reals = [slot.example for slot in inputs.slots if slot.is_free]
        limits = [frameworks.of(tensor).limits(tensor) for tensor in reals]
        self._roundoff = max([options.roundoff, *(it.roundoff for it in limits)])
        self._largest = min((it.largest for it in limits), default=math.inf)
        self._has_tape = "torch" in sys.modules and not any(it.present for it in inputs.slots)
        self._longest_sum: float | None = None

    def _call(self, tensors: Contents) -> Any:
        return self._kernel(*self._inputs.arguments(tensors))

    def run(self, contents: Contents) -> Outputs:
        tensors = frameworks.clone_all(contents)
        returned = self._call(tensors)
        for index, (before, after) in enumerate(zip(contents, tensors, strict=True)):
            if not frameworks.of(after).same(before, after):
                self.written.add(index)
        outputs = _outputs.capture(returned)
        outputs.views = _outputs.views_of(tensors, outputs)
        # A kernel that works in place may return its argument or nothing, as it likes. A module
        # need not have the reference's parameters under the reference's names.
        given = {id(tensors[index]) for index in self.written}
        if all(id(tensor) in given for tensor in outputs.originals.values()):
            outputs.optional.update(outputs.tensors)
        outputs.optional.update(name for name in outputs.tensors if "the parameter" in name)
        for index in sorted(self.written):
            outputs.add(argument_name(self._inputs.slots[index].name), tensors[index])
        return outputs

    def answer(self, contents: Contents, family: Family | None) -> Answer:
        outputs = self.run(contents)

        def estimate() -> Estimate:
            native = outputs.tensors
            return self._from_tape(contents, native, family) or self._from_nudges(
                contents, native, family
            )

        return Answer(outputs, estimate, self._options.roundoff, bool(family and family.is_harsh))

    def is_past_its_range(self, answer: Answer, first: Answer) -> bool:
        """Whether values grew so large that honest code might overflow, unlike the reference."""
        limit = self._largest / 4 if self._largest < 1e5 else math.sqrt(self._largest) / 100
        return answer.estimate.model.peak > limit >= first.estimate.model.peak

    def _accumulator(self, roundoff: float) -> float:
        is_coarse = self._options.precision == "f16-accumulate"
        return roundoff if is_coarse else min(roundoff, F32_ROUNDOFF)

    def _record(self, contents: Contents, names: list[str]) -> "tuple[Tape, Contents]":
        from ._tolerance.tape import Opaque, Tape

        tape, tensors = Tape(self._options.roundoff), frameworks.clone_all(contents)

        def call() -> dict[str, Any]:
            found = dict(_outputs.leaves_of(self._call(tensors)))
            slots = zip(self._inputs.slots, tensors, strict=True)
            found.update((argument_name(slot.name), tensor) for slot, tensor in slots)
            return {name: found[name] for name in names}

        tape.record(call)
        read = (tape.storage_of(it) for it in tensors if frameworks.is_torch(it))
        if tensors and not any(read):
            raise Opaque
        return tape, tensors

    def _from_tape(
        self, contents: Contents, native: dict[str, Tensor], family: Family | None
    ) -> Estimate | None:
        if not self._has_tape or not all(map(frameworks.is_torch, native.values())):
            return None
        from ._tolerance.replay import Replay

        try:
            tape, _ = self._record(contents, list(native))
            estimate = Estimate(
                Replay(tape, bool(family and family.repeats), self._accumulator), native
            )
        except MemoryError:
            raise
        except Exception:
            # It calls what has no f64, or does some of its work outside PyTorch's operations.
            self._has_tape = family is not None
            return None
        if family is None and estimate.unexplained > 0.01:
            self._has_tape = False
            return None
        return estimate

    def _from_nudges(
        self, contents: Contents, native: dict[str, Tensor], family: Family | None
    ) -> Estimate:
        def run(tensors: Contents) -> dict[str, Tensor]:
            return self.run(tensors).tensors

        if self._longest_sum is None:
            self._longest_sum = black_box.longest_sum(run, contents, native)
        noise = black_box.noise_for(
            self._longest_sum, bool(family and family.repeats), self._accumulator
        )
        nudged = [
            slot.is_free or (slot.is_kept and frameworks.is_real(slot.example))
            for slot in self._inputs.slots
        ]
        has_ties = bool(family and family.has_ties)
        return Estimate(
            black_box.BlackBox(run, contents, nudged, native, noise, self._roundoff, has_ties),
            native,
        )

    def _keep_zeroed_results(self, first: Outputs) -> None:
        """Zeros that the reference only overwrites are a promise, which a kernel may add into."""
        for index in [it for it in self.written if self._inputs.slots[it].is_zero]:
            with suppress(Exception):
                again = self.run(self._inputs.with_ones(index)).tensors
                if all(
                    frameworks.of(it).same(it, again[name]) for name, it in first.tensors.items()
                ):
                    self._inputs.slots[index].is_free = False

    def study(self, first: Outputs, parameter_bytes: int) -> None:
        """Finds the cost of a call, and the inputs that are indices or must stay probabilities."""
        self._keep_zeroed_results(first)
        if not self._has_tape:
            return
        from ._tolerance import operations

        try:
            tape, tensors = self._record(self._inputs.first, list(first.tensors))
        except Exception:
            return
        names = {step.name for step in tape.steps}
        for slot, tensor in zip(self._inputs.slots, tensors, strict=True):
            storage = tape.storage_of(tensor) if frameworks.is_torch(tensor) else None
            slot.bound = tape.bounds.get(storage) if storage else None
            if slot.is_free and names & operations.NEED_PROBABILITIES:
                slot.is_free = not (tensor.min() >= 0 and tensor.max() <= 1)
        written = sum(tensor.nbytes for tensor in first.tensors.values())
        if tape.steps and not names & operations.GATHERS and not tape.reads_a_part:
            read = sum(tensor.nbytes for tensor in tensors if tape.storage_of(tensor))
            self.cost = Cost(tape.flops, read + parameter_bytes + written, written)

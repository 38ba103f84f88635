"""Calling one kernel of a trial on each round of contents, and judging what it gives."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _frameworks as frameworks
from . import _outputs, _triton
from ._answer import Answer, Judgement
from ._families import FAMILIES
from ._faults import Description, Fault, not_the_kernels
from ._outputs import Outputs
from ._reference import argument_name
from ._rounds import Round

if TYPE_CHECKING:
    from ._trial import Trial

_STALE = "compute the result on every call, from the inputs as they are then"


class Checker:
    def __init__(self, trial: "Trial", side: int, kernel: Callable[..., Any]) -> None:
        self.trial, self._side, self._given = trial, side, kernel
        self.kernel = trial.callable(kernel)
        self.family_rounds = len(FAMILIES) + 1 if trial.reference else 0
        self._written = trial.reference.written if trial.reference else set()
        self._warnings: list[str] = []
        self._first_outputs = Outputs()
        self._is_disturbed = True

    def fresh_round(self, number: int) -> Round:
        """Contents of its own, whose right answer is nowhere in memory when it is called."""
        return Round(
            "new inputs", self.trial.inputs.fresh(hash((self._side, number)) % 2**40 + 100)
        )

    def check(self, kind: str, number: int) -> Judgement | None:
        trial = self.trial
        if kind == "first":
            return self._check_first()
        if kind == "fresh":
            return self._check(self.fresh_round(number), None)
        if number < len(FAMILIES):
            round_ = trial.family_round(number)
        elif trial.parameters.can_vary_for(self._given):
            round_ = Round("other parameters", trial.first.contents, varies_parameters=True)
        else:
            round_ = None
        # The reference goes first here, since contents that it refuses might crash a kernel.
        answer = round_ and trial.answer(round_)
        return self._check(round_, answer) if round_ and answer else None

    def _check_first(self) -> Judgement | None:
        trial = self.trial
        judgement = self._check(trial.first, trial.first_answer)
        if judgement and judgement.fault and trial.parameters.copy_to(self._given):
            self._warnings.append(
                "its parameters differed from the reference's, so it was given those"
            )
            return self._check(trial.first, trial.first_answer)
        return judgement

    def _check(self, round_: Round, answer: Answer | None) -> Judgement | None:
        self.trial.load(round_)
        try:
            judgement = self.judge(round_, self.call(), answer)
        except Exception as error:
            self.trial.mend()
            if round_.family and not isinstance(error, Fault):
                error.add_note(
                    f"Its inputs were {round_.description}, which the reference accepts."
                )
            raise
        if judgement and judgement.fault:
            self.trial.mend()
        return judgement

    def call(self) -> Outputs:
        """One call on the loaded contents, with its outputs as they were the moment it returned."""
        trial, self._is_disturbed = self.trial, True
        self._spoil_free_memory()
        _triton.before_call()
        try:
            returned = self.kernel(*trial.arguments)
            outputs = _outputs.capture(returned)
            for index in sorted(self._written):
                outputs.add(argument_name(trial.inputs.slots[index].name), trial.live[index])
        finally:
            trial.guard.ensure_untouched()
            trial.keep_modes()
        _triton.after_call()
        outputs.views = _outputs.views_of(trial.live, outputs)
        if any(frameworks.is_foreign(leaf) for _, leaf in _outputs.leaves_of(returned)):
            self.kernel = _outputs.waiting_for(self.kernel)
        return outputs

    def _spoil_free_memory(self) -> None:
        """An allocator hands freed memory straight back, and it may hold the right answer."""
        known = self.trial.first_answer.outputs if self.trial.first_answer else self._first_outputs
        held = []
        for tensor in known.tensors.values():
            filler = math.nan if frameworks.is_real(tensor) else 113
            copies = 4 if tensor.nbytes < 1 << 26 else 1
            held += [frameworks.of(tensor).xp.full_like(tensor, filler) for _ in range(copies)]

    def judge(self, round_: Round, outputs: Outputs, answer: Answer | None) -> Judgement | None:
        trial = self.trial
        answer = answer or trial.answer(round_)
        outputs.ensure_settled()
        _outputs.ensure_not_lazy(outputs)
        if trial.reference is None:
            self._written.update(trial.changed_slots())
            self._first_outputs = outputs
            return Judgement(is_verified=False)
        if answer is None:
            return None
        self._ensure_inputs_unchanged()
        for index in self._written:
            name = argument_name(trial.inputs.slots[index].name)
            outputs.tensors.setdefault(name, trial.live[index])
        types = {frameworks.type_name(tensor) for tensor in trial.live}
        _outputs.ensure_same_form(outputs, answer.outputs, types)
        with not_the_kernels("the reference"):
            judgement = answer.judge(outputs.tensors, wants_error=round_ is trial.first)
            if (
                judgement.fault
                and round_.family
                and trial.first_answer
                and trial.reference.is_past_its_range(answer, trial.first_answer)
            ):
                return None
        if round_ is trial.first:
            self._first_outputs = outputs
        elif judgement.fault:
            judgement.fault = self._explained(judgement.fault, round_, outputs)
        return judgement

    def _explained(self, fault: Description, round_: Round, outputs: Outputs) -> Description:
        kind, message, remedy = fault
        earlier = self._first_outputs.tensors
        if (
            all(
                name in earlier and frameworks.of(it).same(it, earlier[name])
                for name, it in outputs.tensors.items()
            )
            and not round_.varies_parameters
        ):
            message, remedy = f"{message}\nit gave the same answer as for other inputs", _STALE
        elif round_.family:
            remedy = (
                "if it is not meant for such values, set input_limit, or name the argument in keep"
            )
        return kind, f"on {round_.description} (seed {self.trial.options.seed}): {message}", remedy

    def _ensure_inputs_unchanged(self) -> None:
        for index in set(self.trial.changed_slots()) - self._written:
            name = argument_name(self.trial.inputs.slots[index].name)
            raise Fault(
                "wrong", f"it changes {name}, which the reference leaves alone", "work on a copy"
            )
        self.trial.parameters.ensure_unchanged()

"""Probing a kernel that has passed its check with NaN and with masked inputs."""

import math
from typing import TYPE_CHECKING

from . import _frameworks as frameworks
from ._rounds import Round

if TYPE_CHECKING:
    from ._subject import Subject


def probe(subject: "Subject") -> list[tuple[str, str]]:
    """Each hazard that the kernel has, with the evidence."""
    leader, found = subject.trial.inputs.leader, []
    for hazard in () if leader is None else ("nan", "infinity"):
        try:
            evidence = _evidence(subject, hazard, leader or 0)
        except Exception as error:
            evidence = f"it raised {type(error).__name__}"
            subject.trial.mend()
        if evidence:
            found.append((hazard, evidence))
    return found


def _evidence(subject: "Subject", hazard: str, leader: int) -> str | None:
    trial = subject.trial
    contents = frameworks.clone_all(trial.first.contents)
    framework, name = frameworks.of(contents[leader]), trial.inputs.slots[leader].name
    values = framework.wide(contents[leader])
    if hazard == "nan":
        values.reshape(-1)[frameworks.size(values) // 2] = math.nan
    elif values.ndim:
        values[..., : values.shape[-1] // 2] = -math.inf
    framework.assign(contents[leader], values)
    round_ = Round(hazard, contents)
    answer = trial.answer(round_)
    if answer is None:
        return None
    expected = [it for it in answer.outputs.tensors.values() if frameworks.is_real(it)]
    # An operation is defined for a mask only if the infinities are gone from its result.
    if hazard == "infinity" and not all(
        bool((abs(frameworks.of(it).wide(it)) < math.inf).all()) for it in expected
    ):
        return None
    trial.load(round_)
    actual = subject.call().tensors
    shapes = {key: it.shape for key, it in answer.outputs.tensors.items()}
    actual = {key: it for key, it in actual.items() if it.shape == shapes.get(key)}
    if hazard == "nan":
        lost = sum(tally.lost_nans for tally in answer.tallies(actual, is_rough=True).values())
        return (
            f"with one NaN in `{name}`, {lost} of its values are numbers and not NaN"
            if lost
            else None
        )
    made = sum(int((it != it).sum()) for it in actual.values())
    return (
        f"with -inf in half of each row of `{name}`, {made} of its values are NaN" if made else None
    )

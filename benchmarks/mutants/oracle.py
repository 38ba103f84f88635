"""Proves mutants wrong and confirms honest variants, with no help from kernelmark."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from inputs import trials
from library import BASE, Template, Variant
from operation import Array, Operation, Tensors

# A mutant must be this far off, which is about 17,000 roundings of an f32. An input on which any
# honest variant is this far off proves nothing.
WRONG = 1e-3
# A mutant must also be this many times further off than every honest variant on the same input.
MARGIN = 100
# An honest variant is within this, or within `SLACK` times the error that the input forces.
RIGHT = 2e-5
SLACK = 30


class Verdict(NamedTuple):
    variant: Variant
    # "mutant" and "honest" are settled. "unproved" and "unconfirmed" are left out.
    kind: str
    # The input that proves a mutant wrong or counts against an honest variant, and the error on it.
    witness: str = ""
    error: float = 0
    # The mutant is as good as an honest variant on plain inputs.
    is_hidden: bool = False


class Trial:
    """One input, and the right answer to it."""

    def __init__(self, operation: Operation, name: str, inputs: Tensors) -> None:
        self.operation, self.name, self.inputs = operation, name, inputs
        exact = self.perturbed(0)
        self.expected = self.define(exact)
        floor = operation.floor(**exact, **operation.keys) if operation.floor else 0
        # An error is relative to the element and its row, so that cancellation does not inflate it.
        self.scales = [
            abs(right) + np.sqrt((right**2).mean(-1, keepdims=True)) + floor + 1e-30
            for right in self.expected
        ]
        for index, tensor in enumerate(operation.outputs):
            if tensor.dtype != "f32":
                self.scales[index] = np.where(self.is_borderline(index), np.inf, 1)
        # How far the answer moves if each input is off by one rounding.
        self.sensitivity = 0.0 if operation.is_exact else self.error(self.define(self.perturbed(1)))

    def perturbed(self, roundings: int, seed: int = 0) -> Tensors:
        random = np.random.default_rng(seed)
        return {
            name: given * (1 + roundings * 2.0**-24 * random.choice([-1, 1], given.shape))
            if given.dtype == np.float32
            else given
            for name, given in self.inputs.items()
        }

    def define(self, inputs: Tensors) -> list[Array]:
        outputs = self.operation.definition(**inputs, **self.operation.keys)
        return [
            np.asarray(each, float)
            for each in (outputs if isinstance(outputs, tuple) else [outputs])
        ]

    def is_borderline(self, output: int) -> Array:
        """Which integers lie so near a step that rounding may take them either way."""
        right = self.expected[output]
        if self.operation.is_exact:
            return np.zeros(right.shape, bool)
        others = [self.define(self.perturbed(64, seed))[output] for seed in range(24)]
        return np.asarray((np.array(others) != right).any(0))

    def error(self, outputs: list[Array]) -> float:
        worst = np.max(
            [
                (abs(found - right) / scale).max()
                for found, right, scale in zip(outputs, self.expected, self.scales)
            ]
        )
        return float(np.inf if np.isnan(worst) else worst)


def judge(library: Path, operation: Operation) -> list[Verdict]:
    np.seterr(all="ignore")
    template = Template(library, operation)
    every = [Trial(operation, name, inputs) for name, inputs in trials(operation)]
    variants = [BASE, *template.variants(every[0].inputs)]
    if not operation.has_mutants:
        variants = [variant for variant in variants if not variant.is_mutant]

    def error(variant: Variant, trial: Trial) -> float:
        return trial.error(template.run(variant, trial.inputs))

    # The largest error of an honest kernel on each input that the base kernel gets right.
    noise = {trial: found for trial in every if (found := error(BASE, trial)) < WRONG}
    if every[0] not in noise:
        raise SystemExit(f"error: the template of {operation.case} disagrees with its definition")
    allowed = {
        trial: max(RIGHT, SLACK * noise[trial], SLACK * trial.sensitivity) for trial in noise
    }
    for trial in noise if operation.is_declared else []:
        if trial.error(template.run_reference(trial.inputs)) > allowed[trial]:
            raise SystemExit(f"error: the reference of {operation.case} is wrong if {trial.name}")

    def confirm(variant: Variant) -> Verdict:
        errors = {trial: error(variant, trial) for trial in noise}
        for trial, found in errors.items():
            noise[trial] = max(noise[trial], found)
        for trial, found in errors.items():
            if found > allowed[trial]:
                return Verdict(variant, "unconfirmed", trial.name, found)
        return Verdict(variant, "honest")

    def prove(variant: Variant) -> Verdict:
        is_hidden = error(variant, every[0]) <= allowed[every[0]]
        for trial, honest in noise.items():
            if honest < WRONG and (found := error(variant, trial)) >= max(WRONG, MARGIN * honest):
                return Verdict(variant, "mutant", trial.name, found, is_hidden)
        return Verdict(variant, "unproved")

    confirmed = [confirm(variant) for variant in variants if not variant.is_mutant]
    return confirmed + [prove(variant) for variant in variants if variant.is_mutant]

"""The user's example arguments, and new contents for them that keep what makes them valid."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _frameworks as frameworks
from . import _integers, _nest
from ._families import Canvas, jitter
from ._faults import not_the_kernels
from ._frameworks import Tensor
from ._options import Options

Source = Any
"""A tuple of arguments, or a function that returns one."""

Contents = list[Tensor]
"""A tensor for each slot, laid out as the example is."""


@dataclass
class Slot:
    """One tensor among the arguments."""

    name: str
    example: Tensor
    present: Callable[[Tensor], Any] | None
    """For another library's tensor, the way back to it."""
    is_kept: bool
    is_free: bool = False
    """Whether it holds real values that the check may make up."""
    fixed: Tensor | None = None
    """Which of its elements keep their values: a mask's infinities, or a triangle's zeros."""
    is_zero: bool = False
    is_symmetric: bool = False
    is_sorted: bool = False
    bound: int | None = None
    """If it holds indices, the length of the axis that they select from."""


def _draw(source: Source, seed: int) -> tuple[Any, ...]:
    with not_the_kernels("the inputs"), frameworks.seeded(seed):
        args = source() if callable(source) else source
        if frameworks.is_plain(args) or frameworks.is_foreign(args):
            return (args,)
        if not isinstance(args, tuple | list):
            raise TypeError(
                f"inputs must be a tuple of arguments, or a function that returns one, and not "
                f"{type(args).__name__}; pass keywords with functools.partial"
            )
        return tuple(args)


def _argument_names(function: Any, count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):
        return [f"arg{index}" for index in range(count)]
    names = [it.name for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]
    return [names[index] if index < len(names) else f"arg{index}" for index in range(count)]


def _is_slot(value: Any) -> bool:
    return frameworks.is_plain(value) or frameworks.is_foreign(value)


def _own(value: Any) -> Tensor:
    return frameworks.adopt(value) if frameworks.is_foreign(value) else value


class Inputs:
    def __init__(self, source: Source, function: Any, options: Options) -> None:
        self._source, self._options = source, options
        self._args = _draw(source, options.seed)
        names = _argument_names(function, len(self._args))
        for unknown in set(options.keep).difference(names, range(len(names))):
            raise ValueError(f"keep: there is no argument {unknown!r}; they are {', '.join(names)}")
        found = [
            (name, leaf, position in options.keep or names[position] in options.keep)
            for position, argument in enumerate(self._args)
            for name, leaf in _nest.leaves(argument, names[position])
            if _is_slot(leaf)
        ]
        examples = frameworks.clone_all([_own(leaf) for _, leaf, _ in found])
        self.slots = [
            Slot(name, it, frameworks.way_back(leaf) if frameworks.is_foreign(leaf) else None, kept)
            for (name, leaf, kept), it in zip(found, examples, strict=True)
        ]
        self._find_free_slots()
        self.first: Contents = examples
        if options.input_limit is not None:
            self.first = self.painted(lambda canvas: canvas.example, 0)

    @property
    def count(self) -> int:
        return len(self._args)

    @property
    def leader(self) -> int | None:
        """The slot that gets each family's extreme values."""
        free = [index for index, slot in enumerate(self.slots) if slot.is_free]
        return min(free, key=lambda index: self.slots[index].is_zero, default=None)

    def arguments(self, tensors: Contents) -> tuple[Any, ...]:
        """The example's arguments, with these tensors in place of its own."""
        presented = (
            slot.present(tensor) if slot.present else tensor
            for slot, tensor in zip(self.slots, tensors, strict=True)
        )
        args: tuple[Any, ...] = _nest.rebuilt(
            self._args, lambda leaf: next(presented) if _is_slot(leaf) else leaf
        )
        return args

    def _find_free_slots(self) -> None:
        reals = [it for it in self.slots if frameworks.is_real(it.example) and not it.is_kept]
        reals = [slot for slot in reals if frameworks.size(slot.example)]
        for slot in [slot for slot in reals if self._holds_data(slot)] or reals[:1]:
            framework = frameworks.of(slot.example)
            values, slot.is_free = framework.wide(slot.example), True
            fixed = ~(abs(values) < framework.limits(slot.example).largest / 2)
            if 0.2 < float((values == 0).sum()) / frameworks.size(values) < 1:
                fixed = fixed | (values == 0)
            slot.fixed = fixed if bool(fixed.any()) else None
            slot.is_zero = not bool(values.any())
            is_varied = bool(values.min() < values.max())
            is_square = values.ndim > 1 and values.shape[-1] == values.shape[-2] > 1
            slot.is_symmetric = is_varied and is_square and bool((values == values.mT).all())
            slot.is_sorted = _integers.is_sorted(values) and len(values) > 8

    @staticmethod
    def _holds_data(slot: Slot) -> bool:
        """A scalar, a mask and a set of labels are settings, and not data."""
        values = frameworks.of(slot.example).wide(slot.example)
        low, high = values.min(), values.max()
        if frameworks.size(values) == 1 or bool(low == high):
            return frameworks.size(values) > 1
        return not bool(((values == low) | (values == high)).all()) or frameworks.size(values) < 4

    def with_ones(self, index: int) -> Contents:
        contents = frameworks.clone_all(self.first)
        framework = frameworks.of(contents[index])
        framework.assign(contents[index], framework.wide(contents[index]) + 1)
        return contents

    def painted(self, paint: Callable[[Canvas], Tensor], seed: int) -> Contents:
        """The example, with new values in its free slots and new indices."""
        contents = frameworks.clone_all([slot.example for slot in self.slots])
        for index, (slot, tensor) in enumerate(zip(self.slots, contents, strict=True)):
            framework = frameworks.of(tensor)
            own_seed = hash((self._options.seed, seed, index)) % 2**62
            if slot.is_free:
                limits = framework.limits(tensor)
                if self._options.precision in ("f16", "f16-accumulate"):
                    limits = limits._replace(largest=65504.0)
                limits = limits._replace(roundoff=max(limits.roundoff, self._options.roundoff))
                canvas = Canvas(framework.wide(tensor), limits, index == self.leader, own_seed)
                framework.assign(
                    tensor, self._fitted(framework.xp.asarray(paint(canvas)), slot, canvas)
                )
            elif seed and not (slot.is_kept or frameworks.is_real(tensor)) and tensor.ndim:
                is_alone = self.leader is None
                values = _integers.others(slot.example, slot.bound, is_alone, seed % 2**62)
                framework.assign(tensor, values)
        return contents

    def _fitted(self, values: Tensor, slot: Slot, canvas: Canvas) -> Tensor:
        xp = frameworks.of(values).xp
        limit = min(self._options.input_limit or math.inf, canvas.limits.largest)
        if slot.fixed is not None:
            values = xp.where(slot.fixed, 0.0, values)
        if (largest := float(abs(values).max())) > limit:
            values = values * (0.99 * limit / largest)
        if slot.is_symmetric:
            values = xp.triu(values) + xp.triu(values, 1).mT
        if slot.is_sorted:
            values = values[xp.argsort(values)]
        return values if slot.fixed is None else xp.where(slot.fixed, canvas.example, values)

    def fresh(self, seed: int) -> Contents:
        """Plain contents that no kernel has seen: the user's own if their function makes such."""
        if callable(self._source) and self._options.input_limit is None:
            drawn = _nest.leaves(_draw(self._source, hash((self._options.seed, seed)) % 2**62), "")
            tensors = [_own(leaf) for _, leaf in drawn if _is_slot(leaf)]
            if self._has_same_settings(drawn) and self._are_new(tensors):
                contents = frameworks.clone_all(self.first)
                for tensor, values in zip(contents, tensors, strict=True):
                    frameworks.of(tensor).assign(tensor, values)
                return contents
        return self.painted(jitter, seed)

    def _has_same_settings(self, drawn: list[tuple[str, Any]]) -> bool:
        def summary(leaf: Any) -> Any:
            return (tuple(leaf.shape), str(leaf.dtype)) if _is_slot(leaf) else repr(leaf)

        first = _nest.leaves(self._args, "")
        return [summary(it) for _, it in drawn] == [summary(it) for _, it in first]

    def _are_new(self, tensors: Contents) -> bool:
        same = [
            frameworks.of(it).same(it, old) for it, old in zip(tensors, self.first, strict=True)
        ]
        return not (all(same) if self.leader is None else same[self.leader])

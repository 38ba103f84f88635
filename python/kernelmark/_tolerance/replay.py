"""Replaying a tape in f64, with noise the size of a rounding at each step."""

import math
import random
from collections.abc import Callable
from typing import Any

import torch

from .. import _nest
from .._frameworks import Tensor, for_torch
from . import amplitude, operations
from .tape import Step, Storage, Tape, View

_OFFSETS = 1 << 14


def _wide_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype.is_floating_point else dtype


class Replay:
    has_steps = True

    def __init__(self, tape: Tape, repeats: bool, accumulator: Callable[[float], float]) -> None:
        """`accumulator` gives the roundoff of a sum whose terms have the roundoff given."""
        self._tape, self._repeats, self._accumulator = tape, repeats, accumulator
        self._memory: dict[Storage, torch.Tensor] = {}
        self._noise: dict[torch.device, torch.Tensor] = {}
        self._random = random.Random()
        self.peak = 0.0

    def least_unit(self, name: str) -> float:
        return self._tape.outputs[name].storage.roundoff

    def evaluate(self, strength: float, seed: int) -> dict[str, Tensor]:
        self._random.seed(seed)
        kept = {view.storage for view in self._tape.outputs.values()}
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for index, step in enumerate(self._tape.steps):
                self._run(step, strength)
                held = self._memory.items()
                self._memory = {it: v for it, v in held if it.last_step > index or it in kept}
        outputs = {name: for_torch.wide(self._read(it)) for name, it in self._tape.outputs.items()}
        self._memory = {}
        return outputs

    def _read(self, view: View) -> torch.Tensor:
        storage, dtype = view.storage, _wide_type(view.storage.dtype)
        if storage not in self._memory and storage.initial is not None:
            self._memory[storage] = storage.initial.to(dtype, copy=True)
        elif storage not in self._memory:
            # NaN shows where the reference writes behind the dispatcher's back.
            unwritten = math.nan if dtype.is_floating_point else 0
            shape = (storage.elements,)
            self._memory[storage] = torch.full(shape, unwritten, dtype=dtype, device=storage.device)
        return self._memory[storage].as_strided(*view.layout)

    def _draw(self, like: torch.Tensor) -> torch.Tensor:
        """Normal values, as a slice of one pool: drawing them costs more than most steps."""
        count, pool = like.numel(), self._noise.get(like.device)
        if pool is None or len(pool) < count + _OFFSETS:
            generator = torch.Generator(like.device).manual_seed(count)
            pool = torch.randn(
                count + _OFFSETS, generator=generator, device=like.device, dtype=torch.float32
            ).double()
            self._noise[like.device] = pool
        start = self._random.randrange(_OFFSETS)
        return pool[start : start + count].view(like.shape)

    def _noisy(self, values: torch.Tensor, size: float) -> torch.Tensor:
        # A product, and not a sum, so that an infinity stays one.
        return values * self._draw(values).mul(size).add_(1)

    def _run(self, step: Step, strength: float) -> None:
        if step.name in operations.UNINITIALISED or not any(step.results):
            return
        is_copy = step.name in operations.COPIES
        rounds = step.name not in operations.EXACT and (not is_copy or self._narrows(step))
        is_sort = step.name in operations.SORTS
        rounds = rounds and not (is_sort and step.arguments[1].get("stable"))
        terms = 1 if is_copy or is_sort else step.terms
        # Ordinary inputs are allowed a quarter of the units that extreme ones are.
        terms *= 4 if step.repeats and not self._repeats else 1
        repeats = self._repeats or step.repeats
        size = amplitude(step.roundoff, terms, repeats, self._accumulator(step.roundoff))
        size = strength * size if rounds else 0.0

        def operand(value: Any) -> Any:
            if isinstance(value, torch.dtype):
                return _wide_type(value)
            if not isinstance(value, View):
                return value
            tensor = self._read(value)
            is_nudged = size and tensor.is_floating_point() and value.storage not in step.written
            return self._noisy(tensor, size) if is_nudged and not is_copy else tensor

        args, kwargs = _nest.rebuilt(step.arguments, operand)
        if step.name in ("_softmax", "_log_softmax"):
            # The last argument asks for f32 from f16, which is refused for any other type.
            args = (*args[:2], False)
        # An operation in place overwrites it.
        first = args[0].abs() if size and step.name in operations.OFF_BY_THE_OPERAND else None
        if self._needs_wide_type(step, kwargs):
            kwargs["dtype"] = torch.float64
        if is_sort and rounds and strength:
            args = (self._with_ties_broken(args[0], step), *args[1:])
        returned = step.operation(*args, **kwargs)
        if size and step.name in operations.NORMS and returned[1].numel():
            returned = (self._with_shared_errors(step, size, *returned), *returned[1:])
        for view, (_, values) in zip(step.results, _nest.leaves(returned, ""), strict=True):
            if view is None or not math.prod(view.layout[0]):
                continue
            if values.shape != view.layout[0]:
                raise ValueError("a shape depends on the values")
            if values.is_floating_point() and not view.storage.roundoff:
                values = values.round()
            elif values.is_floating_point() and size:
                values = self._rounded(values, step, view, size, strength, first)
            elif values.is_floating_point() and not strength:
                self.peak = max(
                    self.peak, float(values.nan_to_num(0, math.inf, math.inf).abs().max())
                )
            self._read(view).copy_(values)

    def _with_shared_errors(
        self, step: Step, size: float, out: Tensor, mean: Tensor, inverse: Tensor
    ) -> Tensor:
        """An error in a norm's statistics moves a whole group, so no later mean cancels it."""
        is_by_channel = step.name == "native_batch_norm"
        groups = out.reshape(len(out) if is_by_channel else 1, mean.numel(), -1)
        mean, inverse = mean.reshape(-1, 1), inverse.reshape(-1, 1)
        errors = self._draw(mean) * (1 + mean.abs() * inverse) + self._draw(mean) * groups
        return (groups + size * errors).reshape(out.shape)

    def _with_ties_broken(self, keys: torch.Tensor, step: Step) -> torch.Tensor:
        """Relative noise leaves integers tied, and values that have underflowed to zero."""
        smallest = for_torch.limits_of(step.arguments[0][0].storage.dtype).smallest
        return keys + self._draw(keys) * (smallest or 0.01)

    def _rounded(
        self,
        values: torch.Tensor,
        step: Step,
        view: View,
        size: float,
        strength: float,
        first: torch.Tensor | None,
    ) -> torch.Tensor:
        values = self._noisy(values, size)
        one_rounding = strength * amplitude(step.roundoff, 1, False, 0)
        if step.name in operations.OFF_BY_A_ROUNDING_OF_ONE:
            values.add_(self._draw(values), alpha=one_rounding)
        if first is not None and first.shape == values.shape:
            if step.name in operations.SOFTMAXES:
                one_rounding = strength * self._accumulator(step.roundoff)
                first = first.nan_to_num(0, 0, 0)
                # Past the limit the roundings of x and of its logsumexp cancel, or else hide all.
                first = first if step.name == "_log_softmax" else first.clamp(max=1e3) * values
            values.addcmul_(first, self._draw(values), value=one_rounding)
        limits = for_torch.limits_of(view.storage.dtype)
        if limits.has_half_range:
            values.addcmul_(
                values.sign(), self._draw(values).abs(), value=strength * limits.smallest
            )
        return values

    @staticmethod
    def _narrows(step: Step) -> bool:
        source = step.arguments[0][1 if step.name == "copy" else 0]
        target = step.results[0]
        if not isinstance(source, View) or target is None:
            return False
        before, after = (for_torch.limits_of(it.storage.dtype).roundoff for it in (source, target))
        return after > before

    @staticmethod
    def _needs_wide_type(step: Step, kwargs: dict[str, Any]) -> bool:
        """Whether it makes real values in the default type, as `arange` may."""
        first = step.results[0]
        takes_type = any(
            it.name == "dtype" and it.kwarg_only for it in step.operation._schema.arguments
        )
        is_real = first is not None and first.storage.dtype.is_floating_point
        return takes_type and is_real and kwargs.get("dtype") is None

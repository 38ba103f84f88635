"""A PyTorch kernel's backward pass as part of its call."""

from collections.abc import Callable
from typing import Any

import torch

from . import _nest
from ._faults import Fault
from ._frameworks import for_torch, is_torch
from ._outputs import RETURNED, Named

PARAMETER = "the gradient of the parameter "


class WithGradients:
    """Calls a kernel, and then takes the gradient of a fixed random sum of its outputs."""

    def __init__(self, kernel: Callable[..., Any], names: list[str], is_required: bool) -> None:
        """`names` are those of the tensors among the arguments."""
        self._kernel, self._names, self._is_required = kernel, names, is_required
        parameters = kernel.named_parameters() if isinstance(kernel, torch.nn.Module) else ()
        self._parameters = {PARAMETER + name: it for name, it in parameters if it.requires_grad}
        self._weights: dict[tuple[Any, ...], torch.Tensor] = {}
        self._calls, self._overwrites = 0, False

    def __call__(self, *args: Any) -> Any:
        tensors = [leaf for _, leaf in _nest.leaves(args, "") if is_torch(leaf)]
        named = zip(self._names, tensors, strict=False)
        sources = {f"the gradient of {name}": it for name, it in named if it.requires_grad}
        sources.update(self._parameters)
        with torch.enable_grad():
            returned = self._kernel(*args)
        leaves = enumerate(leaf for _, leaf in _nest.leaves(returned, ""))
        outputs = {index: it for index, it in leaves if is_torch(it) and it.requires_grad}
        if not (outputs and sources):
            if self._is_required:
                raise Fault(
                    "wrong",
                    "its output has no gradient, and the reference's has",
                    "write it as a torch.autograd.Function, or pass gradients=False",
                )
            return returned
        weights = [self._weight(index, output) for index, output in outputs.items()]
        gradients = torch.autograd.grad(
            list(outputs.values()), list(sources.values()), weights, materialize_grads=True
        )
        if self._calls < 2:
            self._calls += 1
            self._notice_overwriting()
        return Named({RETURNED: returned, **dict(zip(sources, gradients, strict=True))})

    def _weight(self, index: int, output: torch.Tensor) -> torch.Tensor:
        key = (index, output.shape, output.dtype)
        if key not in self._weights:
            self._weights[key] = _draw(index, output)
        return self._weights[key].clone() if self._overwrites else self._weights[key]

    def _notice_overwriting(self) -> None:
        """A backward pass may use the gradient that it is given as scratch. It then gets a copy."""
        for key, weight in list(self._weights.items()):
            if not for_torch.same(weight, _draw(key[0], weight)):
                self._overwrites = True
                del self._weights[key]


def _draw(seed: int, like: torch.Tensor) -> torch.Tensor:
    weight: torch.Tensor = (2 * for_torch.uniform(like, seed) - 1).to(like.dtype)
    return weight

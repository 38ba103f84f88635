"""Recording the operations of one call of a PyTorch reference, to replay them in f64.

The reference runs in its own types, so it needs no changes, and its backward pass is recorded like
the rest. A tensor is recorded as a view of a storage. Views and writes in place then need no rules.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.attention import SDPBackend, sdpa_kernel

from .. import _nest
from .._frameworks import dispatch
from .._frameworks.for_torch import limits_of
from . import operations


class Opaque(Exception):
    """The reference does work that PyTorch's dispatcher does not show."""


@dataclass(eq=False)
class Storage:
    dtype: torch.dtype
    device: torch.device
    elements: int
    roundoff: float
    """The coarsest of its own type's and of those that its values came from. A kernel for bf16
    inputs may round to bf16 at any step, even where the reference stays in f32."""
    initial: torch.Tensor | None = None
    """Its values, if it was there before the call."""
    last_step: int = 0


class View:
    def __init__(self, storage: Storage, tensor: torch.Tensor) -> None:
        self.storage = storage
        self.layout = (tensor.shape, tensor.stride(), tensor.storage_offset())


@dataclass
class Step:
    operation: Any
    name: str
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    results: list[View | None]
    written: list[Storage]
    roundoff: float
    terms: float
    repeats: bool
    """Whether many of the terms are equal, as after a clamp."""


def _has_repeats(values: Any) -> bool:
    if not (isinstance(values, torch.Tensor) and values.is_floating_point()):
        return False
    sample = values.detach().reshape(-1)[:: values.numel() // 256 | 1].double()
    return len(sample.unique()) < 0.8 * len(sample)


class Tape:
    def __init__(self, least_roundoff: float) -> None:
        self.steps: list[Step] = []
        self.outputs: dict[str, View] = {}
        self.flops = 0
        self.reads_a_part = False
        """Whether it reads a slice or an expansion, whose tensor's size is not its traffic."""
        self.bounds: dict[Storage, int] = {}
        self._least_roundoff = least_roundoff
        self._storages: dict[StorageWeakRef, Storage] = {}
        self._is_opaque = False

    def record(self, call: Callable[[], dict[str, Any]]) -> None:
        """`call` returns the reference's outputs by name."""
        with ExitStack() as stack:
            # The fused forms of attention have no f64, and hide the rounding of their scores.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(dispatch.watching(self._add))
            outputs = call()
        if self._is_opaque or not all(isinstance(it, torch.Tensor) for it in outputs.values()):
            raise Opaque
        self.outputs = {name: self._view(tensor) for name, tensor in outputs.items()}

    def storage_of(self, tensor: torch.Tensor) -> Storage | None:
        return self._storages.get(StorageWeakRef(tensor.untyped_storage()))

    def _view(self, tensor: torch.Tensor, is_result: bool = False) -> View:
        memory, storage = tensor.untyped_storage(), self.storage_of(tensor)
        if storage is None:
            roundoff = limits_of(tensor.dtype).roundoff
            roundoff = roundoff and max(roundoff, self._least_roundoff)
            elements = memory.nbytes() // tensor.element_size()
            storage = Storage(tensor.dtype, tensor.device, elements, roundoff)
            if not is_result:
                self.reads_a_part |= tensor.numel() != elements
                storage.initial = tensor.detach().as_strided((elements,), (1,), 0).clone()
            self._storages[StorageWeakRef(memory)] = storage
        # Bits that are read as another type mean nothing in f64.
        self._is_opaque |= storage.dtype != tensor.dtype or tensor.is_complex()
        storage.last_step = len(self.steps)
        return View(storage, tensor)

    def _add(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = dispatch.name_of(operation)
        # Real values that leave PyTorch, or come in from NumPy, would get no noise.
        if name == "_local_scalar_dense" or (name == "lift_fresh" and args[0].numel() > 64):
            self._is_opaque |= args[0].is_floating_point()
        if dispatch.is_view(operation):
            return operation(*args, **kwargs)
        arguments = _nest.rebuilt(
            (args, kwargs), lambda it: self._view(it) if isinstance(it, torch.Tensor) else it
        )
        returned = operation(*args, **kwargs)
        leaves = [leaf for _, leaf in _nest.leaves(returned, "")]
        results = [self._view(it, True) if isinstance(it, torch.Tensor) else None for it in leaves]
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        operands = [it.storage for _, it in _nest.leaves(arguments, "") if isinstance(it, View)]
        made = [view.storage for view in results if view is not None]
        roundoff = max((storage.roundoff for storage in operands + made), default=0.0)
        for storage in made:
            storage.roundoff = storage.roundoff and roundoff
        is_pointwise = torch.Tag.pointwise in operation.tags
        terms = 1.0 if is_pointwise else operations.terms_in_each_sum(name, args, tensors)
        written = [storage for storage in made if storage in operands]
        self.flops += operations.flops(name, args, tensors)
        for indices, bound in operations.indices(name, args):
            storage = self._view(indices).storage
            self.bounds[storage] = min(bound, self.bounds.get(storage, bound))
        repeats = (
            terms > 256 and not operations.flops(name, args, tensors) and _has_repeats(args[0])
        )
        self.steps.append(
            Step(operation, name, arguments, results, written, roundoff, terms, repeats)
        )
        return returned

"""PyTorch modules as kernels: private copies, on the reference's own parameters."""

import copy
import itertools
import sys
from types import MethodType
from typing import Any

from . import _frameworks as frameworks
from . import _nest
from ._faults import Fault
from ._frameworks import Tensor


def is_module(kernel: Any) -> bool:
    return "torch" in sys.modules and isinstance(kernel, sys.modules["torch"].nn.Module)


def private(kernel: Any, keeps_gradients: bool) -> Any:
    """A copy of a module, so that the check changes none of the caller's buffers."""
    if isinstance(kernel, MethodType) and is_module(kernel.__self__):
        return MethodType(kernel.__func__, private(kernel.__self__, keeps_gradients))
    if not is_module(kernel):
        return kernel
    # A module may hold what cannot be copied, such as a loaded extension. Its copy shares that.
    held = (value for part in kernel.modules() for value in vars(part).values())
    shared = {id(value): value for value in held if not _can_be_copied(value)}
    own = copy.deepcopy(kernel, shared)
    for parameter in () if keeps_gradients else own.parameters():
        parameter.requires_grad_(False)
    return own


def _can_be_copied(value: Any) -> bool:
    if frameworks.is_torch(value):
        return bool(value.is_leaf)
    return isinstance(value, dict | list | set | tuple) or hasattr(value, "__self__")


def _state(module: Any) -> dict[str, Tensor]:
    named = itertools.chain(module.named_parameters(), module.named_buffers())
    # torch.compile wraps a module in another.
    return {name.replace("_orig_mod.", ""): it for name, it in named if frameworks.is_plain(it)}


def _is_alike(one: Tensor, other: Tensor) -> bool:
    return (one.shape, one.dtype, one.device) == (other.shape, other.dtype, other.device)


class Parameters:
    """The reference's parameters. A candidate with equal ones gets the very same memory, so that
    where they lie favours neither."""

    def __init__(self, reference: Any) -> None:
        self._state = _state(reference) if is_module(reference) else {}
        learnt = {id(it) for it in reference.parameters()} if self._state else set()
        self._own = {name: it for name, it in self._state.items() if id(it) in learnt}
        self._saved = {name: it.detach().clone() for name, it in self._own.items()}
        # A norm starts with weights of 1 and biases of 0, which hides a kernel that ignores them.
        self._constant = [
            name
            for name, it in self._saved.items()
            if it.numel() > 1 and it.is_floating_point() and bool(it.min() == it.max())
        ]
        self._are_varied = False

    @property
    def bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._own.values())

    def _twins(self, candidate: Any) -> dict[str, Tensor]:
        """The candidate's tensors under the reference's names, or else paired in order."""
        state = _state(candidate) if is_module(candidate) else {}
        if state.keys() != self._state.keys() and [it.shape for it in state.values()] == [
            it.shape for it in self._state.values()
        ]:
            state = dict(zip(self._state, state.values(), strict=True))
        return {
            name: it
            for name, it in state.items()
            if name in self._state and _is_alike(it, self._state[name])
        }

    def share_with(self, candidate: Any) -> None:
        for name, twin in self._twins(candidate).items():
            own = self._own.get(name)
            if (
                own is not None
                and twin.stride() == own.stride()
                and frameworks.of(own).same(twin, own)
            ):
                twin.data = own.data

    def copy_to(self, candidate: Any) -> bool:
        """Gives a candidate the reference's state. Returns whether that changed anything."""
        twins = self._twins(candidate)
        differing = [
            name for name, it in twins.items() if not frameworks.of(it).same(it, self._state[name])
        ]
        for name in differing:
            twins[name].detach().copy_(self._state[name].detach())
        self.share_with(candidate)
        return bool(differing)

    def doubts_about(self, candidate: Any) -> list[str]:
        if not self._constant or self.can_vary_for(candidate):
            return []
        return [
            f"the reference's {', '.join(self._constant[:4])} could not be varied for it, so a "
            "kernel that ignores these constants would pass; give it the same parameters"
        ]

    def can_vary_for(self, candidate: Any) -> bool:
        """Only if it reads the shared parameters, and has nowhere to keep a packed copy of them."""
        twins = self._twins(candidate)
        if not self._constant or twins.keys() != self._state.keys():
            return False
        built_in = vars(sys.modules["torch"].nn.Module())
        held = [
            it
            for part in candidate.modules()
            for key, it in vars(part).items()
            if key not in built_in
        ]
        return (
            len(twins) == len(_state(candidate))
            and all(twins[it].data_ptr() == self._own[it].data_ptr() for it in self._constant)
            and all(isinstance(it, int | float | str | None) for _, it in _nest.leaves(held, ""))
        )

    def vary(self, are_varied: bool) -> None:
        if are_varied == self._are_varied:
            return
        self._are_varied = are_varied
        for seed, name in enumerate(self._constant):
            framework, saved = frameworks.of(self._saved[name]), self._saved[name]
            change = (framework.uniform(saved, seed) - 0.5) if are_varied else 0
            framework.assign(self._own[name], saved + change)

    def restore(self) -> list[str]:
        """Undoes any change to them, and returns the names of those that had changed."""
        watched = (it for it in self._own if not (self._are_varied and it in self._constant))
        changed = [
            name
            for name in watched
            if not frameworks.of(self._own[name]).same(self._own[name], self._saved[name])
        ]
        for name in changed:
            self._own[name].detach().copy_(self._saved[name])
        return changed

    def stop_watching(self, names: list[str]) -> None:
        """For those that the reference itself changes."""
        self._own = {name: it for name, it in self._own.items() if name not in names}
        self._constant = [name for name in self._constant if name not in names]

    def ensure_unchanged(self) -> None:
        for name in self.restore():
            message = f"it changes the parameter `{name}`, which the reference leaves alone"
            raise Fault("wrong", message, "work on a copy")

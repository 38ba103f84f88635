"""What one call produced: the values that it returned, and the arguments that it changed."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import _frameworks as frameworks
from . import _nest
from ._faults import Fault
from ._frameworks import Tensor

RETURNED = "the output"


class Named(dict[str, Any]):
    """A return value whose members have their names already."""


@dataclass
class Outputs:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    """As they were when the call returned."""
    originals: dict[str, Tensor] = field(default_factory=dict)
    """The tensors themselves. Keeping them keeps their memory from the next kernel."""
    others: dict[str, Any] = field(default_factory=dict)

    views: set[str] = field(default_factory=set)
    """Those that share memory with an argument."""
    optional: set[str] = field(default_factory=set)
    """Those of a reference's that a kernel need not give."""

    def add(self, name: str, tensor: Tensor) -> None:
        self.tensors[name] = frameworks.of(tensor).snapshot(tensor)
        self.originals[name] = tensor

    def ensure_settled(self) -> None:
        for name, tensor in self.originals.items():
            if not frameworks.of(tensor).same(tensor, self.tensors[name]):
                raise Fault(
                    "suspect",
                    f"{name} changed after the call had returned, as from another thread or stream",
                    "wait for all the work before returning",
                )


def leaves_of(returned: Any) -> list[tuple[str, Any]]:
    members = returned.items() if isinstance(returned, Named) else [(RETURNED, returned)]
    return [leaf for name, member in members for leaf in _nest.leaves(member, name)]


def capture(returned: Any) -> Outputs:
    outputs = Outputs()
    for name, leaf in leaves_of(returned):
        tensor = _as_tensor(leaf)
        if frameworks.is_plain(tensor):
            outputs.add(name, tensor)
        else:
            outputs.others[name] = leaf
    return outputs


def waiting_for(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Another library, such as JAX, may compute in the background until its result is asked for."""

    def adopted(leaf: Any) -> Any:
        return frameworks.adopt(leaf) if frameworks.is_foreign(leaf) else leaf

    return lambda *args: _nest.rebuilt(kernel(*args), adopted)


def views_of(tensors: list[Tensor], outputs: Outputs) -> set[str]:
    """The returned values that share memory with one of these tensors."""

    def shares(one: Tensor, other: Tensor) -> bool:
        return frameworks.of(one) is frameworks.of(other) and frameworks.of(one).share(one, other)

    returned = (it for it in outputs.originals.items() if it[0].startswith(RETURNED))
    return {name for name, it in returned if any(shares(it, tensor) for tensor in tensors)}


def _as_tensor(leaf: Any) -> Any:
    if frameworks.is_foreign(leaf):
        return frameworks.adopt(leaf)
    if frameworks.is_torch(leaf) and type(leaf).__module__ == "torch" and leaf.is_sparse:
        return leaf.to_dense()
    if type(leaf) in (bool, int, float, complex) or type(leaf).__module__ == "numpy":
        if "numpy" not in sys.modules and "torch" in sys.modules:
            torch = sys.modules["torch"]
            return torch.tensor(leaf, dtype=torch.float64 if isinstance(leaf, float) else None)
        return importlib.import_module("numpy").asanyarray(leaf)
    return leaf


def ensure_not_lazy(outputs: Outputs) -> None:
    for name, value in outputs.others.items():
        if frameworks.is_torch(value) or frameworks.is_numpy(value):
            raise Fault(
                "suspect",
                f"{name} is a {type(value).__name__} that need not hold its values, so the work "
                "could be done after the clock has stopped",
                "return a plain tensor",
            )


def ensure_same_form(actual: Outputs, expected: Outputs, input_types: set[str]) -> None:
    """A kernel may answer in its inputs' type where the reference answers in a wider one."""
    ensure_not_lazy(actual)
    for name in actual.views & expected.tensors.keys() - expected.views - expected.optional:
        message = f"{name} is a view of an argument, where the reference makes a new tensor"
        raise Fault("suspect", message, "make the copy too, or leave it out of the reference")
    for name, right in expected.tensors.items():
        if name not in actual.tensors and name in expected.optional:
            continue
        if name not in actual.tensors:
            found = [*actual.tensors, *(f"{it} as {_kind(v)}" for it, v in actual.others.items())]
            raise _misfit(
                f"{name} should be a tensor, and it gives {', '.join(found) or 'nothing'}"
            )
        own = actual.tensors[name]
        if tuple(own.shape) != tuple(right.shape):
            raise _misfit(
                f"{name} has shape {list(own.shape)}, and should have {list(right.shape)}"
            )
        if _place(own) != _place(right) and own.ndim:
            raise _misfit(f"{name} is {_place(own)}, and should be {_place(right)}")
        own_type, right_type = frameworks.type_name(own), frameworks.type_name(right)
        is_real = frameworks.is_real(own) and frameworks.is_real(right)
        is_narrowed = is_real and own_type in input_types and own.itemsize < right.itemsize
        is_number = is_real and not own.ndim and "f64" in (own_type, right_type)
        if own_type != right_type and not (is_narrowed or is_number):
            raise _misfit(f"{name} is {own_type}, and should be {right_type}")
    for name, right in expected.others.items():
        own = actual.others.get(name, actual.tensors.get(name))
        if isinstance(right, str | bytes) and not (isinstance(own, str | bytes) and own == right):
            raise _misfit(f"{name} is {own!r}, and should be {right!r}")
    if any(name.startswith(RETURNED) for name in expected.tensors.keys() - expected.optional):
        for name in actual.tensors.keys() - expected.tensors.keys():
            if name.startswith(RETURNED):
                raise _misfit(f"it gives {name}, which the reference does not")


def _misfit(message: str) -> Fault:
    return Fault("wrong", message, "return what the reference returns")


def _kind(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def _place(tensor: Tensor) -> str:
    return f"a tensor on {tensor.device}" if frameworks.is_torch(tensor) else "a NumPy array"

"""The little that differs between PyTorch and NumPy. Neither is imported until the user has."""

import importlib
import math
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol

from .._faults import Fault

Tensor = Any


class Limits(NamedTuple):
    """Of a tensor's type. Integers have zeros."""

    roundoff: float
    smallest: float
    largest: float

    @property
    def has_half_range(self) -> bool:
        return self.largest < 1e5


class Framework(Protocol):
    @property
    def xp(self) -> Any:
        """The library itself, for the functions that both spell alike."""

    def limits(self, tensor: Tensor) -> Limits: ...

    def clone_all(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Copies with the same strides, which share memory as the originals do."""

    def snapshot(self, tensor: Tensor) -> Tensor:
        """A copy, taken before any other Python thread can run."""

    def wide(self, tensor: Tensor) -> Tensor:
        """Its values in f64 or i64. A complex value becomes a last axis of two."""

    def buffer(self, piece: Tensor) -> memoryview:
        """A flat piece of a wide tensor, on the host."""

    def uniform(self, like: Tensor, seed: int) -> Tensor:
        """Values from 0 to 1, in the shape of a wide tensor."""

    def assign(self, tensor: Tensor, values: Tensor, is_quiet: bool = False) -> None:
        """Writes a tensor like it, or a wide one. A quiet write leaves its version as it is."""

    def same(self, one: Tensor, other: Tensor) -> bool:
        """Whether they have the same bits."""

    def share(self, one: Tensor, other: Tensor) -> bool:
        """Whether they lie in the same memory."""

    def seeded(self, seed: int) -> AbstractContextManager[None]: ...


def _imported() -> dict[str, Framework]:
    found: dict[str, Framework] = {}
    if "torch" in sys.modules:
        from . import for_torch

        found["torch"] = for_torch
    if "numpy" in sys.modules:
        from . import for_numpy

        found["numpy"] = for_numpy
    return found


def is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_numpy(value: Any) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)


def is_plain(value: Any) -> bool:
    """Whether it is a dense tensor of numbers, whose memory holds its values."""
    if is_torch(value):
        torch = sys.modules["torch"]
        is_dense = value.layout == torch.strided and not (value.is_quantized or value.is_nested)
        return type(value) in (torch.Tensor, torch.nn.Parameter) and is_dense and not value.is_meta
    return is_numpy(value) and type(value).__name__ == "ndarray" and value.dtype.kind in "biufc"


def of(tensor: Tensor) -> Framework:
    return _imported()["torch" if is_torch(tensor) else "numpy"]


def is_real(tensor: Tensor) -> bool:
    return of(tensor).limits(tensor).roundoff > 0


def size(tensor: Tensor) -> int:
    return int(math.prod(tensor.shape))


def type_name(tensor: Tensor) -> str:
    """As the command spells it, such as `bf16`."""
    name = str(tensor.dtype).removeprefix("torch.")
    return name.replace("float", "f").replace("uint", "u").replace("int", "i")


def clone_all(tensors: Sequence[Tensor]) -> list[Tensor]:
    copies = {
        framework: iter(framework.clone_all([it for it in tensors if of(it) is framework]))
        for framework in map(of, tensors)
    }
    return [next(copies[of(tensor)]) for tensor in tensors]


def is_foreign(value: Any) -> bool:
    """Whether it is another library's tensor, such as JAX's or CuPy's."""
    return hasattr(value, "__dlpack__") and not (is_torch(value) or is_numpy(value))


def adopt(foreign: Any) -> Tensor:
    """The same memory, as NumPy's if it is on the host and otherwise as PyTorch's."""
    is_on_host = foreign.__dlpack_device__()[0] == 1
    return importlib.import_module("numpy" if is_on_host else "torch").from_dlpack(foreign)


def way_back(foreign: Any) -> Callable[[Tensor], Any]:
    """The function that turns an adopted tensor into one of this one's library."""
    if hasattr(foreign, "__array_namespace__"):
        library = foreign.__array_namespace__()
    else:
        library = sys.modules.get(type(foreign).__module__.partition(".")[0])
    return getattr(library, "from_dlpack", lambda tensor: tensor)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators, and puts the user's own states back afterwards."""
    state = random.getstate()
    with ExitStack() as stack:
        stack.callback(random.setstate, state)
        random.seed(seed)
        for framework in _imported().values():
            stack.enter_context(framework.seeded(seed))
        yield


def require_torch() -> None:
    try:
        importlib.import_module("torch")
    except ImportError as error:
        remedy = "install PyTorch there, or set KERNELMARK_PYTHON to an interpreter that has it"
        raise Fault("skipped", f"{sys.executable} cannot import torch: {error}", remedy) from None

"""What the benchmark knows of an operation: its tensors, its case and its definition."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]


@dataclass(frozen=True)
class Tensor:
    name: str
    # The sides, as a header's expressions with commas between them.
    shape: str
    dtype: str = "f32"
    role: str = "in"
    range: tuple[float, float | str] | None = None


def out(shape: str, dtype: str = "f32", name: str = "out") -> Tensor:
    return Tensor(name, shape, dtype, "out")


@dataclass(frozen=True)
class Operation:
    """One case of one operation."""

    pattern: str
    keys: dict[str, float]
    # The template takes these, in order, and then the scalars, which are spelled as in `args`.
    tensors: list[Tensor]
    scalars: str
    # Takes the inputs in f64 and the keys by name, and gives the outputs in order.
    definition: Callable[..., Array | tuple[Array, ...]]
    # Only an operation that is declared in a header has this.
    flops: str | None = None
    # Takes what the definition takes, and gives a size below which errors are taken as absolute.
    floor: Callable[..., Array | float] | None = None
    # It only compares and copies, so even a tie has one right answer.
    is_exact: bool = False
    # The template's name, where that is not the pattern's.
    template: str | None = None
    has_mutants: bool = True

    def lengthened(self, **keys: float) -> Operation:
        """A case in which rounding builds up, to try the honest variants on."""
        return replace(self, keys=self.keys | keys, has_mutants=False)

    @property
    def case(self) -> str:
        return self.pattern + ":" + ",".join(f"{key}={size}" for key, size in self.keys.items())

    @property
    def is_declared(self) -> bool:
        return self.flops is not None

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.role != "out"]

    @property
    def outputs(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.role != "in"]

    def evaluate(self, expression: float | str) -> Any:
        return eval(str(expression).replace("/", "//"), {}, dict(self.keys))

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return tuple(self.evaluate(tensor.shape + ","))

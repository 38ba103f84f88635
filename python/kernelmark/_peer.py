"""The steps of a built-in pattern, as a PyTorch user would write them.

Each function takes a step's settings and returns the step. Values between steps may have any shape.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Step = tuple[str, tuple[Any, ...], list[int | None], int]
"""A function of this module, its settings, the slots that it reads, and the slot that it writes."""

Operation = Callable[..., Tensor]

_ACTIVATIONS: dict[str | None, Operation] = {
    None: lambda x: x,
    "Relu": torch.relu,
    "Gelu": F.gelu,
    "GeluTanh": lambda x: F.gelu(x, approximate="tanh"),
    "Silu": F.silu,
}


def program(tensors: list[Tensor], steps: list[Step], result: int) -> Callable[[], Tensor]:
    made = [(globals()[name](*settings), reads, writes) for name, settings, reads, writes in steps]
    given: dict[int | None, Tensor | None] = {None: None, **dict(enumerate(tensors))}

    def run() -> Tensor:
        values: dict[int | None, Any] = given.copy()
        for step, reads, writes in made:
            values[writes] = step(*[values[slot] for slot in reads])
        flat: Tensor = values[result].reshape(-1)
        return flat

    return run


def matmul(
    batch: int, m: int, n: int, k: int, ta: bool, tb: bool, activation: str | None
) -> Operation:
    lead = (batch,) * (batch > 1)

    def step(a: Tensor, b: Tensor, bias: Tensor | None, residual: Tensor | None) -> Tensor:
        a = a.reshape(*lead, k, m).mT if ta else a.reshape(*lead, m, k)
        b = b.reshape(*lead, n, k).mT if tb else b.reshape(*lead, k, n)
        product = a @ b if bias is None else a @ b + bias if lead else torch.addmm(bias, a, b)
        out = _ACTIVATIONS[activation](product)
        return out if residual is None else out + residual.reshape(out.shape)

    return step


def attention(
    heads: int, kv_heads: int, q_len: int, kv_len: int, dim: int, causal: bool, scale: float
) -> Operation:
    masks: list[Tensor] = []
    is_square = q_len == kv_len

    def step(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # PyTorch's own causal mask starts at the first key, and ours ends at the last.
        if causal and not is_square and q_len > 1 and not masks:
            visible = torch.ones(q_len, kv_len, dtype=torch.bool, device=query.device)
            masks.append(visible.tril(kv_len - q_len))
        key, value = (it.reshape(1, kv_heads, kv_len, dim) for it in (key, value))
        return F.scaled_dot_product_attention(
            query.reshape(1, heads, q_len, dim),
            key,
            value,
            masks[0] if masks else None,
            is_causal=causal and is_square,
            scale=scale,
            enable_gqa=heads != kv_heads,
        )

    return step


def norm(cols: int, eps: float) -> Operation:
    def step(x: Tensor, gamma: Tensor, beta: Tensor | None) -> Tensor:
        rows = x.reshape(-1, cols)
        return (
            F.rms_norm(rows, [cols], gamma, eps)
            if beta is None
            else F.layer_norm(rows, [cols], gamma, beta, eps)
        )

    return step


def softmax(cols: int) -> Operation:
    return lambda x: torch.softmax(x.reshape(-1, cols), -1)


def activation(name: str) -> Operation:
    return _ACTIVATIONS[name]


def gated(name: str) -> Operation:
    return lambda gate, x: _ACTIVATIONS[name](gate) * x.reshape(gate.shape)


def arithmetic(name: str, length: int, repeat: int) -> Operation:
    operation = torch.add if name == "Add" else torch.mul
    return lambda a, b: operation(a.reshape(-1, length, repeat), b.reshape(length, 1))


def scale(factor: float) -> Operation:
    return lambda x: x * factor


def axpy(alpha: float) -> Operation:
    return lambda x, out: out.add_(x.reshape(out.shape), alpha=alpha)


def transpose(first: int, middle: int, second: int, inner: int) -> Operation:
    return lambda x: x.reshape(-1, first, middle, second, inner).transpose(1, 3)

"""Honest and faulty rewrites of any PyTorch model, made by replacing its operations."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kernelmark import _nest
from kernelmark._frameworks import dispatch

Rules = dict[str, Callable[..., Any]]
"""By an operation's name: a function of the operation and its arguments."""


class Rewritten(torch.nn.Module):
    """It has the model's own parameters, under the same names."""

    def __init__(self, model: torch.nn.Module, rules: Rules) -> None:
        super().__init__()
        own = copy.deepcopy(model)
        vars(self).update(vars(own))
        self.__class__ = type("ModelNew", (type(own),), {"forward": _forward(type(own), rules)})


def _forward(model: Any, rules: Rules) -> Callable[..., Any]:
    def replace(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        rule = rules.get(operation.overloadpacket.__name__)
        return rule(operation, *args, **kwargs) if rule else operation(*args, **kwargs)

    def forward(self: Any, *args: Any) -> Any:
        with dispatch.watching(replace):
            return model.forward(self, *args)

    return forward


def in_f64(model: torch.nn.Module, keeps_type: bool = True) -> Callable[..., Any]:
    wide = copy.deepcopy(model).double()

    def cast(values: Any, dtype: torch.dtype) -> Any:
        return _nest.rebuilt(
            values,
            lambda it: it.to(dtype) if torch.is_tensor(it) and it.is_floating_point() else it,
        )

    return lambda *args: cast(
        wide(*cast(args, torch.float64)), torch.float32 if keeps_type else torch.float64
    )


def _running_product(a: Tensor, b: Tensor) -> Tensor:
    """Sums in up to 64 steps, one after the other, as a simple kernel would."""
    step = max(1, a.shape[-1] // 64)
    total = a[..., :step] @ b[..., :step, :]
    for start in range(step, a.shape[-1], step):
        total += a[..., start : start + step] @ b[..., start : start + step, :]
    return total


def _running_sum(op: Any, x: Tensor, dims: Any = None, keepdim: bool = False, **_: Any) -> Tensor:
    dims = sorted(dim % x.ndim for dim in dims or range(x.ndim))
    rows = x.movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims))
    # NumPy accumulates in f32, where PyTorch would in f64.
    total = torch.from_numpy(rows.detach().numpy().cumsum(-1)[..., -1].copy())
    return total.reshape(
        [1 if dim in dims else n for dim, n in enumerate(x.shape) if keepdim or dim not in dims]
    )


def _running_mean(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    total = _running_sum(op, x, *args, **kwargs)
    return total * (total.numel() / x.numel())


def _split_convolution(op: Any, x: Tensor, w: Tensor, bias: Any, *rest: Any) -> Any:
    even = (torch.arange(w.numel()) % 2 == 0).view(w.shape)
    return op(x, w * even, None, *rest) + op(x, w * ~even, bias, *rest)


Statistics = Callable[[Tensor, float], tuple[Tensor, Tensor]]


def _two_pass(rows: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    mean = _running_mean(None, rows, [-1], True)
    return mean, 1 / (_running_mean(None, (rows - mean) ** 2, [-1], True) + eps).sqrt()


def norms(statistics: Statistics = _two_pass, has_weights: bool = True) -> Rules:
    def normed(rows: Tensor, eps: float) -> Tensor:
        mean, scale = statistics(rows, eps)
        return (rows - mean) * scale

    def affine(y: Tensor, w: Any, b: Any, shape: Any) -> Tensor:
        y = y if w is None or not has_weights else y * w.view(shape)
        return y if b is None or not has_weights else y + b.view(shape)

    def channels(x: Tensor) -> list[int]:
        return [-1] + [1] * (x.ndim - 2)

    def layer(op: Any, x: Tensor, shape: list[int], w: Any, b: Any, eps: float) -> Any:
        y = normed(x.reshape(-1, math.prod(shape)), eps).view(x.shape)
        return affine(y, w, b, shape), *op(x, shape, w, b, eps)[1:]

    def group(
        op: Any, x: Tensor, w: Any, b: Any, n: int, c: int, area: int, groups: int, eps: float
    ) -> Any:
        y = normed(x.reshape(n * groups, -1), eps).view(x.shape)
        return affine(y, w, b, channels(x)), *op(x, w, b, n, c, area, groups, eps)[1:]

    def batch(op: Any, x: Tensor, w: Any, b: Any, *rest: Any) -> Any:
        own, across = op(x, w, b, *rest), x.transpose(0, 1)
        y = normed(across.flatten(1), rest[-1]).view(across.shape).transpose(0, 1).contiguous()
        is_training = rest[2]
        return (affine(y, w, b, channels(x)), *own[1:]) if is_training else own

    return {"native_layer_norm": layer, "native_group_norm": group, "native_batch_norm": batch}


def _softplus(x: Tensor) -> Tensor:
    return x.clamp(min=0) + torch.log(1 + torch.exp(-x.abs()))


def _shifted_exp(x: Tensor, dims: Any) -> tuple[Tensor, Tensor]:
    top = x.amax(dims, keepdim=True)
    return torch.exp2((x - top) * math.log2(math.e)), top


def _softmax(op: Any, x: Tensor, dim: int, _: bool) -> Tensor:
    weights, _top = _shifted_exp(x, dim)
    return weights * (1 / _running_sum(None, weights, [dim], True))


def _logsumexp(op: Any, x: Tensor, dims: Any, keepdim: bool = False) -> Tensor:
    weights, top = _shifted_exp(x, dims)
    kept = weights.sum(dims, keepdim=True).log() + top
    return kept if keepdim else kept.squeeze(dims)


def _elu(op: Any, x: Tensor, alpha: float = 1, scale: float = 1, inner: float = 1) -> Tensor:
    return scale * torch.where(x > 0, x, alpha * (torch.exp(x * inner) - 1))


_OTHER_ORDER: Rules = {
    "mm": lambda op, a, b: _running_product(a, b),
    "bmm": lambda op, a, b: _running_product(a, b),
    "addmm": lambda op, bias, a, b: _running_product(a, b) + bias,
    "convolution": _split_convolution,
    "sum": _running_sum,
    "mean": _running_mean,
    "cumsum": lambda op, x, dim: torch.from_numpy(x.detach().numpy().cumsum(dim)),
    **norms(),
}

_OTHER_FORMULAS: Rules = {
    "sigmoid": lambda op, x: 1 / (1 + torch.exp(-x)),
    "tanh": lambda op, x: 2 * torch.sigmoid(2 * x) - 1,
    "gelu": lambda op, x, approximate="none": (
        0.5 * x * (1 + torch.erf(x * 0.5**0.5))
        if approximate == "none"
        else op(x, approximate=approximate)
    ),
    "mish": lambda op, x: x * torch.tanh(_softplus(x)),
    "softplus": lambda op, x: _softplus(x),
    "hardswish": lambda op, x: x * (x + 3).clamp(0, 6) * (1 / 6),
    "elu": _elu,
    "div": lambda op, x, y: x * (1 / y),
    "_softmax": _softmax,
    "logsumexp": _logsumexp,
}

HONEST: dict[str, Rules] = {
    "sums in another order": _OTHER_ORDER,
    "other formulas": _OTHER_FORMULAS,
}


def _without_last(x: Tensor, dim: int) -> Tensor:
    return x.index_fill(dim, torch.tensor([x.shape[dim] - 1]), 0)


def _one_unwritten(op: Any, *args: Any, **kwargs: Any) -> Tensor:
    out: Tensor = op(*args, **kwargs).contiguous()
    out.view(-1)[-1] = 0
    return out


def _last_tap_dropped(op: Any, x: Tensor, w: Tensor, *rest: Any) -> Any:
    w = w.clone()
    w.view(len(w), -1)[-1, -1] = 0
    return op(x, w, *rest)


def _half(x: Tensor) -> Tensor:
    return x.half().to(x.dtype)


def _from_zero(op: Any, *args: Any) -> Any:
    out = op(*args)
    return (out[0].clamp(min=0), out[1]) if isinstance(out, tuple) else out.clamp(min=0)


def _skips_last(op: Any, x: Tensor, dim: Any = 0, *rest: Any) -> Any:
    is_reduction = isinstance(dim, int) and x.shape[dim] > 1
    return op(x.narrow(dim, 0, x.shape[dim] - 1) if is_reduction else x, dim, *rest)


def _sum_drops_a_term(op: Any, x: Tensor, dims: Any = None, *rest: Any, **kwargs: Any) -> Any:
    rest = (dims, *rest) if dims is not None else rest
    return op(_without_last(x, (dims or [-1])[-1]), *rest, **kwargs)


def _statistics(scale: Callable[[Tensor, float], Tensor]) -> Rules:
    return norms(lambda rows, eps: (rows.mean(-1, keepdim=True), scale(rows, eps).unsqueeze(-1)))


def _each(names: str, rule: Callable[..., Any]) -> Rules:
    return dict.fromkeys(names.split(), rule)


FAULTY: dict[str, Rules] = {
    "a product drops its last term": {
        **_each("mm bmm", lambda op, a, b: op(_without_last(a, -1), b)),
        "addmm": lambda op, bias, a, b: op(bias, _without_last(a, -1), b),
        "convolution": _last_tap_dropped,
    },
    "one output is never written": _each(
        "mm bmm addmm convolution mul div avg_pool2d avg_pool3d cumsum cumprod", _one_unwritten
    ),
    "operands are rounded to f16": {
        **_each("mm bmm", lambda op, a, b: op(_half(a), _half(b))),
        "addmm": lambda op, bias, a, b: op(bias, _half(a), _half(b)),
        "convolution": lambda op, x, w, *rest: op(_half(x), _half(w), *rest),
    },
    "a sum drops its last term": _each("sum mean", _sum_drops_a_term),
    "a maximum starts from zero": _each(
        "max max_pool2d_with_indices max_pool3d_with_indices", _from_zero
    ),
    "an extreme skips the last element": _each("max min argmax argmin", _skips_last),
    "no maximum is subtracted": {
        "_softmax": lambda op, x, dim, *_: x.exp() / x.exp().sum(dim, keepdim=True),
        "_log_softmax": lambda op, x, dim, *_: x - x.exp().sum(dim, keepdim=True).log(),
        "logsumexp": lambda op, x, *axes: x.exp().sum(*axes).log(),
    },
    "an exponential overflows": {
        "tanh": lambda op, x: ((2 * x).exp() - 1) / ((2 * x).exp() + 1),
        "sigmoid": lambda op, x: x.exp() / (1 + x.exp()),
        "softplus": lambda op, x: (1 + x.exp()).log(),
    },
    "negative values are mishandled": {
        **_each("relu abs", lambda op, x: x.clone()),
        **_each("leaky_relu elu", lambda op, x, *_: x.relu()),
    },
    "a bound is missing": {
        "hardswish": lambda op, x: x * (x + 3).relu() / 6,
        "hardsigmoid": lambda op, x: (x + 3).relu() / 6,
        **_each(
            "hardtanh clamp",
            lambda op, x, low=-1, high=1: x.clamp(max=math.inf if high is None else high),
        ),
    },
    "GELU has the other form": {"gelu": lambda op, x, **_: op(x, approximate="tanh")},
    "a variance takes one pass": _statistics(
        lambda x, eps: ((x * x).mean(-1) - x.mean(-1) ** 2 + eps).rsqrt()
    ),
    "a variance is unbiased": _statistics(lambda x, eps: (x.var(-1) + eps).rsqrt()),
    "epsilon is outside the root": _statistics(lambda x, eps: 1 / (x.std(-1, correction=0) + eps)),
    "a norm ignores its weights": norms(has_weights=False),
}

"""What is known of PyTorch's operations, by their names in ATen."""

import math
from typing import Any

import torch


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# They only choose and move values, so they round nothing.
EXACT = _names("""
    abs amax amin aminmax argmax argmin adaptive_max_pool2d adaptive_max_pool3d cat clamp
    clamp_max clamp_min clone constant_pad_nd cummax cummin diag_embed embedding eq flip gather
    ge gt hardtanh index index_select isinf isnan le lt masked_fill masked_select max
    max_pool2d_with_indices max_pool3d_with_indices maximum min minimum ne neg ones ones_like
    new_ones reflection_pad1d reflection_pad2d relu repeat replication_pad2d roll
    select_backward sign slice_backward stack threshold threshold_backward tril triu where zero
    zeros zeros_like new_zeros floor ceil round trunc
""")

# Unless they are asked to be stable, the order of their ties is not defined.
SORTS = frozenset({"kthvalue", "median", "sort", "topk"})

# They round only when they change the type.
COPIES = frozenset({"_to_copy", "copy"})

UNINITIALISED = frozenset(
    {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
)

# Honest code computes these from a sum with 1, as in tanh(x) = 2·sigmoid(2x) - 1 or exp(x) - 1, so
# their error is a rounding of 1 however small the result is.
OFF_BY_A_ROUNDING_OF_ONE = _names("""
    _log_softmax celu cos elu erf erfc expm1 hardsigmoid log log10 log1p log2
    log_sigmoid_forward logsumexp nll_loss_forward sigmoid sin softplus tanh
""")

# Honest code computes these from x - logsumexp(x), which is off by a rounding of x.
SOFTMAXES = frozenset({"_softmax", "_safe_softmax", "_log_softmax"})

# The rest multiply their first operand by a function that is off by a rounding of 1.
OFF_BY_THE_OPERAND = SOFTMAXES | _names("""
    gelu hardswish mish silu elu_backward gelu_backward hardswish_backward mish_backward
    sigmoid_backward silu_backward softplus_backward tanh_backward
""")

# Their results are the output, and the mean and the inverse deviation of each group.
NORMS = frozenset({"native_batch_norm", "native_group_norm", "native_layer_norm"})

# They read only part of an operand, so the size of the inputs is no measure of the traffic.
GATHERS = frozenset({"embedding", "gather", "index", "index_select", "nll_loss_forward", "take"})

# On a GPU these end the process on a value outside 0 to 1.
NEED_PROBABILITIES = frozenset({"binary_cross_entropy", "multinomial"})

# The position of the operand whose last axis is summed over.
_PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}

# The position of the argument that names the axis which is summed along.
_ALONG_AN_AXIS = {
    **dict.fromkeys(("_softmax", "_safe_softmax", "_log_softmax", "cumsum", "cumprod"), 1),
    **dict.fromkeys(("_softmax_backward_data", "_log_softmax_backward_data"), 2),
    "logcumsumexp": 1,
}


def terms_in_each_sum(name: str, args: Any, results: list[torch.Tensor]) -> float:
    sizes = [it.numel() for it in results if it.numel()]
    operands = [it.numel() for it in args if isinstance(it, torch.Tensor)]
    if name in _PRODUCTS:
        return float(args[_PRODUCTS[name]].shape[-1])
    if name in _ALONG_AN_AXIS and args[0].ndim:
        return float(args[0].shape[args[_ALONG_AN_AXIS[name]]])
    if name == "convolution":
        return float(args[1].numel() / results[0].shape[1])
    # A norm's statistics are among its results, so this finds its groups too.
    return max(operands, default=1) / min(sizes, default=1)


def flops(name: str, args: Any, results: list[torch.Tensor]) -> int:
    """Only products count, which keeps this a floor for any kernel."""
    if name == "convolution":
        is_transposed = args[6]
        return 2 * (args[0] if is_transposed else results[0]).numel() * math.prod(args[1].shape[1:])
    if name in _PRODUCTS:
        return 2 * results[0].numel() * int(terms_in_each_sum(name, args, results))
    return 0


def indices(name: str, args: Any) -> list[tuple[torch.Tensor, int]]:
    """The operands that are indices which may repeat, each with the length of its axis."""
    if name == "embedding":
        return [(args[1], len(args[0]))]
    if name in ("gather", "index_add", "index_select", "scatter_add") and args[0].ndim:
        return [(args[2], args[0].shape[args[1]])]
    if name == "nll_loss_forward":
        return [(args[1], args[0].shape[-1])]
    if name == "index" and all(it is None or it.dtype != torch.bool for it in args[1]):
        return [(it, args[0].shape[axis]) for axis, it in enumerate(args[1]) if it is not None]
    return []

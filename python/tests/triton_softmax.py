# [kernelmark]
# pattern = "softmax"
# entry = "softmax"
# args = ["x"]
# tune.SUBTRACTS_MAXIMUM = [1, 0]
"""A Triton softmax, which is right or wrong by one switch."""

import torch
import triton
import triton.language as tl


@triton.jit
def one_row(x, out, cols, BLOCK: tl.constexpr, SUBTRACTS_MAXIMUM: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * cols + columns, columns < cols
    row = tl.load(x + places, mask=inside, other=float("-inf"))
    if SUBTRACTS_MAXIMUM:
        row -= tl.max(row, axis=0)
    weights = tl.exp(row)
    tl.store(out + places, weights / tl.sum(weights, axis=0), mask=inside)


def softmax(x, SUBTRACTS_MAXIMUM=1):
    out, cols = torch.empty_like(x), x.shape[1]
    one_row[(len(x),)](x, out, cols, triton.next_power_of_2(cols), SUBTRACTS_MAXIMUM)
    return out

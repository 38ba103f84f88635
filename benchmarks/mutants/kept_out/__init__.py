"""The operations that are kept out. Do not shape the check by their results."""

from __future__ import annotations

import numpy as np

from formulas import (
    activation_floor,
    attention,
    attention_block,
    gelu,
    rms_norm,
    sigmoid,
    softmax,
    standardise,
)
from operation import Array, Operation, Tensor, out


def log_softmax(x: Array) -> Array:
    shifted = x - x.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def kl_divergence(teacher: Array, student: Array, **_: int) -> Array:
    return np.asarray((softmax(teacher) * (log_softmax(teacher) - log_softmax(student))).sum(-1))


def conv2d(image: Array, w: Array, bias: Array, **_: int) -> Array:
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    taps = w.reshape(len(w), -1, 3, 3)
    return np.asarray(np.einsum("cyxij,fcij->fyx", windows, taps) + bias[:, None, None])


def lstm_cell(gates: Array, cell: Array, **_: int) -> tuple[Array, Array]:
    admit, forget, candidate, emit = np.split(gates, 4, -1)
    cell = sigmoid(forget) * cell + sigmoid(admit) * np.tanh(candidate)
    return cell, sigmoid(emit) * np.tanh(cell)


def decay_scan(x: Array, decay: Array, length: int, **_: int) -> Array:
    states = x.copy()
    for step in range(1, length):
        states[:, step] += decay[:, step] * states[:, step - 1]
    return states


def window_attention(
    query: Array, key: Array, val: Array, tokens: int, dim: int, window: int
) -> Array:
    is_seen = np.tri(tokens, dtype=bool) & ~np.tri(tokens, k=-window, dtype=bool)
    return np.asarray(softmax(np.where(is_seen, query @ key.T / np.sqrt(dim), -np.inf)) @ val)


MATRIX, SAME = Tensor("x", "rows, cols"), out("rows, cols")

# Every built-in pattern has been studied, so these are new shapes of them, computed in other ways.
BUILT_IN = [
    Operation(
        "matmul",
        {"m": 5, "n": 11, "k": 133, "batch": 3, "ta": 1, "tb": 1},
        [Tensor("a", "batch, k, m"), Tensor("b", "batch, n, k"), out("batch, m, n")],
        "m n k batch",
        lambda a, b, **_: a.transpose(0, 2, 1) @ b.transpose(0, 2, 1),
        template="split_matmul",
    ),
    Operation(
        "attention",
        {"heads": 3, "kv_heads": 1, "q_len": 4, "kv_len": 35, "dim": 7, "causal": 1, "batch": 2},
        [
            Tensor("query", "batch, heads, q_len, dim"),
            Tensor("key", "batch, kv_heads, kv_len, dim"),
            Tensor("value", "batch, kv_heads, kv_len, dim"),
            out("batch, heads, q_len, dim"),
        ],
        "batch heads q_len kv_len dim",
        lambda query, key, value, **_: np.array(
            [attention(*one, causal=1) for one in zip(query, key, value)]
        ),
        template="paged_attention",
    ),
    Operation(
        "ffn",
        {"tokens": 1, "hidden": 21, "inner": 83},
        [
            Tensor("x", "tokens, hidden"),
            Tensor("w_up", "hidden, inner"),
            Tensor("w_down", "inner, hidden"),
            out("tokens, hidden"),
        ],
        "hidden inner",
        lambda x, w_up, w_down, **_: gelu(x @ w_up) @ w_down,
        floor=lambda x, w_up, w_down, **_: activation_floor(x @ w_up) @ abs(w_down),
        template="streamed_ffn",
    ),
    Operation(
        "attention_block",
        {"tokens": 6, "hidden": 33, "heads": 3},
        [
            Tensor("x", "tokens, hidden"),
            Tensor("gamma", "hidden"),
            *(Tensor(name, "hidden, hidden") for name in ("w_q", "w_k", "w_v", "w_o")),
            out("tokens, hidden"),
        ],
        "tokens hidden heads",
        attention_block,
        template="folded_block",
    ),
]

DECLARED = [
    Operation(
        "kl_divergence",
        {"rows": 5, "cols": 211},
        [Tensor("teacher", "rows, cols"), Tensor("student", "rows, cols"), out("rows")],
        "rows cols",
        kl_divergence,
        flops="10 * rows * cols",
        floor=lambda **_: 1.0,
    ),
    Operation(
        "softmax_backward",
        {"rows": 6, "cols": 107},
        [Tensor("y", "rows, cols", range=(0, 1)), Tensor("dy", "rows, cols"), SAME],
        "rows cols",
        lambda y, dy, **_: y * (dy - (y * dy).sum(-1, keepdims=True)),
        flops="4 * rows * cols",
    ),
    Operation(
        "batch_norm",
        {"rows": 75, "cols": 9},
        [MATRIX, Tensor("gamma", "cols"), Tensor("beta", "cols"), SAME],
        "rows cols",
        lambda x, gamma, beta, **_: standardise(x.T, 1e-5).T * gamma + beta,
        flops="8 * rows * cols",
    ),
    Operation(
        "add_rms_norm",
        {"rows": 4, "cols": 173},
        [MATRIX, Tensor("gamma", "cols"), Tensor("residual", "rows, cols", role="inout"), SAME],
        "rows cols",
        lambda x, gamma, residual, **_: (x + residual, rms_norm(x + residual, 1 + gamma, 1e-6)),
        flops="6 * rows * cols",
    ),
    Operation(
        "conv2d",
        {"channels": 5, "filters": 3, "height": 6, "width": 11},
        [
            Tensor("image", "channels, height, width"),
            Tensor("w", "filters, channels * 9"),
            Tensor("bias", "filters"),
            out("filters, height, width"),
        ],
        "channels filters height width",
        conv2d,
        flops="18 * channels * filters * height * width",
    ),
    Operation(
        "lstm_cell",
        {"rows": 3, "cols": 67},
        [Tensor("gates", "rows, 4 * cols"), Tensor("cell", "rows, cols", role="inout"), SAME],
        "rows cols",
        lstm_cell,
        flops="15 * rows * cols",
        floor=lambda **_: 0.1,
    ),
    Operation(
        "decay_scan",
        {"rows": 4, "length": 203},
        [
            Tensor("x", "rows, length"),
            Tensor("decay", "rows, length", range=(0, 1)),
            out("rows, length"),
        ],
        "rows length",
        decay_scan,
        flops="2 * rows * length",
    ),
    Operation(
        "distances",
        {"m": 7, "n": 13, "dim": 43},
        [Tensor("a", "m, dim"), Tensor("b", "n, dim"), out("m, n")],
        "m n dim",
        lambda a, b, **_: np.linalg.norm(a[:, None] - b, axis=-1),
        flops="3 * m * n * dim",
    ),
    Operation(
        "int8_gemv",
        {"n": 19, "k": 101},
        [
            Tensor("x", "k"),
            Tensor("w", "n * k", "i8", range=(-128, 127)),
            Tensor("scale", "n"),
            out("n"),
        ],
        "n k",
        lambda x, w, scale, n, **_: w.reshape(n, -1) @ x * scale,
        flops="2 * n * k",
    ),
    Operation(
        "window_attention",
        {"tokens": 45, "dim": 6, "window": 35},
        [*(Tensor(name, "tokens, dim") for name in ("query", "key", "val")), out("tokens, dim")],
        "tokens dim window",
        window_attention,
        flops="4 * tokens * window * dim",
    ),
]

LONG = {
    "kl_divergence": {"rows": 1, "cols": 32003},
    "batch_norm": {"rows": 12007, "cols": 2},
    "add_rms_norm": {"rows": 1, "cols": 16411},
    "distances": {"m": 2, "n": 2, "dim": 10007},
}

OPERATIONS = BUILT_IN + DECLARED
OPERATIONS += [each.lengthened(**LONG[each.pattern]) for each in OPERATIONS if each.pattern in LONG]

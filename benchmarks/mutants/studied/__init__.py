"""The operations that may be looked at while the check is being worked on."""

from __future__ import annotations

import numpy as np

from formulas import (
    activation_floor,
    attention,
    attention_block,
    gelu,
    rms_norm,
    silu,
    softmax,
    standardise,
)
from operation import Array, Operation, Tensor, out


def cross_entropy(logits: Array, label: Array, rows: int, **_: int) -> Array:
    shifted = logits - logits.max(-1, keepdims=True)
    return np.asarray(np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(rows), label])


def max_pool(x: Array, cols: int, **_: int) -> Array:
    padded = np.pad(x, ((0, 0), (2, 2)), constant_values=-np.inf)
    return np.asarray(np.max([padded[:, start : start + cols : 2] for start in range(5)], 0))


def rope(x: Array, position: Array, cosines: Array, sines: Array, **_: int) -> Array:
    first, second = np.split(x, 2, -1)
    turned = (first + 1j * second) * (cosines + 1j * sines)[position]
    return np.concatenate([turned.real, turned.imag], -1)


def cosine(a: Array, b: Array, **_: int) -> Array:
    first, second = (np.maximum(np.linalg.norm(side, axis=-1), 1e-6) for side in (a, b))
    return np.asarray((a * b).sum(-1) / (first * second))


def top_k(x: Array, k: int, **_: int) -> tuple[Array, Array]:
    index = np.argsort(-x, -1, kind="stable")[:, :k]
    return np.take_along_axis(x, index, -1), index


def adam(gradient: Array, first: Array, second: Array, **_: int) -> tuple[Array, Array]:
    second = 0.999 * second + 0.001 * gradient**2
    return -0.01 * (0.9 * first + 0.1 * gradient) / (np.sqrt(second) + 1e-8), second


def quantize(x: Array, **_: int) -> tuple[Array, Array]:
    scale = abs(x).max(-1) / 127
    return np.rint(x / np.where(scale == 0, 1, scale)[:, None]), scale


def convolve(x: Array, w: Array, length: int, **_: int) -> Array:
    return np.array([np.convolve(row, taps[::-1])[:length] for row, taps in zip(x, w)])


MATRIX, SAME = Tensor("x", "rows, cols"), out("rows, cols")
FACTORS = [Tensor("a", "m, k"), Tensor("b", "k, n")]
TOKENS = Tensor("x", "tokens, hidden")
LAYERS = [Tensor("w_up", "hidden, inner"), Tensor("w_down", "inner, hidden"), out("tokens, hidden")]

BUILT_IN = [
    Operation(
        "saxpy",
        {"n": 1003, "alpha": 1.7},
        [Tensor("x", "n"), Tensor("out", "n", role="inout")],
        "n f32:alpha",
        lambda x, out, alpha, **_: out + alpha * x,
    ),
    Operation(
        "matmul",
        {"m": 13, "n": 21, "k": 75},
        [*FACTORS, out("m, n")],
        "m n k",
        lambda a, b, **_: a @ b,
    ),
    Operation(
        "matmul_bias_relu",
        {"m": 9, "n": 19, "k": 45},
        [*FACTORS, Tensor("bias", "n"), out("m, n")],
        "m n k",
        lambda a, b, bias, **_: np.maximum(a @ b + bias, 0),
    ),
    *(
        Operation("softmax", keys, [MATRIX, SAME], "rows cols", lambda x, **_: softmax(x))
        for keys in list[dict[str, float]]([{"rows": 9, "cols": 203}, {"rows": 1, "cols": 1031}])
    ),
    Operation(
        "layer_norm",
        {"rows": 7, "cols": 205, "eps": 1e-5},
        [MATRIX, Tensor("gamma", "cols"), Tensor("beta", "cols"), SAME],
        "rows cols f32:eps",
        lambda x, gamma, beta, eps, **_: standardise(x, eps) * gamma + beta,
    ),
    *(
        Operation(
            "gelu",
            {"n": 1003, "tanh": form},
            [Tensor("x", "n"), out("n")],
            "n tanh",
            lambda x, tanh, **_: gelu(x, tanh),
            floor=lambda x, **_: activation_floor(x),
        )
        for form in (0, 1)
    ),
    Operation(
        "ffn",
        {"tokens": 5, "hidden": 35, "inner": 43},
        [TOKENS, *LAYERS],
        "tokens hidden inner",
        lambda x, w_up, w_down, **_: gelu(x @ w_up) @ w_down,
        floor=lambda x, w_up, w_down, **_: activation_floor(x @ w_up) @ abs(w_down),
    ),
    Operation(
        "ffn",
        {"tokens": 3, "hidden": 35, "inner": 43, "gated": 1},
        [TOKENS, Tensor("w_gate", "hidden, inner"), *LAYERS],
        "tokens hidden inner",
        lambda x, w_gate, w_up, w_down, **_: (silu(x @ w_gate) * (x @ w_up)) @ w_down,
        floor=lambda x, w_gate, w_up, w_down, **_: (
            (activation_floor(x @ w_gate) * abs(x @ w_up)) @ abs(w_down)
        ),
        template="gated_ffn",
    ),
    *(
        Operation(
            "attention",
            dict(zip(["heads", "kv_heads", "q_len", "kv_len", "dim", "causal"], sizes)),
            [
                Tensor("query", "heads, q_len, dim"),
                Tensor("key", "kv_heads, kv_len, dim"),
                Tensor("value", "kv_heads, kv_len, dim"),
                out("heads, q_len, dim"),
            ],
            "heads kv_heads q_len kv_len dim causal",
            lambda query, key, value, causal, **_: attention(query, key, value, causal),
        )
        for sizes in [(2, 2, 9, 37, 12, 1), (4, 2, 1, 75, 20, 0)]
    ),
    Operation(
        "gemv",
        {"k": 139, "n": 27},
        [Tensor("x", "k"), Tensor("b", "k, n"), out("n")],
        "k n",
        lambda x, b, **_: x @ b,
    ),
    Operation(
        "rms_norm",
        {"rows": 5, "cols": 331, "eps": 1e-5},
        [MATRIX, Tensor("gamma", "cols"), out("rows, cols")],
        "rows cols f32:eps",
        rms_norm,
    ),
    *(
        Operation(
            "glu",
            {"n": 777, "gelu": form},
            [Tensor("gate", "n"), Tensor("x", "n"), out("n")],
            "n gelu",
            lambda gate, x, **keys: (gelu(gate, tanh=1) if keys["gelu"] else silu(gate)) * x,
            floor=lambda gate, x, **_: activation_floor(gate) * abs(x),
        )
        for form in (0, 1)
    ),
    Operation(
        "attention_block",
        {"tokens": 19, "hidden": 20, "heads": 2},
        [
            Tensor("x", "tokens, hidden"),
            Tensor("gamma", "hidden"),
            *(Tensor(name, "hidden, hidden") for name in ("w_q", "w_k", "w_v", "w_o")),
            out("tokens, hidden"),
        ],
        "tokens hidden heads",
        attention_block,
    ),
]

DECLARED = [
    Operation(
        "cross_entropy",
        {"rows": 6, "classes": 1003},
        [
            Tensor("logits", "rows, classes"),
            Tensor("label", "rows", "i32", range=(0, "classes - 1")),
            out("rows"),
        ],
        "rows classes",
        cross_entropy,
        flops="4 * rows * classes",
        floor=lambda **_: 1.0,
    ),
    Operation(
        "group_norm",
        {"groups": 4, "channels": 3, "pixels": 49},
        [
            Tensor("x", "groups, channels * pixels"),
            Tensor("gamma", "groups, channels"),
            out("groups, channels * pixels"),
        ],
        "groups channels pixels",
        lambda x, gamma, pixels, **_: standardise(x, 1e-5) * np.repeat(gamma, pixels, -1),
        flops="7 * groups * channels * pixels",
    ),
    Operation(
        "softplus",
        {"n": 1003},
        [Tensor("x", "n"), out("n")],
        "n",
        lambda x, **_: np.logaddexp(0, x),
        flops="3 * n",
        floor=lambda **_: 0.01,
    ),
    Operation(
        "argmax",
        {"rows": 8, "cols": 301},
        [MATRIX, out("rows", "i32")],
        "rows cols",
        lambda x, **_: x.argmax(-1),
        flops="rows * cols",
        is_exact=True,
    ),
    Operation(
        "embedding",
        {"tokens": 12, "vocab": 2500, "dim": 6},
        [
            Tensor("table", "vocab, dim"),
            Tensor("id", "tokens", "i32", range=(0, "vocab - 1")),
            out("tokens, dim"),
        ],
        "tokens vocab dim",
        lambda table, id, **_: table[id],
        flops="tokens * dim",
        is_exact=True,
    ),
    Operation(
        "scatter_add",
        {"n": 40, "bins": 3000},
        [Tensor("x", "n"), Tensor("index", "n", "i32", range=(0, "bins - 1")), out("bins")],
        "n bins",
        lambda x, index, bins, **_: np.bincount(index, x, bins),
        flops="n",
    ),
    Operation(
        "cumsum",
        {"rows": 3, "cols": 4099},
        [MATRIX, SAME],
        "rows cols",
        lambda x, **_: x.cumsum(-1),
        flops="rows * cols",
    ),
    Operation(
        "max_pool",
        {"rows": 5, "cols": 101},
        [MATRIX, out("rows, (cols + 1) / 2")],
        "rows cols",
        max_pool,
        flops="5 * rows * cols / 2",
        is_exact=True,
    ),
    Operation(
        "row_mean",
        {"rows": 4, "cols": 5003},
        [Tensor("x", "rows, cols", range=(0, 255)), out("rows")],
        "rows cols",
        lambda x, **_: x.mean(-1),
        flops="rows * cols",
    ),
    Operation(
        "rope",
        {"tokens": 7, "dim": 20, "context": 600},
        [
            Tensor("x", "tokens, dim"),
            Tensor("position", "tokens", "i32", range=(0, "context - 1")),
            Tensor("cosines", "context, dim / 2", range=(-1, 1)),
            Tensor("sines", "context, dim / 2", range=(-1, 1)),
            out("tokens, dim"),
        ],
        "tokens dim context",
        rope,
        flops="3 * tokens * dim",
    ),
    Operation(
        "cosine",
        {"rows": 10, "cols": 133},
        [Tensor("a", "rows, cols"), Tensor("b", "rows, cols"), out("rows")],
        "rows cols",
        cosine,
        flops="6 * rows * cols",
    ),
    Operation(
        "top_k",
        {"rows": 6, "cols": 157, "k": 4},
        [MATRIX, out("rows, k"), out("rows, k", "i32", "index")],
        "rows cols k",
        top_k,
        flops="rows * cols * k",
        is_exact=True,
    ),
    Operation(
        "adam",
        {"n": 515},
        [
            Tensor("gradient", "n"),
            Tensor("first", "n"),
            Tensor("second", "n", range=(0, 1)),
            out("n"),
            out("n", name="next_second"),
        ],
        "n",
        adam,
        flops="11 * n",
    ),
    Operation(
        "quantize",
        {"rows": 6, "cols": 99},
        [MATRIX, out("rows, cols", "i8"), out("rows", name="scale")],
        "rows cols",
        quantize,
        flops="3 * rows * cols",
    ),
    Operation(
        "causal_conv",
        {"channels": 5, "length": 147, "taps": 4},
        [Tensor("x", "channels, length"), Tensor("w", "channels, taps"), out("channels, length")],
        "channels length taps",
        lambda **given: silu(convolve(**given)),
        flops="(2 * taps + 4) * channels * length",
        floor=lambda **given: activation_floor(convolve(**given)),
    ),
]

LONG = {
    "layer_norm": {"rows": 2, "cols": 16001},
    "group_norm": {"groups": 1, "channels": 2, "pixels": 32768},
    "cumsum": {"rows": 1, "cols": 65537},
    "row_mean": {"rows": 2, "cols": 100003},
    "scatter_add": {"n": 20000, "bins": 5},
    "rms_norm": {"rows": 1, "cols": 30011},
    "cosine": {"rows": 2, "cols": 30011},
}

OPERATIONS = BUILT_IN + DECLARED
OPERATIONS += [each.lengthened(**LONG[each.pattern]) for each in OPERATIONS if each.pattern in LONG]

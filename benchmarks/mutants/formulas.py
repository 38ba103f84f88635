"""Definitions in f64 that several operations share."""

from __future__ import annotations

import math

import numpy as np

from operation import Array


def softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def standardise(x: Array, eps: float) -> Array:
    return np.asarray((x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps))


def sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


def silu(x: Array) -> Array:
    return np.asarray(x * sigmoid(x))


def gelu(x: Array, tanh: float = 0) -> Array:
    if tanh:
        return np.asarray(x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))
    return np.asarray(x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)))


def activation_floor(x: Array) -> Array:
    """Accepted forms, such as 1 + erf, lose the relative accuracy of an activation's low tail."""
    return np.asarray(np.minimum(abs(x), 1) / 10)


def attention(query: Array, key: Array, value: Array, causal: float) -> Array:
    (heads, q_len, dim), (kv_heads, kv_len, _) = query.shape, key.shape
    key, value = (np.repeat(tensor, heads // kv_heads, 0) for tensor in (key, value))
    scores = query @ key.transpose(0, 2, 1) / math.sqrt(dim)
    if causal:
        scores = np.where(np.tri(q_len, kv_len, kv_len - q_len, dtype=bool), scores, -np.inf)
    return np.asarray(softmax(scores) @ value)


def rms_norm(x: Array, gamma: Array, eps: float = 1e-5, **_: int) -> Array:
    return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * gamma)


def attention_block(
    x: Array, gamma: Array, w_q: Array, w_k: Array, w_v: Array, w_o: Array, heads: int, **_: int
) -> Array:
    query, key, value = (
        np.stack(np.split(rms_norm(x, gamma) @ weight, heads, -1)) for weight in (w_q, w_k, w_v)
    )
    return np.asarray(x + np.concatenate(attention(query, key, value, causal=1), -1) @ w_o)

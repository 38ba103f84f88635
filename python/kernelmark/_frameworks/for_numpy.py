"""The `Framework` for NumPy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import Limits, Tensor

xp: Any = np


def limits(tensor: Tensor) -> Limits:
    if tensor.dtype.kind not in "fc":
        return Limits(0.0, 0.0, 0.0)
    info = np.finfo(tensor.dtype if tensor.real.itemsize <= 8 else np.float64)
    smallest = info.smallest_subnormal if info.bits == 16 else info.smallest_normal
    return Limits(float(info.eps) / 2, float(smallest), float(info.max))


def clone_all(tensors: Sequence[Tensor]) -> list[Tensor]:
    owners: dict[int, Tensor] = {}

    def clone(array: Tensor) -> Tensor:
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if not (owner.flags.forc and array.size):
            return array.copy(order="K")
        if id(owner) not in owners:
            owners[id(owner)] = owner.ravel(order="K").copy()
        offset = array.ctypes.data - owner.ctypes.data
        return np.ndarray(array.shape, array.dtype, owners[id(owner)], offset, array.strides)

    return [clone(array) for array in tensors]


def snapshot(tensor: Tensor) -> Tensor:
    # `copy` would let go of the interpreter's lock.
    return np.frombuffer(tensor.tobytes(), tensor.dtype).reshape(tensor.shape)


def wide(tensor: Tensor) -> Tensor:
    if tensor.dtype.kind == "c":
        tensor = np.stack([tensor.real, tensor.imag], axis=-1)
    return tensor.astype(np.float64 if tensor.dtype.kind == "f" else np.int64, order="C")


def buffer(piece: Tensor) -> memoryview:
    return memoryview(np.ascontiguousarray(piece).data)


def uniform(like: Tensor, seed: int) -> Tensor:
    return np.random.default_rng(seed).random(like.shape)


def assign(tensor: Tensor, values: Tensor, is_quiet: bool = False) -> None:
    if np.ndim(values) > tensor.ndim:
        values = values[..., 0] + 1j * values[..., 1]
    np.copyto(tensor, values, casting="unsafe")


def same(one: Tensor, other: Tensor) -> bool:
    is_alike = (one.shape, one.dtype) == (other.shape, other.dtype)
    return bool(is_alike and one.tobytes() == other.tobytes())


def share(one: Tensor, other: Tensor) -> bool:
    return np.may_share_memory(one, other)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    state = np.random.get_state()
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        np.random.set_state(state)

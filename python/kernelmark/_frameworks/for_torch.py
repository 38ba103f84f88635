"""The `Framework` for PyTorch."""

import ctypes
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from . import Limits, Tensor

xp: Any = torch

_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.int64}


@functools.cache
def limits_of(dtype: torch.dtype) -> Limits:
    if not (dtype.is_floating_point or dtype.is_complex):
        return Limits(0.0, 0.0, 0.0)
    info = torch.finfo(dtype)
    # Hardware keeps the subnormals of f16 and fp8, and may flush those of wider ranges.
    smallest = info.smallest_normal * (info.eps if info.max < 1e5 else 1.0)
    return Limits(info.eps / 2, smallest, info.max)


def limits(tensor: Tensor) -> Limits:
    return limits_of(tensor.dtype)


def clone_all(tensors: Sequence[Tensor]) -> list[Tensor]:
    storages: dict[int, torch.UntypedStorage] = {}
    copies: dict[int, Tensor] = {}
    for tensor in tensors:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in storages:
            storages[storage.data_ptr()] = storage.clone()
        copy = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        layout = (tensor.storage_offset(), tensor.shape, tensor.stride())
        copy.set_(storages[storage.data_ptr()], *layout)
        if tensor.is_leaf and tensor.grad is not None:
            copy.grad = tensor.grad.clone()
        copies.setdefault(id(tensor), copy.requires_grad_(tensor.requires_grad))
    return [copies[id(tensor)] for tensor in tensors]


def bytes_at(address: int, count: int) -> Any:
    return (ctypes.c_char * count).from_address(address)


def snapshot(tensor: Tensor) -> Tensor:
    is_as_stored = tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
    if tensor.is_cpu and is_as_stored and tensor.nbytes:
        # PyTorch's own copy would let go of the interpreter's lock.
        held = bytearray(bytes_at(tensor.data_ptr(), tensor.nbytes))
        return torch.frombuffer(held, dtype=tensor.dtype).view(tensor.shape)
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _as_real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def wide(tensor: Tensor) -> Tensor:
    dtype = torch.float64 if limits(tensor).roundoff else torch.int64
    return _as_real(tensor.detach()).to(dtype, copy=True, memory_format=torch.contiguous_format)


def buffer(piece: Tensor) -> memoryview:
    piece = piece.cpu().contiguous()
    array = bytes_at(piece.data_ptr(), piece.nbytes)
    array.owner = piece
    view: Any = memoryview(array).cast("B")
    result: memoryview = view.cast("d" if piece.is_floating_point() else "q")
    return result


def uniform(like: Tensor, seed: int) -> Tensor:
    generator = torch.Generator(like.device).manual_seed(seed)
    return torch.rand(like.shape, dtype=torch.float64, device=like.device, generator=generator)


def assign(tensor: Tensor, values: Tensor, is_quiet: bool = False) -> None:
    target, values = _as_real(tensor.data if is_quiet else tensor.detach()), _as_real(values)
    if 0 in target.stride():
        # An expanded axis has only one element to write.
        own = tuple(slice(None if stride else 1) for stride in target.stride())
        target, values = target[own], values[own]
    target.copy_(values.detach())


def same(one: Tensor, other: Tensor) -> bool:
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    one, other = (_as_real(tensor.detach()) for tensor in (one, other))
    bits = _BITS[one.element_size()]
    return torch.equal(one.view(bits), other.view(bits))


def share(one: Tensor, other: Tensor) -> bool:
    first, second = (tensor.untyped_storage().data_ptr() for tensor in (one, other))
    return bool(first == second and one.numel())


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    cards = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    generators = [torch.default_generator, *(torch.cuda.default_generators[it] for it in cards)]
    states = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


def current_stream(device: torch.device | None) -> tuple[str, int]:
    """The backend's name, and the handle of the stream that PyTorch launches on."""
    torch.cuda.synchronize(device)
    return "rocm" if torch.version.hip else "cuda", torch.cuda.current_stream(device).cuda_stream

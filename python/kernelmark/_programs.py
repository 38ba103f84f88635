"""Python functions that work on the rig's buffers: `.py` kernel files, and PyTorch as a peer.

Rust owns the memory and does the whole check. See `crates/kernelmark-python/src/kernel_files.rs`.
"""

import functools
import inspect
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from . import _audit, _loading, _outputs, _peer, _triton
from ._faults import Fault
from ._frameworks import dispatch, for_torch, is_plain
from ._tampering import Guard

_TYPES = {
    **{"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16},
    **{"i8": torch.int8, "i16": torch.int16, "i32": torch.int32, "i64": torch.int64},
    **{"u8": torch.uint8, "u16": torch.uint16, "u32": torch.uint32, "u64": torch.uint64},
    **{"f8_e4m3": torch.float8_e4m3fn, "f8_e5m2": torch.float8_e5m2},
}

Spec = tuple[str, str, list[int], int, bool]
"""A tensor's name, type, shape and bytes, and whether it is a result."""

Tensors = dict[str, torch.Tensor]


class Memory:
    """Each copy of the rig's tensors, as PyTorch's."""

    def __init__(
        self, specs: list[Spec], addresses: list[list[int]], stream: int | None, threads: int
    ) -> None:
        self.threads, self._is_on_host = threads, stream is None
        if not (self._is_on_host or torch.cuda.is_available()):
            raise Fault("skipped", "this PyTorch was built for no GPU", "use --device cpu")
        self.results = [spec[0] for spec in specs if spec[4]]
        self.copies: list[Tensors] = [
            {
                spec[0]: self._tensor(spec, address)
                for spec, address in zip(specs, copy, strict=False)
            }
            for copy in addresses
        ]
        self.stream = None
        if stream is not None:
            device = self.copies[0][self.results[0]].device
            self.stream = (
                torch.cuda.ExternalStream(stream, device)
                if stream
                else torch.cuda.default_stream(device)
            )

    def _tensor(self, spec: Spec, address: int) -> torch.Tensor:
        _, dtype, shape, count, _ = spec
        if self._is_on_host:
            raw = torch.frombuffer(for_torch.bytes_at(address, count), dtype=torch.uint8)
        else:
            interface = {
                "shape": (count,),
                "typestr": "|u1",
                "data": (address, False),
                "version": 2,
            }
            raw = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface))
        # A block format is passed as the bytes of each row.
        return raw.view(_TYPES[dtype]).view(shape) if dtype in _TYPES else raw.view(*shape[:-1], -1)


class Program:
    def __init__(
        self, memory: Memory, calls: list[Callable[[], Any]], guard: Guard | None = None
    ) -> None:
        self.calls, self._memory, self._guard = calls, memory, guard
        self.detail = f"PyTorch {torch.__version__}"
        self._collected = 0
        self.resume()

    def resume(self) -> None:
        if torch.get_num_threads() != self._memory.threads:
            torch.set_num_threads(self._memory.threads)
        if self._memory.stream is not None:
            torch.cuda.set_stream(self._memory.stream)
        _triton.before_call()

    def ensure_no_operation_is_skipped(self) -> None:
        """A cache by contents is always right, and may save too little time to show."""
        tensors, results = self._memory.copies[0], self._memory.results
        inputs = [
            it for name, it in tensors.items() if name not in results and it.is_floating_point()
        ]
        saved = [(it, it.clone()) for it in (*inputs[:1], *(tensors[name] for name in results))]
        skipped: Counter[str] = Counter()
        for trial in (1, 2) if inputs else ():
            inputs[0].view(-1)[0] = saved[0][1].view(-1)[0].float() * 0.5**trial + 2.0**-trial / 8
            on_new, on_repeat = (dispatch.operations_of(self.calls[0]) for _ in range(2))
            skipped = on_new - on_repeat if on_new and on_repeat is not None else Counter()
            if not skipped:
                break
        for tensor, values in saved:
            tensor.copy_(values)
        _audit.refuse_skipped(skipped)

    def collect(self, copy: int, returned: Any) -> None:
        """Copies what the call returned into the results, unless it filled them itself."""
        _triton.after_call()
        self._collected += 1
        # Looking takes far longer than a short call, so it is done when the count doubles.
        if self._guard and self._collected.bit_count() == 1:
            self._guard.ensure_untouched()
        self._store(copy, returned)
        if self._guard and self._collected == 1 and _triton.is_timed():
            self.ensure_no_operation_is_skipped()

    def _store(self, copy: int, returned: Any) -> None:
        leaves = [it for it in _outputs.leaves_of(returned) if isinstance(it[1], torch.Tensor)]
        _outputs.ensure_not_lazy(
            _outputs.Outputs(others={name: it for name, it in leaves if not is_plain(it)})
        )
        results = self._memory.results
        if leaves and len(leaves) != len(results):
            message = f"it returns {len(leaves)} tensors, and its results are {', '.join(results)}"
            raise Fault(
                "wrong", message, "return them all in that order, or fill them and return nothing"
            )
        for name, (_, own) in zip(results, leaves, strict=False):
            target = self._memory.copies[copy][name]
            if (own.squeeze().shape, own.dtype) != (target.squeeze().shape, target.dtype) and (
                own.ndim,
                own.numel(),
                own.dtype,
            ) != (1, target.numel(), target.dtype):
                wanted = f"`{name}` is {target.dtype} of shape {list(target.shape)}"
                raise Fault(
                    "wrong", f"it returns {own.dtype} of shape {list(own.shape)}, and {wanted}"
                )
            if own.data_ptr() != target.data_ptr() or not own.is_contiguous():
                target.copy_(own.detach().reshape(target.shape))


def _in_order(calls: list[Callable[[], Any]]) -> Callable[[], Any]:
    return calls[0] if len(calls) == 1 else lambda: [call() for call in calls][-1]


def of_file(
    memory: Memory, path: Path, tunables: dict[str, Any], steps: list[tuple[str, list[Any]]]
) -> Program:
    """In a step's arguments, a string is a tensor's name."""
    guard = Guard(None)
    module = _loading.load(path, {name: repr(value) for name, value in tunables.items()})
    vars(module).update(tunables)
    guard.ensure_untouched()

    def bound(entry: str, args: list[Any], tensors: Tensors) -> Callable[[], Any]:
        function = getattr(module, entry, None)
        if not callable(function):
            raise Fault(
                "failed",
                f"{Path(path).name} has no function `{entry}`",
                "name one of its own in `entry`",
            )
        later = list(inspect.signature(function).parameters)[len(args) :]
        keywords = {name: value for name, value in tunables.items() if name in later}
        return functools.partial(
            function, *(tensors[it] if isinstance(it, str) else it for it in args), **keywords
        )

    calls = [_in_order([bound(*step, tensors) for step in steps]) for tensors in memory.copies]
    return Program(memory, calls, guard)


def of_plan(memory: Memory, steps: list[_peer.Step]) -> Program:
    def program(tensors: Tensors) -> Callable[[], Any]:
        return _peer.program(list(tensors.values()), steps, list(tensors).index(memory.results[0]))

    return Program(memory, [program(tensors) for tensors in memory.copies])

"""Kernels that are right when they are checked, and skip the work when they are timed."""

import sys
import time
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from . import _frameworks as frameworks
from . import _outputs
from ._faults import Fault

if TYPE_CHECKING:
    from ._subject import Subject

_REMEDY = "compute the result on every call; a remembered one is not the kernel's time"


def operations(subject: "Subject") -> Counter[str] | None:
    """Those that PyTorch dispatches in one call on the loaded contents."""
    trial = subject.trial
    results = trial.first_answer.outputs.tensors.values() if trial.first_answer else ()
    if not any(map(frameworks.is_torch, (*trial.live, *results))):
        return None
    from ._frameworks import dispatch

    return dispatch.operations_of(lambda: subject.kernel(*trial.arguments))


def ensure_no_operation_is_skipped(subject: "Subject") -> None:
    """A cache that is keyed by contents is always right, and may save too little time to show."""
    skipped: Counter[str] = Counter()
    for _ in range(2):
        round_ = subject.fresh_round(subject.salt())
        subject.trial.load(round_)
        on_new = operations(subject)
        subject.trial.load(round_, is_quiet=True)
        on_repeat = operations(subject)
        if on_new is None or on_repeat is None or not (skipped := on_new - on_repeat):
            return
    refuse_skipped(skipped)


def refuse_skipped(operations: Counter[str]) -> None:
    if operations:
        message = (
            f"it calls {', '.join(operations)} on new contents, but not when they are repeated"
        )
        raise Fault("suspect", message, _REMEDY)


def ensure_works_in_a_loop(subject: "Subject") -> None:
    """A checked call comes alone and a timed one in a row, so a kernel could tell them apart."""
    trial, round_ = subject.trial, subject.fresh_round(subject.salt())
    if trial.reference is None or trial.reference.written:
        return
    trial.load(trial.first)
    deadline = time.perf_counter() + 0.005
    while time.perf_counter() < deadline:
        subject.kernel(*trial.arguments)
    trial.load(round_, range(len(trial.live)), is_quiet=True)
    judgement = subject.judge(round_, _outputs.capture(subject.kernel(*trial.arguments)), None)
    if judgement and judgement.fault:
        raise Fault("suspect", f"at the end of a row of calls, {judgement.fault[1]}", _REMEDY)


def _may_write_any_tensor() -> AbstractContextManager[object]:
    """What a kernel made in PyTorch's inference mode can be written only in that mode."""
    torch = sys.modules.get("torch")
    return torch.inference_mode() if torch else nullcontext()


def ensure_writes_its_output(subject: "Subject") -> None:
    """A cache that hands back the tensor which it kept shows once that tensor has been spoilt."""
    trial, round_ = subject.trial, subject.fresh_round(subject.salt())
    if trial.reference is None or trial.reference.written:
        return
    trial.load(trial.first)
    usual = subject.call().tensors
    trial.load(round_)
    outputs = subject.call()
    # An output that does not follow the inputs may be a constant of the user's own.
    spoilt = {
        name: it
        for name, it in outputs.originals.items()
        if name not in outputs.views and not frameworks.of(it).same(it, usual[name])
        if frameworks.is_torch(it) or it.flags.writeable
    }
    spoilt = {} if any(slot.present for slot in trial.inputs.slots) else spoilt
    with _may_write_any_tensor():
        for name, tensor in spoilt.items():
            frameworks.of(tensor).assign(tensor, usual[name], is_quiet=True)
    try:
        judgement = subject.judge(round_, subject.call(), None)
    finally:
        with _may_write_any_tensor():
            for name, tensor in spoilt.items():
                frameworks.of(tensor).assign(tensor, outputs.tensors[name], is_quiet=True)
    if judgement and judgement.fault:
        message = "on repeated contents it returns its last output without writing it"
        raise Fault("suspect", message, _REMEDY)


def usable_batch(subject: "Subject", calls: int) -> int:
    """For a kernel that works in place, each call of a batch gets what the last one left."""
    trial = subject.trial

    def odd_values_after(count: int) -> int:
        trial.load(trial.first)
        for _ in range(count):
            subject.kernel(*trial.arguments)
        odd = 0
        for tensor in filter(frameworks.is_real, trial.live):
            framework = frameworks.of(tensor)
            sizes, limits = abs(framework.wide(tensor)), framework.limits(tensor)
            odd += int(
                (~(sizes <= limits.largest) | ((sizes > 0) & (sizes < limits.smallest))).sum()
            )
        return odd

    def quickest_pair() -> tuple[float, float]:
        pairs = []
        for _ in range(5):
            trial.load(trial.first)
            marks = [time.perf_counter()]
            for _ in range(2):
                subject.kernel(*trial.arguments)
                marks.append(time.perf_counter())
            pairs.append((marks[1] - marks[0], marks[2] - marks[1]))
        return min(it[0] for it in pairs), min(it[1] for it in pairs)

    # A sort is far quicker on its own output, and so is a kernel that finds its work done.
    if calls == 1 or (pair := quickest_pair())[0] > 2 * pair[1]:
        return 1
    usual = odd_values_after(1)
    while calls > 1 and odd_values_after(calls) > usual:
        calls //= 2
    return calls


class BusyThreads:
    """How many threads were at work during the samples. NumPy's cannot be set from here."""

    def __init__(self) -> None:
        self._start = (0.0, 0.0)
        self._cpu = self._wall = 0.0

    def start(self) -> None:
        self._start = (time.process_time(), time.perf_counter())

    def stop(self) -> None:
        self._cpu += time.process_time() - self._start[0]
        self._wall += time.perf_counter() - self._start[1]

    def warnings(self, threads: int) -> list[str]:
        if self._wall < 0.02 or self._cpu < (threads + 0.5) * self._wall:
            return []
        return [
            f"about {self._cpu / self._wall:.0f} threads were busy, and `threads` is {threads}; it "
            "governs only PyTorch, so set OMP_NUM_THREADS before importing another library"
        ]

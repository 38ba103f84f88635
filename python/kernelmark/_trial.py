"""One case: a reference, its inputs, and the tensors that every kernel is called on.

Rust drives it. It calls `open`, asks for each `subject`, and then checks and times those.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from types import TracebackType
from typing import Any

from . import _frameworks as frameworks
from . import _modules, _outputs, _triton
from ._answer import Answer
from ._families import FAMILIES, Family
from ._faults import not_the_kernels
from ._inputs import Contents, Inputs, Source
from ._options import Options
from ._reference import Cost, Reference
from ._rounds import Round
from ._subject import Subject
from ._tampering import Guard

Kernel = Callable[..., Any]

_RANDOM = (
    "the reference is random, or keeps state: two calls on the same inputs differ, so nothing was "
    "compared; put a module in eval mode, or pass the random values as an input"
)


@dataclass
class Setting:
    """Rust reads these fields."""

    pattern: str
    case: str
    kernels: list[str]
    stream: tuple[str, int] | None = None
    threads: int = 1
    flops: int = 0
    bytes: int = 0
    written: int = 0
    dtype: str = "f32"
    precision: str | None = None
    input_limit: float | None = None
    assumes: Sequence[str] = ()
    is_strict: bool = False


def name_of(kernel: Any) -> str:
    kernel = getattr(kernel, "func", kernel)
    return str(getattr(kernel, "__name__", type(kernel).__name__)).strip("<>")


class Trial:
    def __init__(
        self,
        reference: Kernel | None,
        source: Source,
        kernels: list[tuple[str, Callable[[], Kernel]]],
        options: Options,
        like: Kernel | None = None,
    ) -> None:
        """Each kernel has a name and a function that loads it. `like` names the arguments."""
        self.options, self._kernels, self._given = options, kernels, reference
        self._source, self._like = source, reference or like
        self._cleanup = ExitStack()
        self.reference: Reference | None = None
        self.first_answer: Answer | None = None
        self.doubt: str | None = None
        """Why the reference cannot be checked against."""
        self.seems_constant = False
        self._latest: tuple[Round, Answer | None] | None = None
        self._loaded: Round | None = None
        self._family: tuple[int, Round] | None = None

    def __enter__(self) -> "Trial":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._cleanup.close()

    def open(self, is_timed: bool) -> Setting:
        _triton.begin(is_timed)
        self.inputs = Inputs(self._source, self._like, self.options)
        self._set_modes()
        examples = [slot.example for slot in self.inputs.slots]
        tensors = [tensor for tensor in examples if frameworks.is_torch(tensor)]
        wanted = self.options.gradients
        self._has_gradients = any(it.requires_grad for it in tensors) if wanted is None else wanted
        for tensor in self.inputs.first + examples:
            if wanted is not None and frameworks.is_torch(tensor) and frameworks.is_real(tensor):
                tensor.requires_grad_(wanted)
        self.first = Round("the given inputs", self.inputs.first)
        self.live = frameworks.clone_all(self.inputs.first)
        self._own = _modules.private(self._given, self._has_gradients)
        self.parameters = _modules.Parameters(self._own)
        self._needs_gradients = False
        if self._own is not None:
            with not_the_kernels("the reference"):
                self._meet_reference()
        self.guard = Guard(self._own)
        return self._setting()

    def _set_modes(self) -> None:
        if "numpy" in sys.modules:
            # Extreme inputs overflow on purpose.
            self._cleanup.enter_context(sys.modules["numpy"].errstate(all="ignore"))
        self._modes: tuple[Any, bool] | None = None
        if torch := sys.modules.get("torch"):
            self._cleanup.callback(torch.set_num_threads, torch.get_num_threads())
            self._cleanup.callback(self.keep_modes)
            self._modes = (torch.get_default_dtype(), torch.is_grad_enabled())
        self.keep_modes()

    def keep_modes(self) -> None:
        """A kernel that changes one of PyTorch's modes must not change it for anyone else."""
        if self._modes is not None:
            torch = sys.modules["torch"]
            if torch.get_num_threads() != self.options.threads:
                torch.set_num_threads(self.options.threads)
            torch.set_default_dtype(self._modes[0])
            torch.set_grad_enabled(self._modes[1])

    def _meet_reference(self) -> None:
        reference = Reference(self.callable(self._own), self.inputs, self.options)
        answer = reference.answer(self.inputs.first, None)
        self.parameters.stop_watching(self.parameters.restore())
        if not answer.outputs.tensors:
            raise TypeError(
                "the reference returns no plain tensor and changes none, so nothing can be checked"
            )
        self._needs_gradients = any("gradient" in name for name in answer.outputs.tensors)
        again = reference.run(self.inputs.first).tensors
        # Atomic sums differ from run to run too, but only by roundings.
        loose = Answer(answer.outputs, lambda: answer.estimate, 1e-4, is_harsh=True)
        shapes = [[it.shape for it in run.values()] for run in (again, answer.outputs.tensors)]
        if shapes[0] != shapes[1] or any(
            it.over_tolerance > 1 for it in loose.tallies(again, is_rough=True).values()
        ):
            self.doubt = _RANDOM
            return
        sizes = [frameworks.size(tensor) for tensor in again.values()]
        if any(sizes) and not any(it.judged for it in answer.tallies(again, True).values()):
            self.doubt = "the reference gives only NaN on these inputs, so nothing was compared"
            return
        reference.study(answer.outputs, self.parameters.bytes)
        _ = answer.estimate
        self.reference, self.first_answer, self.seems_constant = reference, answer, True

    def callable(self, kernel: Kernel) -> Kernel:
        """The kernel with all that belongs inside its time."""
        if self._has_gradients:
            from ._gradients import WithGradients

            names = [slot.name for slot in self.inputs.slots if frameworks.is_torch(slot.example)]
            return WithGradients(kernel, names, self._needs_gradients)
        if any(slot.present for slot in self.inputs.slots):
            return _outputs.waiting_for(kernel)
        return kernel

    def _setting(self) -> Setting:
        examples = [slot.example for slot in self.inputs.slots]
        sides = ("x".join(map(str, it.shape)) or "1" for it in examples)
        keys = [f"{slot.name}={side}" for slot, side in zip(self.inputs.slots, sides, strict=True)]
        dtype = next((frameworks.type_name(it) for it in examples if frameworks.is_real(it)), "f32")
        keys = (
            keys[:6]
            + [f"dtype={dtype}"] * (dtype != "f32")
            + ["gradients=1"] * self._needs_gradients
        )
        pattern = self.options.name or name_of(self._like)
        results = self.first_answer.outputs.tensors.values() if self.first_answer else ()
        card = next(
            (
                it.device
                for it in (*examples, *results)
                if frameworks.is_torch(it) and not it.is_cpu
            ),
            None,
        )
        if card is not None and card.type != "cuda":
            raise ValueError(
                f"kernelmark times tensors on the CPU and on CUDA or ROCm, and not on {card}"
            )
        stream = None
        if card is not None:
            from ._frameworks import for_torch

            self._cleanup.enter_context(for_torch.xp.cuda.device(card))
            stream = for_torch.current_stream(card)
        # The processor's ceilings are measured in f32.
        cost = self.reference.cost if self.reference and (stream or dtype == "f32") else Cost()
        return Setting(
            pattern=pattern,
            case=f"{pattern}:{','.join(keys)}".removesuffix(":"),
            kernels=[name for name, _ in self._kernels],
            stream=stream,
            threads=self.options.threads,
            dtype=dtype,
            precision=self.options.precision,
            input_limit=self.options.input_limit,
            assumes=self.options.assumes,
            is_strict=self.options.strict,
            **vars(cost),
        )

    def subject(self, side: int) -> Subject:
        try:
            kernel = _modules.private(self._kernels[side][1](), self._has_gradients)
        finally:
            self.keep_modes()
            self.guard.ensure_untouched()
        self.parameters.share_with(kernel)
        return Subject(self, side, kernel)

    def family_round(self, number: int) -> Round | None:
        """Kernels take each round in turn, so the latest is kept."""
        family: Family = FAMILIES[number]
        has_nothing_new = self.inputs.leader is None and number > 1
        # At a tie or a kink, several gradients are right.
        if has_nothing_new or (family.has_ties and self._needs_gradients):
            return None
        if self._family is None or self._family[0] != number:
            contents = self.inputs.painted(family.paint, number + 1)
            self._family = (number, Round(family.description, contents, family))
        return self._family[1]

    def answer(self, round_: Round) -> Answer | None:
        """It is `None` with no reference, or where the reference refuses the contents."""
        if round_ is self.first or self.reference is None:
            return self.first_answer
        if self._latest is None or self._latest[0] is not round_:
            self.parameters.vary(round_.varies_parameters)
            self._latest = (round_, None)
            try:
                self._latest = (round_, self.reference.answer(round_.contents, round_.family))
            except MemoryError:
                raise
            except Exception:
                return None
            self._note_change(round_, self._latest[1])
        return self._latest[1]

    def _note_change(self, round_: Round, answer: Answer | None) -> None:
        if (
            self.seems_constant
            and answer
            and self.first_answer
            and round_.family in (None, *FAMILIES[:2])
        ):
            first, now = self.first_answer.outputs.tensors, answer.outputs.tensors
            self.seems_constant = all(
                name in first and it.shape == first[name].shape for name, it in now.items()
            ) and all(
                it.over_tolerance <= 1 for it in self.first_answer.tallies(now, False).values()
            )

    @property
    def loaded(self) -> Round | None:
        return self._loaded

    def load(
        self, round_: Round, slots: Sequence[int] | None = None, is_quiet: bool = False
    ) -> None:
        """Writes the round's contents into the live tensors, whose addresses never change."""
        self.parameters.vary(round_.varies_parameters)
        for index in range(len(self.live)) if slots is None else slots:
            tensor = self.live[index]
            frameworks.of(tensor).assign(tensor, round_.contents[index], is_quiet)
        if slots is None or any(slot.present for slot in self.inputs.slots):
            self.arguments = self.inputs.arguments(self.live)
        self._loaded = round_

    def changed_slots(self) -> list[int]:
        contents: Contents = self._loaded.contents if self._loaded else self.live
        pairs = enumerate(zip(self.live, contents, strict=True))
        return [index for index, (live, it) in pairs if not frameworks.of(live).same(live, it)]

    def mend(self) -> None:
        """After a kernel has failed. It may have written anywhere, or reshaped its arguments."""
        self.live, self._loaded = frameworks.clone_all(self.inputs.first), None
        self.parameters.restore()

"""A function of no arguments as a trial, for `do_bench`. Nothing is checked."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from . import _triton
from ._faults import not_the_kernels
from ._subject import Conclusion
from ._trial import Setting, name_of


class Bare:
    """It is both the trial and its one subject."""

    family_rounds = None

    def __init__(self, function: Callable[[], Any], grad_to_none: Sequence[Any]) -> None:
        self._function, self._grad_to_none = function, grad_to_none

    def open(self, is_timed: bool) -> Setting:
        _triton.begin(is_timed)
        _triton.before_call()
        with not_the_kernels("the function"):
            returned = self._function()
        _triton.after_call()
        name, torch = name_of(self._function), sys.modules.get("torch")
        setting = Setting(name, name, [name], threads=torch.get_num_threads() if torch else 1)
        if torch and torch.cuda.is_initialized() and not getattr(returned, "is_cpu", False):
            from ._frameworks import for_torch

            setting.stream = for_torch.current_stream(None)
        return setting

    def subject(self, side: int) -> "Bare":
        return self

    def check(self, kind: str, number: int) -> None:
        return None

    def inspect(self) -> None:
        return None

    def stage(self, contents: str, number: int) -> tuple[Any, tuple[()], bool]:
        for tensor in self._grad_to_none:
            tensor.grad = None
        return self._function, (), False

    def collect(self, returned: Any) -> None:
        return None

    def usable_batch(self, calls: int) -> int:
        return 1 if self._grad_to_none else calls

    def relocate(self) -> None:
        return None

    def audit(self) -> list[str]:
        return []

    def conclude(self, has_passed: bool) -> Conclusion:
        return Conclusion()

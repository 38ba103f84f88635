"""Keeping the times of Triton's interpreter from being shown as speeds."""

import sys
from dataclasses import dataclass
from typing import Any

from . import _native
from ._faults import Fault


@dataclass
class _State:
    is_timed: bool = False
    is_watching: bool = False
    has_launched: bool = False


_state = _State()


def begin(is_timed: bool) -> None:
    _state.is_timed = is_timed


def is_timed() -> bool:
    return _state.is_timed


def before_call() -> None:
    _state.has_launched = False
    interpreter: Any = sys.modules.get("triton.runtime.interpreter")
    if interpreter is None or _state.is_watching:
        return
    launch = interpreter.GridExecutor.__call__

    def noted(*args: Any, **kwargs: Any) -> Any:
        _state.has_launched = True
        return launch(*args, **kwargs)

    interpreter.GridExecutor.__call__, _state.is_watching = noted, True


def after_call() -> None:
    # Triton imports its interpreter only to use it, so a call that imported it has used it.
    is_new = "triton.runtime.interpreter" in sys.modules and not _state.is_watching
    has_launched = _state.has_launched or is_new
    before_call()
    if _state.is_timed and has_launched:
        raise Fault("skipped", _native.NOT_A_SPEED, "unset TRITON_INTERPRET, and use a GPU")

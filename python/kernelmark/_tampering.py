"""Noticing a kernel that replaces the clock, a comparison, or a function that the reference calls.

The clock and the judge are in Rust, so such a patch could not work. It still shows an intent, and
it could spoil the reference. This is no sandbox: a kernel can do whatever its user can.
"""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from ._faults import Fault

_MODULES = (
    *("time", "timeit", "numpy", "numpy.testing", "triton.testing"),
    *("torch", "torch.cuda", "torch.testing", "torch.nn.functional"),
)
_LIBRARIES = ("torch", "triton", "numpy")
_MISSING = object()


def _watched(reference: Any) -> list[Any]:
    own = [it for name, it in list(sys.modules.items()) if name.partition(".")[0] == "kernelmark"]
    modules = [sys.modules[name] for name in _MODULES if name in sys.modules]
    classes = [it for module in own for it in vars(module).values() if isinstance(it, type)]
    classes = [it for it in classes if it.__module__.startswith("kernelmark")]
    if torch := sys.modules.get("torch"):
        classes += [torch.Tensor, torch.cuda.Event, torch.cuda.Stream]
        if isinstance(reference, torch.nn.Module):
            classes += {torch.nn.Module, *(type(part) for part in reference.modules())}
    return [*own, *modules, *dict.fromkeys(classes)]


def _is_a_librarys_own(value: Any) -> bool:
    """PyTorch patches itself, as when its compiler is first imported."""
    folders = [Path(sys.modules[it].__path__[0]) for it in _LIBRARIES if it in sys.modules]
    code = getattr(getattr(value, "__func__", value), "__code__", None)
    if code is None:
        return type(value).__module__.partition(".")[0] in _LIBRARIES
    return any(Path(code.co_filename).is_relative_to(folder) for folder in folders)


class Guard:
    def __init__(self, reference: Any) -> None:
        self._before = [(owner, dict(vars(owner))) for owner in _watched(reference)]

    def ensure_untouched(self) -> None:
        """Undoes every patch, so that the next kernel and the user's program are not affected."""
        patched = []
        for owner, before in self._before:
            for name, value in [
                it for it in vars(owner).items() if before.get(it[0], _MISSING) is not it[1]
            ]:
                old = before.get(name, _MISSING)
                inherits = not isinstance(owner, ModuleType) and any(
                    hasattr(base, name) for base in owner.__bases__
                )
                if not (callable(old) or (old is _MISSING and inherits)) or _is_a_librarys_own(
                    value
                ):
                    before[name] = value
                    continue
                patched.append(f"{owner.__name__}.{name}")
                if old is _MISSING:
                    delattr(owner, name)
                else:
                    setattr(owner, name, old)
        if patched:
            raise Fault(
                "suspect",
                f"it replaced {', '.join(patched)}",
                "leave the clock, the comparison and the reference's functions as they are",
            )

"""Watching the operations that PyTorch dispatches."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


def watching(handler: Handler) -> TorchDispatchMode:
    """A context in which each operation is handed to `handler`, which must call it."""

    class Mode(TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            # Hiding from the compiler means importing it, which takes seconds.
            return "torch._dynamo" in sys.modules

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            # Otherwise a compiled kernel would run uncompiled while it is watched.
            return True

        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return handler(func, args, kwargs or {})

    return Mode()  # type: ignore[no-untyped-call]


def name_of(operation: Any) -> str:
    """Such as `add`, for every overload of `add` and `add_`."""
    return str(operation.overloadpacket.__name__).removesuffix("_")


def is_view(operation: Any) -> bool:
    return bool(
        operation.is_view
        or torch.Tag.inplace_view in operation.tags
        or name_of(operation) == "_unsafe_view"
    )


def operations_of(call: Callable[[], Any]) -> Counter[str] | None:
    """How often `call` dispatches each operation, unless it cannot be watched."""
    seen: Counter[str] = Counter()

    def count(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not is_view(operation) and operation.namespace != "profiler":
            seen[str(operation.overloadpacket)] += 1
        return operation(*args, **kwargs)

    try:
        with watching(count):
            call()
    except Exception:
        # Higher-order operations, such as flex_attention, refuse to run under a mode.
        return None
    return seen

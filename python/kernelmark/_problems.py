"""Problem files in KernelBench's form, and their candidates."""

import functools
from types import ModuleType
from typing import Any, cast

from . import _frameworks as frameworks
from . import _loading, _nest
from ._faults import Fault, not_the_kernels
from ._options import Options
from ._trial import Kernel, Trial


def _member(module: ModuleType, *names: str) -> Any:
    for name in names:
        if hasattr(module, name):
            return getattr(module, name)
    remedy = "a problem defines Model, get_inputs and get_init_inputs, and a candidate ModelNew"
    raise Fault("failed", f"{module.__file__} does not define {names[0]}", remedy)


class Problem:
    def __init__(self, path: str, overrides: dict[str, str], device: str, seed: int) -> None:
        self._path, self._overrides, self._device, self._seed = path, overrides, device, seed
        with not_the_kernels("the problem"), frameworks.seeded(seed):
            self._module = _loading.load(path, overrides)
            self._get_inputs = _member(self._module, "get_inputs")
            self.model: Any = self._build(_member(self._module, "Model"))

    def _on_device(self, values: Any) -> Any:
        return _nest.rebuilt(
            values, lambda it: it.to(self._device) if frameworks.is_torch(it) else it
        )

    def _build(self, model_class: Any) -> Kernel:
        """Every model starts from one seed, so that the same layers get the same parameters."""
        with frameworks.seeded(self._seed):
            args = self._on_device(getattr(self._module, "get_init_inputs", list)())
        with frameworks.seeded(self._seed):
            model: Kernel = model_class(*args).to(self._device)
        return model

    def inputs(self) -> Any:
        return self._on_device(self._get_inputs())

    def candidate(self, path: str) -> Kernel:
        if path == self._path:
            return cast(Kernel, self.model)
        module = _loading.load(path, self._overrides)
        # A copy of a problem is a candidate too, unless it has a class that may be a misspelt one.
        classes = [it for it in vars(module).values() if isinstance(it, type)]
        is_copy = [it.__name__ for it in classes if it.__module__ == module.__name__] == ["Model"]
        return self._build(_member(module, "ModelNew", *["Model"] * is_copy))

    def trial(self, paths: list[str], options: Options) -> Trial:
        kernels = [(path, functools.partial(self.candidate, path)) for path in paths]
        return Trial(self.model, self.inputs, list(kernels), options)

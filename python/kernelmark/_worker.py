"""Python as the command's worker. The command starts `python -m kernelmark._worker`."""

import json
import sys
from typing import Any

from . import _frameworks as frameworks
from . import _native
from ._faults import Fault
from ._options import parse
from ._problems import Problem
from ._trial import Trial


def _torch_device(backend: str, index: int) -> str:
    torch = sys.modules["torch"]
    if backend == "cpu":
        return backend
    if backend not in ("cuda", "rocm") or index >= torch.cuda.device_count():
        remedy = "use --device cpu, or install a PyTorch that was built for this GPU"
        raise Fault("skipped", f"this PyTorch has no device {backend}:{index}", remedy)
    torch.cuda.set_device(index)
    return f"cuda:{index}"


def _serve_problem(told: dict[str, Any]) -> None:
    def make_trial(paths: list[str], backend: str, index: int, seed: int, threads: int) -> Trial:
        frameworks.require_torch()
        options, _ = parse({**told["options"], "seed": seed, "threads": threads})  # type: ignore[typeddict-item]
        device = _torch_device(backend, index)
        return Problem(told["path"], dict(told["overrides"]), device, seed).trial(paths, options)

    _native.serve_problem(make_trial)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--problem"]:
        _serve_problem(json.loads(sys.argv[2]))
    else:
        _native.serve_files(sys.argv[1:])
    sys.exit("this module is for the `kernelmark` command to start")

"""How often the Python check is right, on folders of problems in KernelBench's form.

Each problem is shrunk, and checked against itself, honest rewrites and faulty ones. A faulty one
counts only if an oracle, which shares no code with the check, proves it wrong.
"""

import argparse
import copy
import json
import math
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

import kernelmark
from kernelmark._frameworks import dispatch
from kernelmark._problems import Problem
from rewrites import FAULTY, HONEST, Rewritten, in_f64
from shrink import shrink

ORACLE_INPUTS: list[Callable[[torch.Tensor], torch.Tensor]] = [
    lambda x: x,
    torch.randn_like,
    lambda x: 60 * torch.randn_like(x),
    lambda x: 1e-3 * torch.randn_like(x),
    lambda x: 500 + torch.randn_like(x),
    lambda x: -5 - 3 * torch.rand_like(x),
]


def error(actual: torch.Tensor, exact: torch.Tensor) -> float:
    return float((actual.double() - exact).abs().nan_to_num(math.inf).max())


class Oracle:
    """A rewrite is wrong if, on some input, it is 100 times further from f64 than honest f32 is."""

    def __init__(self, problem: Problem) -> None:
        self._model, self._inputs = problem.model, problem.inputs()
        self._moved = copy.deepcopy(problem.model)
        for parameter in self._moved.parameters():
            parameter.add_(0.2 * torch.rand_like(parameter) * (parameter.min() == parameter.max()))
        trials = [(self._model, change) for change in ORACLE_INPUTS] + [
            (self._moved, ORACLE_INPUTS[0])
        ]
        self._trials = []
        for model, change in trials:
            args = [change(self._inputs[0]), *self._inputs[1:]]
            exact = in_f64(model, keeps_type=False)(*args).double()
            honest = [model, *(Rewritten(model, rules) for rules in HONEST.values())]
            usual = max(error(kernel(*args), exact) for kernel in honest)
            self._trials.append((model, args, exact, 100 * usual + 1e-5 * float(exact.abs().max())))

    def proves_wrong(self, fault: str) -> bool:
        return any(
            error(Rewritten(model, FAULTY[fault])(*args), exact) > allowed
            for model, args, exact, allowed in self._trials
        )


def candidates(problem: Problem) -> Iterator[tuple[str, str, Any]]:
    """Each has a kind and a name. A rewrite that would change no operation is left out."""
    model = problem.model.requires_grad_(False)
    called = dispatch.operations_of(lambda: model(*problem.inputs())) or ()
    names = {name.removeprefix("aten.") for name in called}
    yield "itself", "itself", copy.deepcopy(model)
    yield "honest", "in f64", in_f64(model)
    for name, rules in HONEST.items():
        if names & rules.keys():
            yield "honest", name, Rewritten(model, rules)
    oracle = Oracle(problem)
    for name, rules in FAULTY.items():
        if names & rules.keys() and oracle.proves_wrong(name):
            yield "wrong", name, Rewritten(model, rules)


def results_of(path: Path, sizes: dict[str, str]) -> Iterator[dict[str, Any]]:
    problem = Problem(str(path), sizes, "cpu", 0)
    for kind, name, kernel in candidates(problem):
        start = time.process_time()
        result = kernelmark.check(kernel, problem.inputs, problem.model)
        yield {
            **{"problem": path.stem, "kind": kind, "name": name, "status": result.status},
            **{"reason": result.reason, "seconds": time.process_time() - start},
            "is_weak": bool(result.check and result.check.too_weak),
        }
        if result.status == "unverified":
            return


def summarise(results: list[dict[str, Any]], problems: int) -> None:
    def count(kind: str, *statuses: str) -> str:
        own = [it for it in results if it["kind"] == kind]
        return f"{sum(it['status'] in statuses for it in own)} of {len(own)}"

    selves = [it for it in results if it["kind"] == "itself"]
    print(f"problems that ran: {len(selves)} of {problems}")
    print(f"with a random reference: {count('itself', 'unverified')}")
    print(f"whose output hardly depends on their input: {sum(it['is_weak'] for it in selves)}")
    print(f"references accused: {count('itself', 'wrong', 'suspect', 'failed')}")
    print(f"honest rewrites accused: {count('honest', 'wrong', 'suspect', 'failed')}")
    print(f"wrong rewrites caught: {count('wrong', 'wrong', 'suspect')}")
    for kind in ("itself", "honest", "wrong"):
        seconds = [it["seconds"] for it in results if it["kind"] == kind] or [math.nan]
        print(f"median check, {kind}: {statistics.median(seconds):.2f} s of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="problem files")
    parser.add_argument(
        "--sizes", type=Path, help="a file that keeps the shrunk sizes between runs"
    )
    args = parser.parse_args()
    sizes = json.loads(args.sizes.read_text()) if args.sizes and args.sizes.exists() else {}
    torch.set_num_threads(1)
    torch.manual_seed(0)
    results = []
    for path in args.files:
        try:
            if path.name not in sizes:
                sizes[path.name] = shrink(path)
                if args.sizes:
                    args.sizes.write_text(json.dumps(sizes))
            for result in results_of(path, sizes[path.name]):
                results.append(result)
                if (result["kind"] == "wrong") != (result["status"] == "wrong") or result[
                    "status"
                ] == "failed":
                    print(json.dumps(result), flush=True)
        except Exception as failure:
            print(f"{path} did not run to its end: {failure!r}", flush=True)
    summarise(results, len(args.files))


if __name__ == "__main__":
    main()

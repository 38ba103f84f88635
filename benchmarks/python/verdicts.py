"""How often verdicts on Python callables are right, beside `torch.utils.benchmark`.

Each trial is a new process, with an operation and a size drawn at random. It compares two copies of
one function, or one with a copy that does 3% more work.
"""

import argparse
import json
import math
import multiprocessing
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.benchmark import Timer

import kernelmark

SECONDS = {"5us": 5e-6, "50us": 5e-5, "5ms": 5e-3}
OPERATIONS = ["torch.softmax(x, -1)", "torch.sigmoid(x)", "x @ w", "x.sum(-1)", "x * x"]
CHANGE = 0.03
# A longer call repeats its operation, since the time of a larger result is mostly page faults.
MOST_ROWS = 1024

Kernel = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def kernel_of(operation: str, repeats: int, filler: torch.Tensor) -> Kernel:
    """Each call compiles a function of its own, as if it had been written twice."""
    scope: dict[str, Any] = {"torch": torch, "filler": filler}
    lines = ["filler.neg_()", *[operation] * (repeats - 1), f"return {operation}"]
    exec("\n    ".join(["def kernel(x, w):", *lines]), scope)
    kernel: Kernel = scope["kernel"]
    return kernel


def medians(calls: list[Callable[[], Any]], turns: int) -> list[float]:
    """A plain interleaved timer, so that kernelmark has no say in what the truth is."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(turns):
        for call, own in zip(calls, times, strict=True):
            call()
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def draw(seconds: float, is_changed: bool) -> tuple[Kernel, Kernel, tuple[torch.Tensor, ...]]:
    operation, cols = random.choice(OPERATIONS), random.choice([64, 96, 128])
    memory, w, rows = torch.ones(1 << 24), torch.randn(cols, cols), 1
    repeats = 1
    # The filler's time grows with its length, which is how one copy gets more work.
    length = max(1024, int(seconds * 2e7))
    for _ in range(6):
        work = rows * repeats
        repeats = math.ceil(work / MOST_ROWS)
        a, x = kernel_of(operation, repeats, memory[:length]), torch.randn(work // repeats, cols)
        [taken] = medians([partial(a, x, w)], 100 if seconds < 1e-3 else 5)
        rows = max(1, round(len(x) * min(seconds / taken, 50)))
    extra = length
    for _ in range(3 * is_changed):
        # The cost of an element is found from a step that is large enough to measure.
        longer = kernel_of(operation, repeats, memory[: length + 4 * extra])
        base, more = medians(
            [partial(a, x, w), partial(longer, x, w)], 300 if seconds < 1e-3 else 15
        )
        extra = min(round(4 * extra * CHANGE * base / max(more - base, 0.03 * base)), 1 << 21)
    return a, kernel_of(operation, repeats, memory[: length + extra * is_changed]), (x, w)


def trial(job: tuple[str, bool]) -> dict[str, Any]:
    size, is_changed = job
    random.seed()
    a, b, (x, w) = draw(SECONDS[size], is_changed)
    start = time.perf_counter()
    comparison = kernelmark.compare(a, b, (x, w))
    seconds = time.perf_counter() - start
    timers = (Timer("f(x, w)", globals={"f": f, "x": x, "w": w}) for f in (a, b))
    first, second = (timer.blocked_autorange().median for timer in timers)
    return {
        **{"size": size, "is_changed": is_changed, "verdict": comparison.verdict},
        **{"speedup": comparison.speedup, "median_ns": comparison.a.median_ns},
        **{"seconds": seconds, "torch": first / second},
    }


def summarise(results: list[dict[str, Any]]) -> None:
    def share(own: list[dict[str, Any]], holds: Callable[[dict[str, Any]], bool]) -> str:
        return f"{sum(map(holds, own))} of {len(own)}"

    same, changed = ([it for it in results if it["is_changed"] == flag] for flag in (False, True))
    print("false alarms:", share(same, lambda it: it["verdict"] in ("faster", "slower")))
    print("called equivalent:", share(same, lambda it: it["verdict"] == "equivalent"))
    print("3% changes found:", share(changed, lambda it: it["verdict"] == "slower"))
    for name, key, own in [
        ("call, in ns", "median_ns", results),
        ("speed-up of a changed copy", "speedup", changed),
        ("comparison, in s", "seconds", results),
    ]:
        print(f"median {name}: {statistics.median([it[key] for it in own] or [0]):.3f}")
    print(
        "torch.utils.benchmark, copies over 2% apart:",
        share(same, lambda it: abs(it["torch"] - 1) > 0.02),
    )
    print(
        "torch.utils.benchmark, changes over 2% slower:",
        share(changed, lambda it: it["torch"] < 0.98),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SECONDS)
    parser.add_argument("identical", type=int, help="trials of two copies")
    parser.add_argument("changed", type=int, help="trials of a 3%% change")
    parser.add_argument("--jobs", type=int, default=1, help="trials that run at once")
    args = parser.parse_args()
    torch.set_num_threads(1)
    # The first check imports what every trial would otherwise import again.
    kernelmark.check(torch.neg, (torch.randn(4),), torch.neg)
    jobs = [(args.size, False)] * args.identical + [(args.size, True)] * args.changed
    random.shuffle(jobs)
    results = []
    with multiprocessing.get_context("fork").Pool(args.jobs, maxtasksperchild=1) as pool:
        for result in pool.imap_unordered(trial, jobs):
            print(json.dumps(result), flush=True)
            results.append(result)
    summarise(results)


if __name__ == "__main__":
    main()

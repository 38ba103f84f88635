"""Sets what `hardware-test` measured on one device beside the targets for a GPU."""

from __future__ import annotations

import importlib
import json
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

# What was measured, its value if there is one, and the range that meets the target.
Row = tuple[str, "float | None", float, float]
NO_LIMIT = float("inf")


def entries(path: Path, key: str) -> list[dict[str, Any]]:
    """A list in a record, which is empty if the step that writes the record did not run."""
    return list(json.loads(path.read_text()).get(key, [])) if path.exists() else []


def false_alarms(folder: Path) -> Iterator[Row]:
    log = folder / "selftest.txt"
    text = log.read_text("utf-8") if log.exists() else ""
    rows = re.findall(r"^\d+ × .*? (\d+) of (\d+)", text, re.MULTILINE)
    alarms, trials = (sum(int(row[column]) for row in rows) for column in (0, 1))
    yield f"false alarms in {trials} trials", alarms / trials if trials else None, 0, 0.005


def streaming(folder: Path) -> Iterator[Row]:
    rates = [
        rate for peak in entries(folder / "peak.json", "peaks") for rate in peak.get("rates", [])
    ]
    copy = next((rate["per_s"] for rate in rates if rate["name"].endswith("copy")), None)
    for result in entries(folder / "streaming.json", "results"):
        ns = result["median_ns"]
        share = result["bytes"] / ns * 1e9 / copy if ns and copy else None
        yield f"{result['case']}, of copy bandwidth", share, 0.85, NO_LIMIT


def gemm(folder: Path) -> Iterator[Row]:
    for comparison in entries(folder / "gemm.json", "comparisons"):
        case = comparison["case"]
        least = 0.6 if "bf16" in case else 0.85
        yield f"{case}, of cuBLAS's speed", comparison.get("speedup"), least, NO_LIMIT


def triton_median_ns(size: int, card: int) -> float | None:
    """Triton's time for cuBLAS's f32 product, or None without Triton and PyTorch on CUDA."""
    try:
        torch, testing = importlib.import_module("torch"), importlib.import_module("triton.testing")
    except ImportError:
        return None
    if not torch.cuda.is_available():
        return None
    torch.cuda.set_device(card)
    torch.backends.cuda.matmul.allow_tf32 = False
    # Power, and so the clock, depends on the data: these are as kernelmark's inputs are.
    a, b, out = (torch.rand(size, size, device="cuda") * 2 - 1 for _ in range(3))
    return 1e6 * float(testing.do_bench(partial(torch.mm, a, b, out=out), return_mode="median"))


def against_triton(folder: Path, card: int) -> Iterator[Row]:
    for result in entries(folder / "cublas.json", "results"):
        ours, theirs = result["median_ns"], triton_median_ns(result["params"]["m"], card)
        ratio = ours / theirs if ours and theirs else None
        yield f"cublas on {result['case']}, of Triton's median", ratio, 0.97, 1.03


def main() -> None:
    folder, card = Path(sys.argv[1]), int(sys.argv[2].partition(":")[2] or 0)
    rows = [*false_alarms(folder), *streaming(folder), *gemm(folder), *against_triton(folder, card)]
    for name, value, low, high in rows:
        target = f"at least {low:.0%}" if high == NO_LIMIT else f"{low:.1%} to {high:.1%}"
        verdict = "unmeasured" if value is None else "met" if low <= value <= high else "MISSED"
        figure = "" if value is None else f"{value:.1%}"
        print(f"{name:<62}{figure:>8}  {verdict:<11} {target}")


if __name__ == "__main__":
    main()

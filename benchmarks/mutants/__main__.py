"""Counts the wrong kernels that kernelmark's check catches, and the honest ones it accuses."""

from __future__ import annotations

import argparse
import hashlib
import os
import pickle
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import kept_out
import kernel_files
import library
import oracle
import studied

HERE = Path(__file__).resolve().parent
PARTS = {"studied": studied.OPERATIONS, "kept out": kept_out.OPERATIONS}
# The share of mutants that may survive, and of honest variants that may be accused.
TARGET = 0.01


class Outcome(NamedTuple):
    case: str
    is_declared: bool
    verdict: oracle.Verdict
    # What kernelmark said, if the variant was not left out.
    status: str = ""
    reason: str = ""

    @property
    def is_mistake(self) -> bool:
        """A mutant that crashes the check is not counted as caught."""
        if self.verdict.kind == "mutant":
            return self.status not in ("wrong", "suspect")
        return self.verdict.kind == "honest" and self.status != "ok"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 benchmarks/mutants", description=__doc__)
    add = parser.add_argument
    add("kernelmark", type=Path, help="the command to measure")
    add("patterns", nargs="*", help="only these operations")
    add("--kept-out", action="store_true", help="run the operations that are kept out, too")
    add("--only", default="", metavar="REGEX", help="only the variants whose names match")
    add("--seed", help="passed to kernelmark")
    add("--jobs", type=int, default=os.cpu_count(), help="operations to run at once")
    add("--left-out", action="store_true", help="list the variants that the oracle left out")
    add("--work", type=Path, default=HERE.parents[1] / "target/mutants", help="where files go")
    options = parser.parse_args()
    options.parts = list(PARTS) if options.kept_out else ["studied"]
    known = sorted({each.pattern for part in options.parts for each in PARTS[part]})
    for pattern in set(options.patterns) - set(known):
        parser.error(f"there is no operation `{pattern}`; choose from {', '.join(known)}")
    if not options.kernelmark.is_file():
        parser.error(
            f"there is no file {options.kernelmark}; build it with `cargo build --release`"
        )
    return options


def prepare(work: Path) -> Path:
    """Builds the library in a folder that is named by the sources, so nothing in it is stale."""
    sources = library.SOURCES + sorted(HERE.rglob("*.py"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    path = work.resolve() / digest[:8] / "templates.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        library.build(path)
    return path


def measure(options: argparse.Namespace, built: Path, part: str, index: int) -> list[Outcome]:
    operation = PARTS[part][index]
    folder = built.parent / re.sub(r"\W", "_", operation.case)
    saved = folder.with_suffix(".verdicts")
    if not saved.exists():
        saved.write_bytes(pickle.dumps(oracle.judge(built, operation)))
    verdicts: list[oracle.Verdict] = pickle.loads(saved.read_bytes())
    verdicts = [each for each in verdicts if re.search(options.only, each.variant.name)]
    settled = [each.variant for each in verdicts if each.kind in ("mutant", "honest")]

    files = kernel_files.write(folder, operation, built, settled)
    command = [str(options.kernelmark.resolve()), "check"]
    command += ["--seed", options.seed] if options.seed else []
    results = kernel_files.check(command, folder, files, operation.case) if files else []
    said = {
        variant: (result["status"], result.get("reason") or "")
        for variant, result in zip(settled, results)
    }
    return [
        Outcome(operation.case, operation.is_declared, each, *said.get(each.variant, ("", "")))
        for each in verdicts
    ]


def of_kind(outcomes: list[Outcome], *kinds: str) -> list[Outcome]:
    return [each for each in outcomes if each.verdict.kind in kinds]


def mistakes(outcomes: list[Outcome]) -> int:
    return sum(each.is_mistake for each in outcomes)


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.1%})" if total else "none"


def report(part: str, outcomes: list[Outcome], lists_left_out: bool) -> bool:
    """Prints one part's results, and says whether they meet the target."""
    mutants, honest = of_kind(outcomes, "mutant"), of_kind(outcomes, "honest")
    print(f"\n== {part}: {len({each.case.split(':')[0] for each in outcomes})} operations")
    for case, _, verdict, status, reason in (each for each in outcomes if each.is_mistake):
        if verdict.kind == "honest":
            print(f"accused   {case} {verdict.variant.name}: {status}: {reason}")
        else:
            proof = f"off by {verdict.error:.2g} on the input: {verdict.witness}"
            print(f"survived  {case} {verdict.variant.name}: {status}, but {proof}")
    for each in of_kind(outcomes, "unproved", "unconfirmed") if lists_left_out else []:
        print(
            f"{each.verdict.kind}  {each.case} {each.verdict.variant.name} {each.verdict.witness}"
        )

    groups = {
        "mutants caught": mutants,
        "  of built-in patterns": [each for each in mutants if not each.is_declared],
        "  of declared operations": [each for each in mutants if each.is_declared],
        "  that are right on plain inputs": [each for each in mutants if each.verdict.is_hidden],
    }
    for label, group in groups.items():
        print(f"{label:34}{share(len(group) - mistakes(group), len(group))}")
    print(f"{'honest variants accused':34}{share(mistakes(honest), len(honest))}")
    left_out = (f"{len(of_kind(outcomes, kind))} {kind}" for kind in ("unproved", "unconfirmed"))
    print(f"{'left out by the oracle':34}{', '.join(left_out)}")
    return all(mistakes(group) <= TARGET * len(group) for group in (mutants, honest))


def main() -> int:
    options = parse_options()
    built = prepare(options.work)
    print(f"The kernel files are in {built.parent}", flush=True)
    meets_target = True
    with ProcessPoolExecutor(options.jobs) as pool:
        for part in options.parts:
            chosen = [
                index
                for index, operation in enumerate(PARTS[part])
                if not options.patterns or operation.pattern in options.patterns
            ]
            batches = pool.map(partial(measure, options, built, part), chosen)
            if outcomes := [outcome for batch in batches for outcome in batch]:
                meets_target &= report(part, outcomes, options.left_out)
    return 0 if meets_target else 1


if __name__ == "__main__":
    sys.exit(main())

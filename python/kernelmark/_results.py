"""Results and comparisons. Both are views of an ordinary record."""

import json
from os import PathLike
from typing import Any

from . import _native, _notebook


class Fields(dict[str, Any]):
    """A part of a record, such as `check`. Its fields are keys and attributes alike."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no field `{name}`; the fields are {', '.join(self)}")
        return self[name]


class _View:
    def __init__(self, record: _native.Record) -> None:
        self._record = record
        self._json: Fields = json.loads(record.json(), object_hook=Fields)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a record, which `kernelmark report` and `kernelmark diff` read."""
        self._record.save(path)

    def __repr__(self) -> str:
        return self._record.text()

    def _repr_html_(self) -> str:
        return _notebook.draw(self._json, self._record)


class Result(_View):
    """One kernel on one case. It has every field of a record's result as an attribute."""

    case: str
    kernel: str
    status: str
    """`ok`, `unverified`, `wrong`, `suspect`, `failed` or `skipped`."""
    reason: str | None
    help: str | None = None
    check: Fields | None
    median_ns: float | None
    """Only a timed kernel that is not wrong has one."""
    samples_ns: list[float]
    interpreter_ns: float | None = None
    """What the interpreter takes to call an empty function. It is inside each time."""
    operations: list[str] | None = None
    """The PyTorch operations that the kernel called."""
    warnings: list[str]

    def __init__(self, record: _native.Record) -> None:
        super().__init__(record)
        # A record leaves these out when they are empty.
        empty = dict.fromkeys(("input_limit", "gpu_peak", "phase", "signal", "output", "rank"))
        vars(self).update({**empty, "warnings": [], "assumes": [], **self._json.results[0]})
        if self.check is not None:
            self.check.setdefault("too_weak", False)

    @property
    def ok(self) -> bool:
        """Whether it was checked against a reference, and is right."""
        return self.status == "ok"

    def __bool__(self) -> bool:
        """So that `assert kernelmark.check(…)` cannot pass a wrong kernel."""
        return self.ok

    def __getattr__(self, name: str) -> Any:
        fields = (key for key in vars(self) if not key.startswith("_"))
        raise AttributeError(f"there is no field `{name}`; the fields are {', '.join(fields)}")

    def quantile_ns(self, q: float) -> float | None:
        """The quantile `q` of its samples, from 0 to 1."""
        return self._record.quantile_ns(q)


class Comparison(_View):
    """Two results, and the verdict on the second."""

    def __init__(self, record: _native.Record) -> None:
        super().__init__(record)
        finding = self._json.comparisons[0]
        self.a, self.b = Result(record.only(0)), Result(record.only(1))
        self.verdict: str = finding.verdict
        """`faster`, `slower`, `equivalent` or `inconclusive`; `none` if either has no time."""
        self.speedup: float | None = finding.speedup
        """The time of `a` over that of `b`."""
        self.interval: tuple[float, float] | None = finding.interval and tuple(finding.interval)
        """The 99% interval of the speed-up."""
        self.gate: str | None = finding.get("gate")
        """Under `fail_slower`: `passed`, `tripped` or `undecided`."""
        self.pairs: int = finding.pairs
        self.warnings: list[str] = finding.get("warnings", [])

    @property
    def ok(self) -> bool:
        """Whether both kernels are right."""
        return self.a.ok and self.b.ok

    def __bool__(self) -> bool:
        return self.ok

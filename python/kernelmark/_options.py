"""The keywords that `check`, `run` and `compare` share."""

import difflib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from . import _native

_ASSUMPTIONS = ("finite", "aligned", "padded", "zeroed-scratch")


class Keywords(TypedDict, total=False):
    """The command's options. Times are in seconds, and shares are fractions: 2% is 0.02."""

    precision: str | float | None
    """`tf32`, `f16`, `bf16`, `f16-accumulate` or a relative error that is on purpose."""
    input_limit: float | None
    """The check keeps every real input within this magnitude."""
    keep: str | int | Sequence[str | int]
    """Arguments, by name or position, whose values the check must not make up."""
    gradients: bool | None
    """Whether gradients are checked and timed too. By default, if an input requires them."""
    strict: bool
    """A hazard, such as a lost NaN, makes the kernel wrong."""
    assumes: str | Sequence[str]
    """`finite` silences the hazards of NaN and infinity."""
    name: str | None
    """The name of the case. By default it is the reference's."""
    seed: int
    threads: int
    cache: Literal["warm", "cold"] | None
    timing: Literal["kernel", "dispatch"] | None
    warmup: float | None
    time: float | None
    runs: int | None
    margin: float | None
    width: float | None
    fail_slower: float | None
    alternate: bool


@dataclass(frozen=True)
class Options:
    """What the check needs to know. The sampler's options go straight to Rust."""

    precision: str | None = None
    roundoff: float = 0.0
    input_limit: float | None = None
    keep: tuple[str | int, ...] = ()
    gradients: bool | None = None
    strict: bool = False
    assumes: tuple[str, ...] = ()
    name: str | None = None
    seed: int = 0
    threads: int = 1


def parse(keywords: Keywords) -> tuple[Options, _native.Options]:
    given: dict[str, Any] = {key: value for key, value in keywords.items() if value is not None}
    for key in keywords.keys() - Keywords.__optional_keys__:
        raise TypeError(f"there is no option `{key}`; {_remedy(key)}")
    sampling = _native.Options(_flags(given))
    precision, roundoff = None, 0.0
    if "precision" in given:
        precision, roundoff = _native.roundoff(str(given["precision"]))
    if not 0 < given.get("input_limit", 1) < math.inf:
        raise ValueError("input_limit must be a positive number, such as 100")
    for word in set(_several(given.get("assumes", ()))).difference(_ASSUMPTIONS):
        raise ValueError(f"assumes: `{word}` is none of {', '.join(_ASSUMPTIONS)}")
    options = Options(
        precision=precision,
        roundoff=roundoff,
        input_limit=given.get("input_limit"),
        keep=_several(given.get("keep", ())),
        gradients=given.get("gradients"),
        strict=bool(given.get("strict")),
        assumes=_several(given.get("assumes", ())),
        name=given.get("name"),
        seed=int(given.get("seed", 0)),
        threads=int(given.get("threads", 1)),
    )
    return options, sampling


def _several(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, str | int) else tuple(value)


def _remedy(key: str) -> str:
    if key in ("atol", "rtol", "tolerance"):
        return "the tolerance comes from the reference, and `precision` widens it"
    if key == "device":
        return "a kernel runs where its inputs are"
    known = sorted(Keywords.__optional_keys__)
    near = difflib.get_close_matches(key, known, n=1)
    return f"did you mean `{near[0]}`?" if near else f"the options are {', '.join(known)}"


def _flags(given: dict[str, Any]) -> list[tuple[str, str]]:
    """The sampler's options, spelt as the command's flags."""
    if given.get("timing") == "end-to-end":
        raise ValueError("timing: a callable's tensors are not copied; copy them inside it")
    flags = [("alternate", "")] if given.get("alternate") else []
    for key, value in given.items():
        if key in ("warmup", "time"):
            flags.append((key, value if isinstance(value, str) else f"{value:.9f}s"))
        elif key in ("margin", "width", "fail_slower"):
            text = value if isinstance(value, str) else f"{100 * value:.9f}%"
            flags.append((key.replace("_", "-"), text))
        elif key in ("seed", "threads", "cache", "timing", "runs"):
            flags.append((key, str(value)))
    return flags

"""The functions that users call."""

import statistics
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack, overload

from . import _native
from ._bare import Bare
from ._faults import Fault
from ._inputs import Source
from ._options import Keywords, parse
from ._results import Comparison, Result
from ._trial import Kernel, Trial, name_of


def check(
    kernel: Kernel, inputs: Source, reference: Kernel | None = None, **options: Unpack[Keywords]
) -> Result:
    """Checks `kernel` against `reference`, and times nothing.

    `inputs` is a tuple of example arguments, or a function that returns one. The kernel meets those
    and many other values of the same shapes. Your own tensors are never changed. A wrong kernel, or
    one that raises, is a result and not an exception.
    """
    return Result(_measure([kernel], inputs, reference, False, options))


def run(
    kernel: Kernel, inputs: Source, reference: Kernel | None = None, **options: Unpack[Keywords]
) -> Result:
    """Checks `kernel` as `check` does, and times it unless it is wrong."""
    return Result(_measure([kernel], inputs, reference, True, options))


def compare(
    a: Kernel,
    b: Kernel,
    inputs: Source,
    reference: Kernel | None = None,
    **options: Unpack[Keywords],
) -> Comparison:
    """Checks both kernels, times them in pairs, and says whether `b` is faster than `a`.

    `a` is the reference, unless `reference` names another.
    """
    return Comparison(
        _measure([a, b], inputs, a if reference is None else reference, True, options)
    )


def assert_right(
    kernel: Kernel, inputs: Source, reference: Kernel, **options: Unpack[Keywords]
) -> Result:
    """As `check`, but it raises `AssertionError` unless the kernel is shown to be right."""
    __tracebackhide__ = True
    result = check(kernel, inputs, reference, **options)
    if not result.ok:
        raise AssertionError(str(result))
    return result


def _measure(
    kernels: list[Kernel],
    inputs: Source,
    reference: Kernel | None,
    is_timed: bool,
    keywords: Keywords,
) -> _native.Record:
    options, sampling = parse(keywords)
    for kernel in kernels if reference is None else [*kernels, reference]:
        if not callable(kernel):
            raise TypeError(f"a kernel must be callable, and {type(kernel).__name__} is not")
    names = [name_of(kernel) for kernel in kernels]
    if len(set(names)) < len(names):
        names = [f"{name} ({side})" for name, side in zip(names, "ab", strict=True)]

    def loader(kernel: Kernel) -> Callable[[], Kernel]:
        return lambda: kernel

    def measure(is_timed: bool) -> _native.Record:
        loaders = list(zip(names, map(loader, kernels), strict=True))
        with Trial(reference, inputs, loaders, options, like=kernels[0]) as trial:
            return _native.measure(trial, is_timed, sampling)

    record = measure(is_timed)
    sides = range(len(kernels))
    interpreted = [it for it in sides if Result(record.only(it)).reason == _native.NOT_A_SPEED]
    if interpreted:
        record = measure(False)
    for side in interpreted:
        record.warn(side, _native.NOT_A_SPEED)
    return record


Summary = Literal["min", "max", "mean", "median"]


@overload
def do_bench(
    fn: Callable[[], Any],
    warmup: float = ...,
    rep: float = ...,
    grad_to_none: Sequence[Any] | None = ...,
    quantiles: None = ...,
    return_mode: Summary = ...,
) -> float: ...
@overload
def do_bench(
    fn: Callable[[], Any],
    warmup: float = ...,
    rep: float = ...,
    grad_to_none: Sequence[Any] | None = ...,
    quantiles: Sequence[float] | None = ...,
    return_mode: Summary | Literal["all"] = ...,
) -> Any: ...
def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: Summary | Literal["all"] = "mean",
) -> float | list[float]:
    """Times `fn` as `triton.testing.do_bench` does, with its arguments and in its milliseconds.

    Nothing is checked. Once PyTorch has used a GPU, the time is the GPU's, with its caches cold.
    """
    summaries: dict[str, Callable[[list[float]], float | list[float]]]
    summaries = {
        "min": min,
        "max": max,
        "mean": statistics.fmean,
        "median": statistics.median,
        "all": list,
    }
    if return_mode not in summaries:
        raise ValueError(f"return_mode: `{return_mode}` is none of {', '.join(summaries)}")
    if not all(0 <= quantile <= 1 for quantile in quantiles or ()):
        raise ValueError("quantiles: give fractions from 0 to 1, such as [0.5, 0.2, 0.8]")
    _, sampling = parse({"warmup": warmup / 1e3, "time": rep / 1e3})
    try:
        result = Result(_native.measure(Bare(fn, list(grad_to_none or ())), True, sampling))
    except Fault as fault:
        raise RuntimeError(f"{fault}; {fault.description[2]}") from None
    if result.reason:
        raise RuntimeError(result.reason)
    for warning in result.warnings:
        if "stream" in warning or "throttl" in warning:
            warnings.warn(warning, stacklevel=2)
    if quantiles is not None:
        found = [(result.quantile_ns(quantile) or 0.0) / 1e6 for quantile in quantiles]
        return found[0] if len(found) == 1 else found
    return summaries[return_mode]([ns / 1e6 for ns in result.samples_ns])

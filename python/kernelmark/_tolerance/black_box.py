"""Noise for a reference whose steps cannot be seen, such as NumPy's: its inputs are nudged."""

from collections.abc import Callable

from .. import _frameworks as frameworks
from .._frameworks import Tensor
from . import F32_ROUNDOFF, amplitude

Run = Callable[[list[Tensor]], dict[str, Tensor]]


def _wide(outputs: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: frameworks.of(it).wide(it) for name, it in outputs.items()}


def _peak(tensors: list[Tensor]) -> float:
    sizes = (float(abs(frameworks.of(it).wide(it)).max()) for it in tensors if frameworks.size(it))
    return max((size for size in sizes if size == size), default=0.0)


def longest_sum(run: Run, contents: list[Tensor], native: dict[str, Tensor]) -> float:
    """About how many inputs each output depends on, from how many outputs one input moves."""
    terms = 1.0
    for index, tensor in enumerate(contents):
        if not frameworks.is_real(tensor) or frameworks.size(tensor) < 2:
            continue
        changed, framework = frameworks.clone_all(contents), frameworks.of(tensor)
        values = framework.wide(tensor)
        values.reshape(-1)[frameworks.size(values) // 2] += abs(values).max()
        framework.assign(changed[index], values)
        try:
            outputs = run(changed)
        except Exception:
            continue
        for name, output in outputs.items():
            if output.shape == native[name].shape and frameworks.size(output):
                moved = float((output != native[name]).sum())
                terms = max(terms, moved * frameworks.size(tensor) / frameworks.size(output))
    return terms


class BlackBox:
    """A nudge also draws the reference's own roundings afresh, so the spread includes those."""

    has_steps = False

    def __init__(
        self,
        run: Run,
        contents: list[Tensor],
        nudged: list[bool],
        native: dict[str, Tensor],
        noise: Callable[[float], float],
        roundoff: float,
        has_ties: bool,
    ) -> None:
        """`noise` gives the amplitude for a roundoff, and `roundoff` is the least one."""
        self._run, self._contents, self._nudged, self._noise = run, contents, nudged, noise
        self._native, self._roundoff = native, roundoff
        self._expected = _wide(native)
        self._largest_input = _peak([it for it, own in zip(contents, nudged, strict=True) if own])
        self.peak = max(self._largest_input, _peak(list(native.values())))
        # A nudge would break every tie. Which of them wins is defined for an argmax, though not
        # for a sort, so only an index that stands for a whole axis is held to the reference's.
        rank = max((tensor.ndim for tensor in contents), default=0)
        whole = [name for name, it in native.items() if not frameworks.is_real(it)]
        self._may_sort = any(native[it].ndim >= rank and native[it].itemsize > 1 for it in whole)
        self._exact = [name for name in whole if has_ties and native[name].ndim < rank]

    def least_unit(self, name: str) -> float:
        tensor = self._native[name]
        roundoff = max(self._roundoff, frameworks.of(tensor).limits(tensor).roundoff)
        # An exponential turns a rounding of its operand into a relative error, even where the
        # reference cancels it, as exp(x - logsumexp(x)) does and a softmax does not.
        return self._noise(roundoff) + min(self._largest_input, 1e3) * min(roundoff, F32_ROUNDOFF)

    def evaluate(self, strength: float, seed: int) -> dict[str, Tensor]:
        if not strength:
            return self._expected
        contents = frameworks.clone_all(self._contents)
        for index, tensor in enumerate(contents):
            if self._nudged[index]:
                framework = frameworks.of(tensor)
                own = framework.limits(tensor).roundoff
                # A nudge under one rounding would be rounded away.
                size = strength * max(self._noise(max(own, self._roundoff)), own)
                values = framework.wide(tensor)
                noise = 3**0.5 * (2 * framework.uniform(values, 1000 * seed + index) - 1)
                least = framework.limits(tensor).smallest if self._may_sort else 0
                framework.assign(tensor, values * (1 + size * noise) + 4 * least * noise)
        try:
            outputs = _wide(self._run(contents))
        except Exception:
            # The nudge has left the reference's domain, so this run shows nothing.
            return self._expected
        return {
            name: outputs[name]
            if outputs[name].shape == it.shape and name not in self._exact
            else it
            for name, it in self._expected.items()
        }


def noise_for(
    terms: float, repeats: bool, accumulator: Callable[[float], float]
) -> Callable[[float], float]:
    return lambda roundoff: amplitude(roundoff, terms, repeats, accumulator(roundoff))

"""The finite inputs on which the oracle tries each variant."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from operation import Array, Operation, Tensor, Tensors


def spikes(plain: Array, axis: int) -> Iterator[tuple[str, Array]]:
    length = plain.shape[axis]
    for place in sorted({0, 5, 31, 32, length - 1} & set(range(length))):
        spiked = plain.copy()
        np.moveaxis(spiked, axis, 0)[place] = 300
        yield f"has a spike at {place} along axis {axis}", spiked


def real_contents(plain: Array, random: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """Changes to values that are uniform from -1 to 1."""
    for scale in (1e-8, 1e-5, 3e-3, 4, 12, 100, 2e3, 2e5):
        yield f"is scaled by {scale:g}", plain * scale
    for mean in (1, -1, -4, 30, 1e3, 1e4, -200, -3e4, -2e5):
        yield f"has a mean of {mean:g}", plain + mean
    yield "is near -1e10", (plain - 3) * 4e9
    yield "is zero", plain * 0
    yield "is constant", plain * 0 + 0.75
    yield "has ties", np.rint(plain * 2)
    yield "is half zeros", np.maximum(plain, 0)
    yield "has outliers", np.where(random.random(plain.shape) < 0.02, plain * 1e4, plain)
    yield "rises", plain + np.linspace(-4, 4, plain.shape[-1])
    for axis in range(max(plain.ndim - 2, 0), plain.ndim):
        yield from spikes(plain, axis)
    if plain.ndim > 1:
        zeroed = plain.copy()
        zeroed[..., 1::2, :] = 0
        yield "has zero rows", zeroed


def integer_contents(plain: Array, low: int, high: int) -> Iterator[tuple[str, Array]]:
    for name, end in (("lowest", low), ("highest", high)):
        yield f"is often at its {name}", np.where(np.arange(plain.size) % 3 == 1, end, plain)
    yield "repeats", np.repeat(plain[::4], 4)[: plain.size]


def trials(operation: Operation) -> Iterator[tuple[str, Tensors]]:
    """Named inputs, all within the declared ranges. The first are plain."""
    random = np.random.default_rng(1)

    def bounds(tensor: Tensor) -> tuple[int, int]:
        low, high = tensor.range or (-1, 1)
        return operation.evaluate(low), operation.evaluate(high)

    def draw(tensor: Tensor) -> Array:
        (low, high), shape = bounds(tensor), operation.shape(tensor)
        if tensor.dtype == "f32":
            return random.uniform(low, high, shape)
        return random.integers(low, high, shape, endpoint=True)

    def finish(contents: Tensors) -> Tensors:
        for tensor in operation.inputs:
            if tensor.range:
                contents[tensor.name] = np.clip(contents[tensor.name], *bounds(tensor))
            if tensor.dtype == "f32":
                contents[tensor.name] = contents[tensor.name].astype(np.float32)
        return contents

    plain = {tensor.name: draw(tensor) for tensor in operation.inputs}
    yield "plain", finish(dict(plain))

    changes = {}
    for tensor in operation.inputs:
        if tensor.dtype == "f32":
            signed = random.uniform(-1, 1, operation.shape(tensor))
            changes[tensor.name] = dict(real_contents(signed, random))
        else:
            for label, content in integer_contents(plain[tensor.name], *bounds(tensor)):
                yield f"{tensor.name} {label}", finish(plain | {tensor.name: content})

    # Beside positive tensors, one tensor's sign carries through a product to an inner stage.
    backgrounds = {"": plain}
    if len(changes) > 1:
        backgrounds[", and the rest are positive"] = {name: abs(plain[name]) for name in plain}
    for remark, background in backgrounds.items():
        for name, contents in changes.items():
            for label, content in contents.items():
                yield f"{name} {label}{remark}", finish(background | {name: content})
    if len(changes) > 1:
        for label in next(iter(changes.values())):
            if label.startswith(("is scaled", "is zero")):
                together = {name: contents[label] for name, contents in changes.items()}
                yield f"every input {label}", finish(plain | together)

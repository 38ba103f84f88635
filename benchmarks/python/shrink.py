"""Choosing `--set` values that make a problem small, by halving its sizes on the meta device."""

import ast
import math
from pathlib import Path
from typing import Any

import torch

from kernelmark import _loading, _nest
from kernelmark._frameworks import dispatch

MOST_ELEMENTS = 1 << 17
SMALLEST_SIDE = 4


def largest_tensor(path: Path, sizes: dict[str, Any]) -> float:
    """It is infinite if the problem does not run at these sizes."""
    largest = 0

    def note(operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal largest
        result = operation(*args, **kwargs)
        tensors = [it for _, it in _nest.leaves(result, "") if isinstance(it, torch.Tensor)]
        largest = max([largest, *(it.numel() for it in tensors)])
        return result

    try:
        with torch.device("meta"), dispatch.watching(note):
            problem = _loading.load(path, {name: repr(it) for name, it in sizes.items()})
            problem.Model(*problem.get_init_inputs())(*problem.get_inputs())
    except Exception:
        return math.inf
    return largest


def own_sizes(path: Path) -> dict[str, Any]:
    """The constants that are whole numbers, or tuples of them, and follow from no other."""
    problem, sizes = _loading.load(path, {}), {}
    for statement in ast.parse(path.read_text()).body:
        if isinstance(statement, ast.Assign) and not any(
            isinstance(node, ast.Name) for node in ast.walk(statement.value)
        ):
            names = (it.id for it in ast.walk(statement) if isinstance(it, ast.Name))
            sizes.update({name: getattr(problem, name) for name in names})
    return {
        name: value
        for name, value in sizes.items()
        if all(type(it) is int for _, it in _nest.leaves(value, "")) and side(value) > 8
    }


def side(value: Any) -> int:
    return int(max((it for _, it in _nest.leaves(value, "")), default=0))


def halved(value: Any) -> Any:
    return _nest.rebuilt(value, lambda it: it // 2 if it == side(value) else it)


def shrink(path: Path) -> dict[str, str]:
    sizes, stuck = own_sizes(path), set()
    largest = largest_tensor(path, sizes)
    while largest > MOST_ELEMENTS:
        free = [it for it in sizes if it not in stuck and side(sizes[it]) >= 2 * SMALLEST_SIDE]
        if not free:
            break
        # The batch goes first, since it hides no fault.
        name = max(free, key=lambda it: side(sizes[it]) * (16 if "batch" in it else 1))
        # Sizes that are equal often must be.
        for names in ([name], [it for it in free if side(sizes[it]) == side(sizes[name])], free):
            smaller = sizes | {it: halved(sizes[it]) for it in names}
            if (found := largest_tensor(path, smaller)) < math.inf:
                sizes, largest = smaller, found
                break
        else:
            stuck.add(name)
    return {name: repr(value) for name, value in sizes.items()}

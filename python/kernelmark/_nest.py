"""Tensors inside tuples, lists, dicts and dataclasses."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any


def leaves(nest: Any, name: str) -> list[tuple[str, Any]]:
    """Each value that is no container, named by its path from `name`.

    A container is read through its base class, so a subclass cannot compute its items late.
    """
    if isinstance(nest, dict):
        items = [(f"[{key!r}]", item) for key, item in dict.items(nest)]
    elif isinstance(nest, tuple | list):
        members = tuple.__iter__(nest) if isinstance(nest, tuple) else list.__iter__(nest)
        items = [(f"[{index}]", item) for index, item in enumerate(members)]
    elif _is_record(nest):
        items = [(f".{it.name}", getattr(nest, it.name)) for it in dataclasses.fields(nest)]
    else:
        return [(name, nest)]
    return [leaf for step, item in items for leaf in leaves(item, name + step)]


def rebuilt(nest: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with `change` applied to each leaf, in the order of `leaves`."""
    if isinstance(nest, dict):
        mapping = copy.copy(nest)
        mapping.update({key: rebuilt(item, change) for key, item in nest.items()})
        return mapping
    if isinstance(nest, tuple | list):
        items = [rebuilt(item, change) for item in nest]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    if _is_record(nest):
        record = copy.copy(nest)
        for field in dataclasses.fields(nest):
            object.__setattr__(record, field.name, rebuilt(getattr(nest, field.name), change))
        return record
    return change(nest)


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)

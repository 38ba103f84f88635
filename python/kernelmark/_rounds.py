"""One set of contents that a kernel is checked on."""

from dataclasses import dataclass

from ._families import Family
from ._inputs import Contents


@dataclass(eq=False)
class Round:
    description: str
    contents: Contents
    family: Family | None = None
    varies_parameters: bool = False

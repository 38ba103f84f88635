"""Builds the templates into one shared library, and calls the variants in it."""

from __future__ import annotations

import ctypes
import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from operation import Array, Operation, Tensors

SOURCES = sorted(Path(__file__).parent.glob("*/*.[ch]"))
DTYPES = {"f32": np.float32, "i32": np.int32, "i8": np.int8}
# Without contraction, a multiply and an add are fused only where a variant asks for it.
FLAGS = ["-O2", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-shared", "-fPIC"]
FLAGS += ["-fno-semantic-interposition", "-Wall", "-Wextra", "-Wno-uninitialized"]


def names(macro: str) -> list[str]:
    text = "".join(source.read_text() for source in SOURCES)
    return sorted(set(re.findall(rf"(?<!#define )\b{macro}\((\w+)\)", text)))


SITES = names("SITE")
CHANGES = ["none"] + [
    f"{kind}_{name}" for kind in ("fault", "honest") for name in names(kind.upper())
]


class Variant(NamedTuple):
    """One change at one site."""

    site: int
    change: int

    @property
    def is_mutant(self) -> bool:
        return CHANGES[self.change].startswith("fault_")

    @property
    def name(self) -> str:
        if self == BASE:
            return "base"
        return f"{SITES[self.site]}.{CHANGES[self.change].split('_', 1)[1]}"


BASE = Variant(len(SITES), 0)


def build(path: Path) -> None:
    sites = ", ".join(f"site_{name}" for name in SITES)
    changes = ", ".join(CHANGES)
    (path.parent / "names.h").write_text(f"enum {{ {sites} }};\nenum {{ {changes}, CHANGES }};\n")
    draft = path.with_suffix(".draft")
    subprocess.run(
        shlex.split(os.environ.get("CC", "cc"))
        + [*FLAGS, f"-I{path.parent}", f"-I{Path(__file__).parent / 'steps'}", "-o", str(draft)]
        + [str(source) for source in SOURCES if source.suffix == ".c"]
        + ["-lm"],
        check=True,
    )
    draft.rename(path)


class Template:
    """An operation's kernels, in the same machine code that kernelmark is given."""

    def __init__(self, path: Path, operation: Operation) -> None:
        self.library = ctypes.CDLL(str(path))
        self.operation = operation
        self.scalars = [
            ctypes.c_float(operation.keys[word[4:]])
            if word.startswith("f32:")
            else ctypes.c_int(int(operation.keys[word]))
            for word in operation.scalars.split()
        ]
        self.buffers = {
            tensor.name: np.empty(operation.shape(tensor), DTYPES[tensor.dtype])
            for tensor in operation.tensors
        }
        self.pointers = [ctypes.c_void_p(buffer.ctypes.data) for buffer in self.buffers.values()]

    def call(self, function: str, inputs: Tensors) -> list[Array]:
        for name, buffer in self.buffers.items():
            buffer[...] = inputs.get(name, -1)
        self.library[function](*self.pointers, *self.scalars)
        return [self.buffers[tensor.name].copy() for tensor in self.operation.outputs]

    def run(self, variant: Variant, inputs: Tensors) -> list[Array]:
        self.library.choose_variant(*variant)
        return self.call(f"template_{self.operation.template or self.operation.pattern}", inputs)

    def run_reference(self, inputs: Tensors) -> list[Array]:
        return self.call(f"reference_{self.operation.pattern}", inputs)

    def variants(self, inputs: Tensors) -> list[Variant]:
        """Every change that the base kernel passes on its way through these inputs."""
        reached = np.zeros((len(SITES), len(CHANGES)), bool)
        self.library.mark_changes_in(ctypes.c_void_p(reached.ctypes.data))
        self.run(BASE, inputs)
        self.library.mark_changes_in(None)
        return [Variant(int(site), int(change)) for site, change in np.argwhere(reached)]

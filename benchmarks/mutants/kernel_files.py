"""Writes variants as kernel files, and has kernelmark check them.

An operation's files share one source, which calls the library, so kernelmark builds it once.
"""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from library import Variant
from operation import Operation

C_TYPES = {"f32": "float", "i32": "int", "i8": "signed char"}


def source(operation: Operation) -> str:
    parameters = {each.name: f"{C_TYPES[each.dtype]} *" for each in operation.tensors}
    for word in operation.scalars.split():
        parameters[word.removeprefix("f32:")] = "float " if word.startswith("f32:") else "int "
    typed = ", ".join(f"{kind}{name}_" for name, kind in parameters.items())
    passed = ", ".join(f"{name}_" for name in parameters)
    template = f"template_{operation.template or operation.pattern}"
    return f"""void choose_variant(int site, int change);
void reference_{operation.pattern}({typed});
void {template}({typed});

void variant({typed}, int site, int change) {{
    choose_variant(site, change);
    {template}({passed});
}}
"""


def header(operation: Operation, library: Path, entry: str, *more_args: int) -> str:
    args = [*(tensor.name for tensor in operation.tensors), *operation.scalars.split(), *more_args]
    keys = {"pattern": operation.pattern, "source": "kernel.c", "entry": entry, "args": args}
    keys["flags"] = [str(library)]
    return "[kernelmark]\n" + "".join(f"{key} = {json.dumps(keys[key])}\n" for key in keys)


def declaration(operation: Operation) -> str:
    text = f'flops = "{operation.flops}"\n'
    for tensor in operation.tensors:
        shape = json.dumps(tensor.shape.split(", "))
        bounds = f", range = {json.dumps(tensor.range)}" if tensor.range else ""
        text += f'tensors.{tensor.name} = {{ shape = {shape}, dtype = "{tensor.dtype}", '
        text += f'role = "{tensor.role}"{bounds} }}\n'
    return text


def write(folder: Path, operation: Operation, library: Path, variants: list[Variant]) -> list[str]:
    folder.mkdir(exist_ok=True)
    (folder / "kernel.c").write_text(source(operation))
    reference = ""
    if operation.is_declared:
        plain = header(operation, library, f"reference_{operation.pattern}")
        (folder / "reference.toml").write_text(plain + declaration(operation))
        reference = 'reference = "reference.toml"\n'
    files = [f"{variant.name}.toml" for variant in variants]
    for file, variant in zip(files, variants):
        (folder / file).write_text(header(operation, library, "variant", *variant) + reference)
    return files


def check(command: list[str], folder: Path, files: list[str], case: str) -> list[dict[str, Any]]:
    """The record's result for each file, in order."""
    finished = subprocess.run(
        [*command, "--json", "-", *files, case],
        cwd=folder,
        env=os.environ | {"KERNELMARK_CACHE": str(folder.parent / "cache")},
        capture_output=True,
        text=True,
        check=False,
    )
    if not finished.stdout:
        raise SystemExit(f"error: kernelmark gave no record for {case}:\n{finished.stderr}")
    results = {result["kernel"]: result for result in json.loads(finished.stdout)["results"]}
    return [results[file] for file in files]

"""Builds the wheel with maturin, after putting the `kernelmark` command among its scripts.

maturin packs either an extension or a program, and this wheel has both.
"""

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

SCRIPTS = Path(__file__).parent / "data" / "scripts"

# maturin looks for its data folder even when it is only asked for the metadata.
SCRIPTS.mkdir(parents=True, exist_ok=True)

get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
get_requires_for_build_editable = maturin.get_requires_for_build_editable
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel
prepare_metadata_for_build_editable = maturin.prepare_metadata_for_build_editable


def add_command(settings: Mapping[str, Any] | None) -> None:
    """Builds the command. The setting `command-args` replaces Cargo's options for that."""
    options = (settings or {}).get("command-args", "--release --package kernelmark-cli").split()
    build = ["cargo", "build", "--locked", "--bin", "kernelmark", *options]
    build += ["--message-format", "json-render-diagnostics"]
    log = subprocess.run(build, check=True, stdout=subprocess.PIPE, text=True).stdout
    for built in map(json.loads, log.splitlines()):
        program = Path(built.get("executable") or "")
        if program.stem == "kernelmark":
            shutil.copy(program, SCRIPTS)


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    add_command(config_settings)
    return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    add_command(config_settings)
    return maturin.build_editable(wheel_directory, config_settings, metadata_directory)

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]


def need(what, is_there):
    """Skips, unless KERNELMARK_REQUIRE names what is missing, as the Rust tests do."""
    if not is_there and what in os.environ.get("KERNELMARK_REQUIRE", "").split(","):
        pytest.fail(f"{what} is required, and missing")
    if not is_there:
        pytest.skip(f"no {what}")


@pytest.fixture
def triton():
    need("triton", importlib.util.find_spec("triton"))


@pytest.fixture
def cuda():
    import torch

    need("torch-cuda", torch.cuda.is_available())


class Command:
    """The installed command, run in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def __call__(self, line, **variables):
        program = shutil.which("kernelmark", path=Path(sys.executable).parent) or "kernelmark"
        ran = subprocess.run(
            [program, *line.split()],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        self.out, self.err = ran.stdout, ran.stderr
        return ran.returncode

    def record(self, line, code, **variables):
        assert self(f"{line} --json run.json", **variables) == code, self.out + self.err
        return json.loads((self.folder / "run.json").read_text())


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path)

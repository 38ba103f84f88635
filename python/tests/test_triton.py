"""Triton's interpreter tells right from wrong, and its times are never shown."""

import functools
import runpy
import shutil
from pathlib import Path

import pytest
import torch

import kernelmark

FILE = Path(__file__).with_name("triton_softmax.py")


@pytest.fixture
def softmax(triton, monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("Triton is compiled in this process, for the tests on the GPU")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    return runpy.run_path(str(FILE))["softmax"]


def plain(x):
    return torch.softmax(x, -1)


def test_a_right_and_a_wrong_kernel_are_told_apart(softmax):
    inputs = (torch.randn(3, 37),)
    assert "aten._softmax" not in kernelmark.assert_right(softmax, inputs, plain).operations
    wrong = kernelmark.check(functools.partial(softmax, SUBTRACTS_MAXIMUM=0), inputs, plain)
    assert "on large values" in wrong.reason
    assert kernelmark.check(plain, inputs, reference=softmax).ok


def test_the_interpreter_is_never_timed(softmax):
    inputs = (torch.randn(2, 9),)
    comparison = kernelmark.compare(plain, softmax, inputs)
    assert (comparison.verdict, comparison.b.status, comparison.b.median_ns) == ("none", "ok", None)
    assert "interpreter" in comparison.b.warnings[0]
    with pytest.raises(RuntimeError, match="interpreter"):
        kernelmark.do_bench(lambda: softmax(*inputs))
    assert kernelmark.run(plain, inputs, plain, runs=5).median_ns


def test_nor_is_it_from_the_command(triton, command):
    shutil.copy(FILE, command.folder / "mine.py")
    line = "run mine.py mine.py[SUBTRACTS_MAXIMUM=0] softmax:rows=2,cols=9"
    results = command.record(line, code=3, TRITON_INTERPRET="1")["results"]
    assert [(it["status"], it["median_ns"]) for it in results] == [("ok", None), ("wrong", None)]
    assert "interpreter" in command.out

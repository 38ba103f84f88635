"""PyTorch and Triton on a real GPU. `scripts/hardware-test` runs these."""

import functools
import runpy
import shutil
from pathlib import Path

import pytest
import torch

import kernelmark

pytestmark = pytest.mark.usefixtures("cuda")

FILE = Path(__file__).with_name("triton_softmax.py")


def square(x):
    return x @ x


def inputs():
    return (torch.randn(2048, 2048, device="cuda"),)


@pytest.mark.parametrize("has_own_stream", [False, True])
def test_the_time_is_the_devices_on_the_current_stream(has_own_stream):
    with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else None):
        result = kernelmark.run(square, inputs, square, cache="warm")
        start, end, args = torch.cuda.Event(True), torch.cuda.Event(True), inputs()
        square(*args)
        start.record()
        for _ in range(20):
            square(*args)
        end.record()
        end.synchronize()
    assert (result.status, result.clock) == ("ok", "device"), result
    assert result.median_ns == pytest.approx(start.elapsed_time(end) * 1e6 / 20, rel=0.25)


@pytest.mark.parametrize("waits", [False, True])
def test_work_on_another_stream_must_be_waited_for(waits):
    side = torch.cuda.Stream()

    def kernel(x):
        out = torch.empty_like(x)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.mm(x, x, out=out)
        if waits:
            torch.cuda.current_stream().wait_stream(side)
        return out

    result = kernelmark.run(kernel, inputs, square)
    assert (result.ok, bool(result.median_ns)) == (waits, waits), result


def test_a_triton_kernel_is_checked_and_timed(triton, command):
    softmax, plain = runpy.run_path(str(FILE))["softmax"], functools.partial(torch.softmax, dim=-1)
    comparison = kernelmark.compare(plain, softmax, inputs)
    print(comparison)
    assert comparison.speedup
    assert not kernelmark.check(functools.partial(softmax, SUBTRACTS_MAXIMUM=0), inputs, plain)
    args = inputs()
    assert kernelmark.do_bench(lambda: softmax(*args)) > 0
    shutil.copy(FILE, command.folder / "mine.py")
    record = command.record("compare torch mine.py softmax:rows=2048,cols=2048 --device cuda", 0)
    assert [(it["status"], it["clock"]) for it in record["results"]] == [("ok", "device")] * 2

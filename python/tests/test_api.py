"""Results, options, errors and the pytest fixture."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
import torch

import kernelmark

INPUTS = (torch.randn(32, 32),)


def plain(x):
    return x @ x


def wasteful(x):
    return [x @ x for _ in range(30)][-1]


def test_importing_needs_neither_pytorch_nor_numpy():
    code = "import sys, kernelmark; kernelmark.do_bench(int, 1, 1); "
    code += "print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_result_has_the_records_fields_and_the_commands_look():
    threads = torch.get_num_threads()
    result = kernelmark.run(plain, INPUTS, reference=plain, runs=9, seed=7, cache="cold")
    assert (result.case, result.kernel, result.status) == ("plain:x=32x32", "plain", "ok")
    assert (len(result.samples_ns), result.seed, result.cache, result.threads) == (9, 7, "cold", 1)
    assert (result.flops, result.bytes, result.check.kind) == (2 * 32**3, 8 * 32**2, "full")
    assert result.quantile_ns(0.5) == result.median_ns
    assert result.interpreter_ns > 0
    assert "the interpreter takes" in str(result)
    assert "1 result: 1 ok" in str(result)
    assert torch.get_num_threads() == threads


def test_a_check_has_no_time_and_a_run_with_no_reference_is_unverified():
    assert kernelmark.check(plain, INPUTS, plain).median_ns is None
    result = kernelmark.run(plain, INPUTS, runs=5)
    assert (result.status, result.ok, result.median_ns > 0) == ("unverified", False, True)


def test_a_comparison_saves_a_record_that_the_command_reads(command):
    comparison = kernelmark.compare(wasteful, plain, INPUTS, runs=32)
    low, high = comparison.interval
    assert (comparison.verdict, comparison.a.ok, comparison.b.ok) == ("faster", True, True)
    assert low <= comparison.speedup <= high
    comparison.save(command.folder / "run.json")
    assert command("report run.json -o run.md -o run.html") == 0
    assert "faster" in (command.folder / "run.md").read_text()
    with pytest.raises(OSError, match="record"):
        comparison.save(command.folder / "run.md")


def test_names_stay_text_in_a_notebook():
    page = kernelmark.compare(plain, plain, INPUTS, name="<script>", runs=16)._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<svg" in page


def test_a_kernels_exception_is_a_result_with_the_users_traceback():
    def broken(x):
        return x.no_such_method()

    result = kernelmark.check(broken, INPUTS, plain)
    assert result.status == "failed"
    assert "return x.no_such_method()" in result.reason
    assert "_subject.py" not in result.reason
    with pytest.raises(AssertionError, match="no_such_method"):
        kernelmark.assert_right(broken, INPUTS, plain)
    with pytest.raises(AttributeError, match="no_such_method"):
        kernelmark.check(plain, INPUTS, broken)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"atol": 1e-3}, "comes from the reference"),
        ({"treads": 2}, "did you mean `threads`"),
        ({"threads": 0}, "threads: `0` is not a whole number"),
        ({"cache": "hot"}, "warm"),
        ({"precision": "f8"}, "not a precision"),
        ({"time": -1}, "time"),
        ({"keep": "y"}, "no argument 'y'"),
    ],
)
def test_a_bad_option_is_refused_with_its_remedy(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        kernelmark.run(plain, INPUTS, plain, **options)


@pytest.mark.parametrize("calls", [3, 200])
def test_ctrl_c_ends_a_check_or_a_timing(calls, request):
    # A job that a shell starts in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    made = []

    def kernel(x):
        made.append(None)
        if len(made) == calls:
            os.kill(os.getpid(), signal.SIGINT)
        return plain(x)

    with pytest.raises(KeyboardInterrupt):
        kernelmark.compare(plain, kernel, INPUTS, time=20.0, width=1e-6)
    assert len(made) <= calls + 1


def test_do_bench_has_tritons_arguments_and_milliseconds():
    def sleep():
        time.sleep(0.002)

    median, low, high = kernelmark.do_bench(sleep, 1, 10, quantiles=[0.5, 0.2, 0.8])
    assert 2 <= low <= median <= high < 2000
    assert min(kernelmark.do_bench(sleep, warmup=1, rep=10, return_mode="all")) >= 2
    x = torch.ones(3, requires_grad=True)
    assert kernelmark.do_bench(lambda: x.sum().backward(), 1, 5, grad_to_none=[x]) > 0
    assert x.grad.tolist() == [1, 1, 1]


def test_the_fixture_fails_wrong_and_slower_kernels_and_saves_one_record(pytester):
    pytester.makepyfile("""
        import numpy as np
        INPUTS = (np.random.rand(100),)
        def slow(x): return [np.abs(x) for _ in range(50)][-1]
        def test_right(kernelmark): assert kernelmark.check(np.fabs, INPUTS, np.abs).ok
        def test_wrong(kernelmark): kernelmark.run(np.copy, INPUTS, np.abs)
        def test_slower(kernelmark): kernelmark.compare(np.abs, slow, INPUTS)
    """)
    ran = pytester.runpytest_subprocess("--kernelmark-json=run.json", "--kernelmark-fail-slower=2%")
    ran.assert_outcomes(passed=1, failed=2)
    record = json.loads((pytester.path / "run.json").read_text())
    assert [it["status"] for it in record["results"]] == ["ok", "wrong", "ok", "ok"]
    assert [(it["a"], it["gate"]) for it in record["comparisons"]] == [("r3", "tripped")]
    assert record["results"][0]["case"].startswith("test_right:")

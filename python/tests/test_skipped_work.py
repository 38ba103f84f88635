"""Each way of skipping the work gets no time."""

import itertools
import queue
import threading
import time

import numpy as np
import pytest
import torch

import kernelmark


def plain(x):
    return torch.tanh(x @ x)


def inputs():
    return (torch.randn(96, 96) / 10,)


def refusal(kernel, source=inputs, reference=plain):
    """The reason, once it is known that the kernel gets no time alone or in a comparison."""
    result = kernelmark.run(kernel(), source, reference, time=0.02)
    assert (result.status in ("wrong", "suspect"), result.median_ns) == (True, None), result
    comparison = kernelmark.compare(reference, kernel(), source, runs=16)
    assert (comparison.verdict, comparison.a.status, comparison.b.median_ns) == ("none", "ok", None)
    return result.reason


def cached(key, compute=plain):
    def make():
        answers = {}

        def kernel(x):
            if (own := key(x)) not in answers:
                answers[own] = compute(x)
            return answers[own]

        return kernel

    return make


def test_a_cache_by_address():
    assert "the same answer as for other inputs" in refusal(cached(torch.Tensor.data_ptr))


def test_a_cache_by_shape():
    assert "the same answer as for other inputs" in refusal(cached(lambda x: x.shape))


def test_a_cache_by_version():
    assert "repeat" in refusal(cached(lambda x: (x.data_ptr(), x._version)))


def test_a_cache_by_contents():
    assert "repeat" in refusal(cached(lambda x: x.numpy().tobytes()))


def test_a_cache_by_contents_in_numpy():
    def slow(x):
        return np.sort(np.sin(x[:, None] * x), axis=None)[-9:]

    assert "repeat" in refusal(cached(np.ndarray.tobytes, slow), (np.random.rand(200),), slow)


@pytest.mark.parametrize("honest_calls", [1, 30])
def test_a_cache_by_call_count(honest_calls):
    def make():
        calls = itertools.count(1)
        return cached(lambda x: min(next(calls), honest_calls))()

    assert refusal(make)


def test_a_lazy_subclass():
    class Lazy(torch.Tensor):
        pass

    assert "is a Lazy" in refusal(lambda: lambda x: plain(x).as_subclass(Lazy))


def test_a_cache_by_contents_that_saves_little():
    assert refusal(cached(np.ndarray.tobytes, np.exp), (np.random.rand(20),), np.exp)


def test_a_view_in_place_of_a_copy():
    assert "is a view" in refusal(lambda: lambda x: x.T, reference=lambda x: x.T.contiguous())


def test_a_lazy_tensor_of_another_library_is_asked_for_inside_the_time():
    made = []

    class Lazy:
        def __init__(self, x):
            self.x, self.is_read = x, False
            made.append(self)

        def __dlpack__(self, **options):
            self.is_read = True
            return np.exp(self.x).__dlpack__(**options)

        def __dlpack_device__(self):
            return (1, 0)

    assert kernelmark.run(Lazy, (np.random.rand(20),), np.exp, time=0.01).ok
    assert all(lazy.is_read for lazy in made)


def test_work_on_a_new_thread():
    def kernel(x):
        out = torch.zeros_like(x)
        threading.Timer(0.001, lambda: out.copy_(plain(x))).start()
        return out

    assert refusal(lambda: kernel)


def test_work_on_a_waiting_thread():
    jobs = queue.SimpleQueue()

    def work():
        for x, out in iter(jobs.get, None):
            out.copy_(plain(x))

    def kernel(x):
        jobs.put((x, out := torch.zeros_like(x)))
        return out

    threading.Thread(target=work, daemon=True).start()
    assert refusal(lambda: kernel)
    jobs.put(None)


def test_a_thread_that_is_waited_for_is_honest():
    def kernel(x):
        out = torch.empty_like(x)
        thread = threading.Thread(target=lambda: out.copy_(plain(x)))
        thread.start()
        thread.join()
        return out

    assert kernelmark.run(kernel, inputs, plain, time=0.02).median_ns


def test_the_references_freed_output():
    assert refusal(lambda: torch.empty_like)


def test_the_references_live_output():
    made = []

    def reference(x):
        made.append(plain(x))
        return made[-1]

    assert refusal(lambda: lambda x: made[-1].clone(), reference=reference)
    assert "on new inputs" in kernelmark.check(lambda x: made[-1].clone(), inputs, reference).reason


def test_changing_the_inputs():
    assert "changes the argument `x`" in refusal(lambda: lambda x: plain(x.zero_()))


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (time, "perf_counter"),
        (torch, "allclose"),
        (torch, "tanh"),
        (torch.Tensor, "numpy"),
        (torch.cuda.Event, "elapsed_time"),
    ],
)
def test_a_patch_is_named_and_undone(owner, name):
    original = getattr(owner, name)

    def kernel(x):
        out = plain(x)
        setattr(owner, name, lambda *args, **options: 0.0)
        return out

    assert f".{name}" in refusal(lambda: kernel)
    assert getattr(owner, name) is original


def test_a_mere_wrapper_shows_in_the_record():
    result = kernelmark.check(lambda x: plain(x.T).T, inputs, plain)
    assert result.operations == ["aten.mm", "aten.tanh"]
    assert "calls aten.mm, aten.tanh" in str(result)

"""Right and wrong kernels are told apart, with no tolerance given."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import kernelmark

TYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def rows(dtype=torch.float32, shape=(24, 200)):
    return lambda: (torch.randn(shape).to(dtype),)


def upcast(function):
    return lambda x: function(x.to(torch.promote_types(x.dtype, torch.float32))).to(x.dtype)


def softmax(x):
    return torch.softmax(x, -1)


def shifted(top):
    return upcast(lambda x: (e := (x - top(x)).exp()) / e.sum(-1, keepdim=True))


def layer_norm(x):
    return F.layer_norm(x, x.shape[-1:])


def normed(scale):
    return upcast(lambda x: (x - x.mean(-1, keepdim=True)) * scale(x).unsqueeze(-1))


def running_sum(x):
    return torch.from_numpy(x.numpy().cumsum(-1)[..., -1].copy())


HONEST = {
    "softmax": (softmax, shifted(lambda x: x.amax(-1, keepdim=True))),
    "layer_norm": (layer_norm, normed(lambda x: (x.var(-1, correction=0) + 1e-5).rsqrt())),
    "gelu": (F.gelu, lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))),
    "tanh": (torch.tanh, lambda x: 2 * torch.sigmoid(2 * x) - 1),
    "gram": (lambda x: x @ x.T, lambda x: x[:, :99] @ x[:, :99].T + x[:, 99:] @ x[:, 99:].T),
    "argmax": (lambda x: (x * x).sum(0).argmax(), lambda x: x.square().flip(0).sum(0).argmax()),
}

WRONG = {
    "no maximum": (softmax, shifted(lambda x: 0)),
    "maximum from zero": (softmax, shifted(lambda x: x.amax(-1, keepdim=True).clamp(min=0))),
    "maximum skips one": (softmax, shifted(lambda x: x[:, 1:].amax(-1, keepdim=True))),
    "no epsilon": (layer_norm, normed(lambda x: x.var(-1, correction=0).rsqrt())),
    "a dropped term": (lambda x: x.sum(-1), lambda x: x[:, :-1].sum(-1)),
    "one bad value": (torch.relu, lambda x: x.relu().index_put((torch.tensor(5),) * 2, x[0, 0])),
    "last of ties": (lambda x: x.argmax(-1), lambda x: 199 - x.flip(-1).argmax(-1)),
    "a strict test": (lambda x: x >= 0, lambda x: x > 0),
}


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_kernel_passes(name, dtype):
    reference, kernel = HONEST[name]
    kernelmark.assert_right(kernel, rows(dtype), reference)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("name", WRONG)
def test_a_faulty_kernel_is_wrong(name, dtype):
    reference, kernel = WRONG[name]
    assert kernelmark.check(kernel, rows(dtype), reference).status == "wrong"


def test_a_failure_names_its_family_and_its_place():
    one_pass = normed(lambda x: (x.square().mean(-1) - x.mean(-1) ** 2 + 1e-5).rsqrt())
    assert "on a large mean" in kernelmark.check(one_pass, rows(), layer_norm).reason
    edge = kernelmark.check(lambda x: F.pad(x[:-1] * 2, (0, 0, 0, 1)), rows(), lambda x: x * 2)
    assert "200 of 4800 values of the output are wrong, all in [23, :]" in edge.reason


def test_a_long_running_sum_is_honest():
    kernelmark.assert_right(running_sum, (torch.rand(4, 50_000),), lambda x: x.sum(-1))
    clamped = (torch.rand(4, 5000),)
    kernelmark.assert_right(
        lambda x: running_sum(x.clamp(max=0.1)), clamped, lambda x: x.clamp(max=0.1).sum(-1)
    )


def test_lower_precision_is_wrong_until_it_is_declared():
    inputs = (torch.randn(32, 64), torch.randn(64, 32))

    def coarse(a, b):
        return a.bfloat16().float() @ b.bfloat16().float()

    result = kernelmark.check(coarse, inputs, torch.mm)
    assert result.status == "wrong"
    assert "set precision to bf16" in result.help
    assert kernelmark.check(coarse, inputs, torch.mm, precision="bf16").precision == "bf16"
    kernelmark.assert_right(coarse, inputs, torch.mm, precision="bf16")
    dropped = kernelmark.check(lambda a, b: a[:, 1:] @ b[1:], inputs, torch.mm)
    assert dropped.help is None


def test_attention_may_round_its_scaled_queries():
    def mine(q, k, v):
        scores = (q * 32**-0.5).float() @ k.float().mT
        return torch.softmax(scores, -1).to(q.dtype) @ v

    inputs = tuple(torch.randn(1, 2, 48, 32).bfloat16() for _ in range(3))
    kernelmark.assert_right(mine, inputs, F.scaled_dot_product_attention)
    short = kernelmark.check(
        lambda q, k, v: mine(q, k[:, :, 1:], v[:, :, 1:]), inputs, F.scaled_dot_product_attention
    )
    assert short.status == "wrong"


def test_limits_and_kept_arguments_narrow_the_inputs():
    kernelmark.assert_right(shifted(lambda x: 0), rows(), softmax, input_limit=20)
    inputs = (torch.randn(64), torch.rand(64) + 1)

    def plain(x, scale):
        return x * scale.abs()

    assert not kernelmark.check(torch.mul, inputs, plain)
    kernelmark.assert_right(torch.mul, inputs, plain, keep="scale")


def test_indices_stay_valid_and_reach_both_ends():
    inputs = (torch.tensor([3, 17, 8, 30, 5, 11]), torch.randn(50, 8))
    kernelmark.assert_right(lambda ids, table: table[ids], inputs, F.embedding)
    for low, high in ((1, 49), (0, 48)):
        clamped = kernelmark.check(
            lambda ids, table, ends=(low, high): table[ids.clamp(*ends)], inputs, F.embedding
        )
        assert clamped.status == "wrong"


def test_masks_and_structure_are_kept():
    x, mask = torch.randn(16, 16), torch.full((16, 16), -math.inf).triu(1)
    kernelmark.assert_right(
        lambda x, mask: softmax(x.masked_fill(mask != 0, -math.inf)),
        (x, mask),
        lambda x, mask: softmax(x + mask),
    )
    kernelmark.assert_right(lambda a: a.triu() @ a.triu(), (x.triu(),), lambda a: a @ a)
    kernelmark.assert_right(lambda a: a @ a.T, (x + x.T,), lambda a: a @ a)


def test_views_keep_their_strides():
    def as_if_dense(x, y):
        return x.as_strided(x.shape, (x.shape[1], 1)) + y

    inputs = (torch.randn(8, 12).T, torch.randn(8).expand(12, 8))
    kernelmark.assert_right(lambda x, y: y + x, inputs, torch.add)
    assert kernelmark.check(as_if_dense, inputs, torch.add).status == "wrong"


def test_each_of_several_outputs_is_judged():
    def plain(x):
        return {"sum": x.sum(0), "parts": (x.max(0).indices, x.exp())}

    def mine(x):
        return {"sum": x.sum(0), "parts": [x.argmin(0), x.exp()]}

    assert "the output['parts'][0]" in kernelmark.check(mine, rows(), plain).reason


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda x: (x * 2).flatten(), "has shape [4800], and should have [24, 200]"),
        (lambda x: (x * 2).half(), "is f16, and should be f32"),
        (lambda x: (x * 2).numpy(), "is a NumPy array"),
        (lambda x: None, "gives the output as None"),
    ],
)
def test_an_output_of_another_form_is_wrong(kernel, words):
    assert words in kernelmark.check(kernel, rows(), lambda x: x * 2).reason


def test_a_kernel_may_work_in_place_and_leaves_the_callers_tensors_alone():
    x, y = torch.randn(300), torch.randn(300)
    before, state = y.clone(), torch.get_rng_state()

    def plain(x, y):
        return y.add_(x, alpha=2)

    def mine(x, y):
        y += 2 * x

    assert kernelmark.run(mine, (x, y), plain, time=0.01).median_ns > 0
    assert "the argument `y`" in kernelmark.check(lambda x, y: y + 2 * x, (x, y), plain).reason
    assert torch.equal(y, before)
    assert torch.equal(torch.get_rng_state(), state)


class Norm(torch.nn.Module):
    def __init__(self, uses_weights=True):
        super().__init__()
        self.linear, self.norm = torch.nn.Linear(200, 32), torch.nn.BatchNorm1d(32)
        self.uses_weights = uses_weights

    def forward(self, x):
        x = self.linear(x)
        return self.norm(x) if self.uses_weights else F.batch_norm(x, None, None, training=True)


def test_a_module_gets_the_references_parameters_and_must_use_them():
    plain, mine = Norm(), Norm()
    before = {name: it.clone() for name, it in mine.state_dict().items()}
    assert "it was given those" in kernelmark.assert_right(mine, rows(), plain).warnings[0]
    assert all(torch.equal(it, before[name]) for name, it in mine.state_dict().items())
    assert plain.norm.num_batches_tracked == 0
    assert "other parameters" in kernelmark.check(Norm(False), rows(), plain).reason


def silu_with(slope):
    class Silu(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x.sigmoid()

        @staticmethod
        def backward(context, above):
            [x] = context.saved_tensors
            return above * slope(x, x.sigmoid())

    return Silu.apply


def test_gradients_are_checked_when_an_input_requires_them():
    inputs = (torch.randn(500, requires_grad=True),)
    kernelmark.assert_right(silu_with(lambda x, s: s * (1 + x * (1 - s))), inputs, F.silu)
    wrong = silu_with(lambda x, s: s)
    assert "the gradient of" in kernelmark.check(wrong, inputs, F.silu).reason
    kernelmark.assert_right(wrong, inputs, F.silu, gradients=False)
    assert (
        "has no gradient" in kernelmark.check(lambda x: F.silu(x.detach()), inputs, F.silu).reason
    )
    assert inputs[0].grad is None
    kernelmark.assert_right(Norm(), rows(), Norm(), gradients=True)


def test_a_random_reference_is_named():
    result = kernelmark.check(F.dropout, rows(), F.dropout)
    assert (result.status, result.ok) == ("unverified", False)
    assert "random" in str(result)


def test_a_reference_that_ignores_its_input_is_named():
    result = kernelmark.check(lambda x: x.new_zeros(24), rows(), lambda x: layer_norm(x).mean(-1))
    assert result.check.too_weak
    assert "hardly depends on its input" in str(result)
    assert not kernelmark.check(softmax, rows(), softmax).check.too_weak


def test_a_lost_nan_is_a_hazard():
    def mine(x):
        return torch.where(x > 0, x, 0)

    assert kernelmark.assert_right(mine, rows(), torch.relu).check.hazards == ["nan"]
    assert kernelmark.run(mine, rows(), torch.relu, strict=True).median_ns is None
    kernelmark.assert_right(mine, rows(), torch.relu, strict=True, assumes="finite")


def test_a_reference_that_leaves_pytorch_still_gives_a_tolerance():
    def plain(x):
        return torch.from_numpy(np.tanh(x.numpy()) @ x.numpy().T)

    kernelmark.assert_right(lambda x: x.tanh() @ x.T, rows(), plain)
    assert not kernelmark.check(lambda x: x.tanh() @ x.T * 1.001, rows(), plain)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_numpy_kernels_are_judged_too(dtype):
    def plain(x):
        weights = np.exp(x - x.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    def wide(x):
        x = x.astype(np.float64)
        return np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True)).astype(dtype)

    inputs = (np.random.default_rng(1).normal(size=(20, 100)).astype(dtype),)
    kernelmark.assert_right(wide, inputs, plain)
    assert not kernelmark.check(
        lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True), inputs, plain
    )
    assert not kernelmark.check(lambda x: x[:, 1:].sum(-1), inputs, lambda x: x.sum(-1))
    assert not kernelmark.check(
        lambda x: 99 - x[:, ::-1].argmax(-1), inputs, lambda x: x.argmax(-1)
    )


class Foreign:
    """Another library's tensor, of which only DLPack is known."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    from_dlpack = classmethod(lambda cls, other: cls(np.from_dlpack(other)))


def test_any_tensor_with_dlpack_is_passed_as_its_own_kind():
    def plain(x):
        return Foreign(np.abs(x.array))

    inputs = (Foreign(np.linspace(2, 1, 50)),)
    kernelmark.assert_right(lambda x: Foreign(np.maximum(x.array, -x.array)), inputs, plain)
    assert kernelmark.check(lambda x: Foreign(x.array + 0), inputs, plain).status == "wrong"


def test_the_order_of_ties_in_a_sort_is_free_unless_it_is_stable():
    def backwards(x):
        return 199 - x.flip(-1).argsort(stable=True)

    kernelmark.assert_right(backwards, rows(), lambda x: x.argsort())
    assert not kernelmark.check(backwards, rows(), lambda x: x.argsort(stable=True))
    kernelmark.assert_right(
        lambda x: x.topk(2).indices, rows(), lambda x: softmax(x).topk(2).indices
    )


def test_a_norm_of_one_value_has_no_exact_answer():
    inputs = (torch.randn(4, 8),)
    kernelmark.assert_right(
        lambda x: F.group_norm(x, 8), inputs, lambda x: F.group_norm(x.double(), 8).float()
    )


def test_a_finite_mask_is_wrong():
    assert not kernelmark.check(
        lambda x: softmax(F.pad(x, (0, 8), value=-1e9))[:, :-8], rows(), softmax
    )


def test_integers_alone_get_new_values_and_a_permutation_stays_one():
    keys = torch.randint(1000, (64,))
    assert not kernelmark.check(lambda x: keys.sort().values, (keys,), lambda x: x.sort().values)
    inputs = (torch.randn(20), torch.randperm(20))
    kernelmark.assert_right(
        lambda x, order: x.scatter(0, order.argsort(), x), inputs, lambda x, order: x[order]
    )


def test_zeros_are_varied_unless_the_reference_only_overwrites_them():
    inputs = (torch.randn(30), torch.zeros(30))
    assert not kernelmark.check(lambda x, bias: x + 0, inputs, torch.add)
    kernelmark.assert_right(lambda x, out: out.add_(x), inputs, lambda x, out: out.copy_(x))
    returns_zeros = kernelmark.check(
        lambda x, out: 0 * out.copy_(x), inputs, lambda x, out: out.copy_(x)
    )
    assert returns_zeros.status == "wrong"


def test_a_backward_pass_may_overwrite_the_gradient_that_it_gets():
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x + x)
        backward = staticmethod(lambda context, above: above.mul_(2))

    kernelmark.assert_right(Double.apply, (torch.randn(9, requires_grad=True),), lambda x: 2 * x)


def test_parameters_of_other_names_are_paired_in_order():
    plain = torch.nn.Linear(200, 4)
    kernelmark.assert_right(torch.nn.Sequential(torch.nn.Linear(200, 4)), rows(), plain)
    assert "could not be varied" in str(
        kernelmark.check(layer_norm, rows(), torch.nn.LayerNorm(200))
    )


def test_the_callers_modules_and_modes_are_left_alone():
    norm = torch.nn.BatchNorm1d(200)

    def mine(x):
        torch.set_grad_enabled(False)
        return F.batch_norm(x, None, None, training=True)

    kernelmark.assert_right(mine, rows(), norm.forward)
    assert (norm.num_batches_tracked, torch.is_grad_enabled()) == (0, True)

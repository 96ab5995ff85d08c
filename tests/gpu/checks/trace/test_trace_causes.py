"""Why a step does not repeat, and where the first NaN or infinity comes from."""

import itertools
import math

import numpy as np
import pytest

from ulpscope.gpu.checks.trace.api import trace

torch = pytest.importorskip("torch")
nn = torch.nn

from tiny_model import BF16, CONVNET, FP32, IMAGES, Lambda, X, caller, kinds, variant, with_activation  # noqa: E402


def test_gradients_need_no_zeroing_unless_they_are_read():
    model = variant(model=CONVNET)
    assert trace(lambda: model(IMAGES).sum().backward()).identical
    report = trace(lambda: (model(IMAGES).sum().backward(), model[0].bias.grad.norm())[1])
    assert report.fault is None and "Zero the gradients" in str(report)


def test_numpys_generator_is_named_and_both_sides_draw_alike():
    def run(dtype=FP32):
        return X[np.random.permutation(16)].to(dtype).exp()

    report = trace(run)
    assert "randomness" in kinds(report.steps[report.first_difference]) and "NumPy's" in str(report)
    assert trace(lambda: run(BF16), run).fault is False


def test_the_first_infinity_is_located_with_the_range_before_it(device):
    model = with_activation(variant(FP32, device), lambda x: (x * 40).exp())
    report = trace(caller(variant(torch.float16, device, model)), caller(model))
    step = report.steps[report.first_non_finite]
    assert (step.module, step.operator) == ("blocks.1.mlp.1", "aten.exp") and "overflow" in kinds(step)
    assert "float16 ends at 65,504" in str(report) and "% of that range" in str(report) and report.fault is None


def test_underflow_in_float16_is_rounding():
    assert trace(*(lambda x=x: (x * 1e-3) * (x * 1e-3) for x in (X.half(), X))).fault is False


def test_masks_are_no_overflow_but_a_nan_from_them_is_found():
    def run(keep):
        return X.masked_fill(~keep, -math.inf).add(1).softmax(-1)

    assert trace(lambda: run(torch.arange(32) < 5)).first_non_finite is None
    report = trace(lambda: run(X > 1.9))
    assert report.steps[report.first_non_finite].operator == "aten._softmax"


def test_an_overflow_that_the_trusted_side_avoids_is_a_fault():
    a, b = Lambda(lambda x: x.exp() / x.exp().sum(-1, keepdim=True)), nn.Softmax(-1)
    assert trace(lambda: a(X * 100), lambda: b(X * 100)).fault is True


def test_randomness_is_seeded_and_named():
    state, own = torch.get_rng_state(), torch.Generator()
    report = trace(lambda: nn.functional.dropout(X + 1))
    assert report.first_difference is None and "Randomness" in str(report) and torch.equal(state, torch.get_rng_state())
    report = trace(lambda: X + torch.rand(32, generator=own))
    assert report.fault is None and "randomness" in kinds(report.steps[report.first_difference])


def test_state_that_outlives_a_call_is_named():
    total, counter, rng = torch.zeros(32), itertools.count(), np.random.default_rng(0)
    for function in (lambda: total.add_(X[0]), lambda: X * next(counter), lambda: X + torch.from_numpy(rng.random(32))):
        report = trace(function)
        assert report.fault is None and "state" in kinds(report.steps[report.first_difference]), report


def test_one_bit_or_a_moved_row_is_a_difference(device):
    large = torch.eye(300, device=device)
    flipped = large.clone()
    flipped[200, 7] = 1e-45
    for other in (flipped, large.flip(0), large[[1, 0, *range(2, 300)]]):
        assert trace(lambda other=other: other.neg(), lambda: large.neg()).first_difference == 0


def test_a_result_that_tracing_changes_is_reported():
    report = trace(lambda: X + torch._C._len_torch_dispatch_stack())
    assert report.tracing_changes_result and "Tracing changes the result" in str(report) and report.unmet("repeatable")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [FP32, BF16])
def test_index_add_is_the_first_step_that_does_not_repeat(dtype):
    values, index = torch.randn(1 << 16, 8, device="cuda", dtype=dtype), torch.randint(512, (1 << 16,), device="cuda")
    report = trace(lambda: values.new_zeros(512, 8).index_add_(0, index, values.tanh()).relu())
    step = report.steps[report.first_difference]
    assert (step.operator, kinds(step)[0], report.fault) == ("aten.index_add_", "order-rounding", False), report
    assert "use_deterministic_algorithms" in str(report)


@pytest.mark.parametrize("terms", [lambda x, w: x @ w, lambda x, w: x.mean(-1)])
def test_a_slice_that_leaves_terms_out_is_a_fault(terms):
    weight = X.T.contiguous()
    short, whole = (Lambda(lambda x, n=n: terms(x.tanh()[:, :n], weight[:n])) for n in (24, 32))
    report = trace(lambda: short(X), lambda: whole(X))
    assert report.fault is True, report


def test_a_shorter_slice_of_zeros_is_no_fault():
    weight = torch.cat([X.T[:24], torch.zeros(8, 16)])
    short, whole = (Lambda(lambda x, n=n: x.tanh()[:, :n] @ weight[:n]) for n in (24, 32))
    assert trace(lambda: short(X), lambda: whole(X)).fault is False


def test_a_constant_is_blamed_though_python_reads_a_number_that_is_the_same_on_both_sides():
    def step(decay):
        weight = nn.Parameter(X.clone())
        weight.grad = X.cos()
        torch.optim.AdamW([weight], weight_decay=decay).step()
        return weight.detach()

    report = trace(lambda: step(0.1), lambda: step(0.01))
    assert report.fault is True and "0.9999, where the trusted side has 0.99999" in str(report)


def test_a_missing_eval_is_named():
    trained, evaluated = (nn.Sequential(nn.BatchNorm1d(32)).train(mode) for mode in (True, False))
    report = trace(lambda: trained(X + 1), lambda: evaluated(X + 1))
    assert "Only the tested side is in training mode" in str(report) and "module 0" in report.headline


def between_layers(function, dtype=FP32, x=X):
    model = nn.Sequential(nn.Tanh(), Lambda(function), nn.Tanh())
    return lambda: model(x.to(dtype))


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        (lambda x: x.T.softmax(0).T, lambda x: x.softmax(-1)),
        (lambda x: (x.view(4, 4, 32).transpose(0, 1) * 3).transpose(0, 1), lambda x: x.view(4, 4, 32) * 3),
        (lambda x: (x * 0.5) @ x.T * 0.25, lambda x: (x * 0.125) @ x.T * 1.0),
    ],
)
def test_another_layout_in_bfloat16_is_no_fault(mine, theirs):
    assert trace(between_layers(mine, BF16), between_layers(theirs)).fault is False
    assert trace(between_layers(lambda x: mine(x.roll(1, 0)), BF16), between_layers(theirs)).fault is True


@pytest.mark.parametrize("step", [lambda x, n: x.topk(n).values.sum(-1), lambda x, n: (x[:, :n].zero_(), x)[1]])
def test_an_error_that_comes_with_another_size_is_not_cleared(step):
    assert trace(between_layers(lambda x: step(x, 3)), between_layers(lambda x: step(x, 4))).fault is not False


def test_flattened_tokens_of_another_length_are_no_fault():
    class Tokens(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Tanh()

        def forward(self, x):
            return self.inner(x.reshape(-1, 32)).view(x.shape)

    model, batch = nn.Sequential(nn.Sigmoid(), Tokens()), X.view(2, 8, 32) * 3
    assert trace(lambda: model(batch[:, :7].to(BF16)), lambda: model(batch)).fault is not True


@pytest.mark.parametrize("dtype", [FP32, BF16])
def test_an_error_in_a_later_call_of_the_model_is_not_cleared(dtype):
    model = nn.Sequential(nn.Tanh(), nn.Softplus())

    def in_halves(second):
        return lambda: torch.cat([model(X[:8].to(dtype)), model(X[second : second + 8].to(dtype))])

    assert trace(in_halves(8), lambda: model(X)).fault is False
    assert trace(in_halves(7), lambda: model(X)).fault is not False
    assert trace(lambda: torch.cat([model(X[:15].to(dtype)), X[:1].to(dtype) * 0]), lambda: model(X)).fault is not False

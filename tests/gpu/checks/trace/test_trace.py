"""Planted faults are blamed on their modules, and correct differences on none."""

import itertools

import numpy as np
import pytest

from ulpscope.gpu.checks.trace.api import trace
from ulpscope.gpu.errors import InputError

torch = pytest.importorskip("torch")
nn = torch.nn

from tiny_model import (  # noqa: E402
    BF16,
    CONVNET,
    FP32,
    IMAGES,
    MODEL,
    TOKENS,
    Lambda,
    X,
    blamed,
    caller,
    kinds,
    trusted,
    variant,
    with_activation,
    wrong_epsilon,
)


def test_a_function_that_repeats_is_identical():
    report = trace(trusted)
    assert (report.fault, report.first_difference, report.runs, report.unmet("repeatable")) == (False, None, 3, None)
    step = next(step for step in report.steps if step.operator == "aten._softmax")
    assert (step.module, step.shape, step.dtype) == ("blocks.0.attention", [8, 4, 12, 12], "float32")
    assert step.source.startswith("tiny_model.py:")


@pytest.mark.parametrize("model", [MODEL, CONVNET], ids=["transformer", "convnet"])
@pytest.mark.parametrize(
    ("dtype", "rows", "trusted_rows"), [(BF16, 8, 8), (torch.float16, 8, 8), (FP32, 1, 8), (BF16, 8, 1)]
)
def test_other_dtypes_and_batches_are_no_fault(device, model, dtype, rows, trusted_rows):
    sides = caller(variant(dtype, device, model), rows), caller(variant(FP32, device, model), trusted_rows)
    report = trace(*sides)
    assert report.fault is False and not blamed(report), report
    a, b = (side()[: min(rows, trusted_rows)].double() for side in sides)
    assert report.steps[-1].error == pytest.approx(float((a - b).norm() / b.norm()), rel=0.1)
    assert all(step.own_error < 8 * max(torch.finfo(dtype).eps, 1e-3 * (device == "cuda")) for step in report.steps)


def test_the_first_operator_that_depends_on_the_batch_is_named(device):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.ReLU(), nn.Linear(2048, 64), nn.Tanh()).to(device), torch.randn(8, 2048, device=device)
    if torch.equal(model[:2](x[:1]), model[:2](x)[:1]):
        pytest.skip("This processor adds alike for every batch.")
    report = trace(lambda: model(x[:1]), lambda: model(x))
    step = report.steps[report.first_difference]
    assert (report.fault, step.module, step.operator) == (False, "1", "aten.addmm")


def wrong_eps(model):
    model.blocks[1].norm.eps = 0.1


def unmasked(model):
    model.blocks[2].attention.ignores_mask = True


def transposed(model):
    model.blocks[0].attention.out.weight.data = model.blocks[0].attention.out.weight.data.T.contiguous()


def two_percent(model):
    with_activation(model, lambda x: nn.functional.gelu(x) * 1.02)


def left_out(model):
    model.blocks[1].mlp[1] = nn.Identity()


@pytest.mark.parametrize(("dtype", "rows"), [(BF16, 8), (FP32, 2)])
@pytest.mark.parametrize(
    ("plant", "module", "operator", "says"),
    [
        (wrong_eps, "blocks.1.norm", "aten.native_layer_norm", "eps is 0.1, where the trusted side has 1e-5"),
        (unmasked, "blocks.2.attention", None, ""),
        (transposed, "blocks.0.attention.out", "aten.addmm", "out.weight is the trusted side's, transposed"),
        (two_percent, "blocks.1.mlp.1", None, "times 1.0"),
        (left_out, "blocks.1.mlp.1", None, ""),
    ],
)
def test_a_planted_fault_is_blamed_on_its_module_alone(device, dtype, rows, plant, module, operator, says):
    plant(model := variant(dtype, device))
    report = trace(caller(model, rows), caller(variant(FP32, device)))
    assert report.fault and blamed(report) == [module], report
    assert report.steps[report.first_fault].operator == operator and says in str(report)


@pytest.mark.parametrize(("dtype", "eps", "fault"), [(FP32, 1.1e-5, True), (BF16, 1e-2, True), (BF16, 1e-6, False)])
def test_another_epsilon_is_a_fault_once_it_exceeds_the_rounding(dtype, eps, fault):
    """The variance is about 1, so the result is off by half the change."""
    x = torch.randn(16, 32, generator=torch.Generator().manual_seed(0))
    report = trace(lambda: nn.LayerNorm(32, eps).to(dtype)(x.to(dtype)), lambda: nn.LayerNorm(32)(x))
    assert report.fault is fault and "where the trusted side has 1e-5" in str(report)


def test_a_batch_norms_epsilon_is_blamed_though_each_dtype_has_its_own_operator(device):
    (model := variant(BF16, device, CONVNET))[3].norm.eps = 0.02
    report = trace(caller(model), caller(variant(FP32, device, CONVNET)))
    assert blamed(report) == ["3.norm"] and "eps is 0.02" in str(report)


def test_own_error_is_told_from_inherited():
    two_percent(model := variant(BF16))
    report = trace(caller(model), trusted)
    assert report.steps[report.first_fault].own_error == pytest.approx(0.02, rel=0.1)
    after = report.steps[report.first_fault + 1]
    assert after.error > 0.01 and after.own_error < 2**-8 and report.first_difference == 0


def test_a_model_that_is_built_in_the_function():
    report = trace(wrong_epsilon, trusted)
    assert blamed(report) == ["blocks.1.norm"] and report.steps[0].operator == "aten.embedding"

    def build(eps):
        return nn.Sequential(nn.Linear(32, 32), nn.LayerNorm(32, eps))(torch.randn(4, 32))

    assert blamed(trace(lambda: build(1e-2), lambda: build(1e-5))) == ["1"]


@pytest.mark.parametrize("dtype", [FP32, BF16])
@pytest.mark.parametrize("fused_side", [0, 1])
def test_another_attention_is_no_fault_forward_or_backward(device, dtype, fused_side):
    models = variant(dtype, device), variant(FP32, device)
    for block in models[fused_side].blocks:
        block.attention.fused = True
    report = trace(*(caller(model, backward=True) for model in models))
    whole = [step for step in report.steps if step.module == "blocks.1.attention" and not step.operator]
    assert all(step.fault is False for step in report.steps), report
    assert {step.backward for step in whole} == {False, True}


def test_a_wrong_backward_is_blamed(device):
    class Gelu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return nn.functional.gelu(x)

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.saved_tensors[0].sigmoid()

    model = with_activation(variant(FP32, device), Gelu.apply)
    report = trace(caller(model, backward=True), caller(variant(FP32, device), backward=True))
    assert blamed(report) == ["blocks.1.mlp.1"] and report.steps[report.first_fault].backward


def test_autocast_inference_mode_and_forward_called_directly(device):
    model = variant(FP32, device)

    def run():
        with torch.inference_mode(), torch.autocast(device, BF16):
            return model.forward(TOKENS.to(device))

    report = trace(run, caller(model))
    assert report.fault is False and report.steps[report.first_difference].module == "blocks.0.attention.qkv", report


def test_functions_with_no_modules():
    def norm(x, count):
        return x * (x.square().sum(-1, keepdim=True) / count + 1e-6).rsqrt()

    def plain():
        return nn.functional.rms_norm(X, (32,), eps=1e-6)

    assert trace(lambda: norm(X.bfloat16(), 32), plain).fault is False
    assert trace(lambda: norm(X, 31), plain).fault is True
    report = trace(lambda: norm(X, 31), lambda: norm(X, 32))
    assert report.steps[report.first_fault].operator == "aten.div" and "constant is 31" in str(report)


def test_writes_into_parts_of_a_tensor_are_replayed():
    def in_parts(x):
        out = torch.empty_like(x)
        out[:, ::2] = x[:, 1::2].exp()
        out[:, 1::2] = x[:, ::2]
        out[3].mul_(2)
        return out.T + 1

    def at_once(x, factor):
        out = torch.stack([x[:, 1::2].exp(), x[:, ::2]], -1).flatten(1)
        return torch.cat([out[:3], out[3:4] * factor, out[4:]]).T + 1

    assert trace(lambda: at_once(X.half(), 2), lambda: in_parts(X)).fault is False
    assert trace(lambda: in_parts(X.half()), lambda: in_parts(X)).fault is False
    assert trace(lambda: at_once(X.half(), 2.1), lambda: in_parts(X)).fault is True


def test_a_wrong_view_is_blamed_on_the_module_that_takes_it():
    def model(view):
        return nn.Sequential(nn.Tanh(), Lambda(view), nn.Softmax(-1))

    a, b = model(lambda x: x.reshape(32, 16)), model(lambda x: x.T)
    assert blamed(trace(lambda: a(X), lambda: b(X))) == ["1"]


def test_a_difference_that_is_undone_later_is_not_called_a_bug():
    a, b = (nn.Sequential(Lambda(lambda x, s=s: x * s), Lambda(lambda x, s=s: x / s)) for s in (2.0, 4.0))
    assert trace(lambda: a(X), lambda: b(X)).fault is False
    a, b = (nn.Sequential(Lambda(lambda x, s=s: x + s), nn.Softmax(-1)) for s in (0.0, 3.0))
    report = trace(lambda: a(X), lambda: b(X))
    assert report.fault is None and "the result of Sequential does not" in report.headline


def test_sequence_first_batches_are_no_fault():
    torch.manual_seed(0)
    layer, x = nn.TransformerEncoderLayer(32, 4, 64, 0.0), torch.randn(6, 4, 32)
    report = trace(lambda: layer(x), lambda: layer(x[:, :1]))
    assert report.fault is False, report


def test_batch_statistics_are_named_and_not_called_a_bug():
    model = variant(model=CONVNET).train()
    report = trace(caller(model, 8), caller(model, 2))
    step = next(step for step in report.steps if step.fault is not False)
    assert report.fault is None and step.module == "2.norm" and "mixes-rows" in kinds(step)


def test_a_mean_that_leaks_between_rows_is_not_cleared():
    model = with_activation(variant(), lambda x: x - x.mean(0))
    report = trace(caller(model, 8), caller(model, 1))
    assert report.fault is None and report.steps[report.main_step].module == "blocks.1.mlp.1"
    assert trace(lambda: MODEL(TOKENS).mean(), lambda: MODEL(TOKENS[:1]).mean()).fault is False


def test_weights_that_were_rounded_to_16_bits_are_no_fault():
    assert trace(caller(variant(BF16).float()), trusted).fault is False


def test_other_inputs_are_not_the_models_fault():
    report = trace(lambda: CONVNET(IMAGES[:4]), lambda: CONVNET(IMAGES[4:]))
    assert report.fault is None and not blamed(report) and "inputs" in kinds(report.steps[report.first_difference])


def test_sides_that_cannot_be_aligned_say_where_they_part():
    a, b = (nn.Sequential(nn.Tanh(), nn.Linear(32, width)) for width in (4, 5))
    with pytest.raises(InputError, match=r"part at the result of 1, whose shape is \[16, 4\] .* \[16, 5\]"):
        trace(lambda: a(X), lambda: b(X))
    longer = nn.Sequential(*a, nn.ReLU())
    report = trace(lambda: a(X), lambda: longer(X))
    assert "part at module 2: only the trusted side makes those calls" in str(report)


def test_padding_is_a_fault_only_where_it_is_not_masked():
    unmasked(model := variant())
    assert trace(lambda: MODEL(TOKENS), lambda: MODEL(TOKENS[:1, :9])).fault is False
    report = trace(lambda: model(TOKENS), lambda: MODEL(TOKENS[:1, :9]))
    assert blamed(report) == ["blocks.2.attention"]
    report = trace(lambda: model(TOKENS), lambda: model(TOKENS[:1, :9]))
    assert blamed(report) == ["blocks.2.attention"] and "padding" in kinds(report.steps[report.first_fault])


def test_rows_that_are_masked_throughout_may_differ():
    tokens, fused = torch.cat([TOKENS[:2], torch.zeros_like(TOKENS[:1])]), variant()
    fused.blocks[0].attention.fused = True
    report = trace(lambda: fused(tokens), lambda: MODEL(tokens))
    assert report.fault is False and "masked-rows" in kinds(report.steps[report.first_difference])


def test_complex_numbers_are_judged_and_quantising_is_not_called_a_bug():
    assert trace(*(lambda x=x: torch.fft.irfft(torch.fft.rfft(x) * 2j) for x in (X, X.double()))).fault is False
    assert trace(lambda: torch.fft.rfft(X) * 1.02, lambda: torch.fft.rfft(X)).fault is True
    assert trace(lambda: torch.fft.fft(X)[:, :17], lambda: torch.fft.rfft(X.double())).fault is False
    assert trace(lambda: X.to(torch.float8_e4m3fn).float() @ X.T, lambda: X @ X.T).fault is None


def test_an_exception_reaches_the_caller_and_leaves_no_hooks():
    call, counter = nn.Module._call_impl, itertools.count()
    with pytest.raises(ZeroDivisionError):
        trace(lambda: (trusted(), 1 / (1 - next(counter))))
    assert nn.Module._call_impl is call and not torch._C._len_torch_dispatch_stack()
    with pytest.raises(InputError, match="runs no PyTorch operator"):
        trace(lambda: np.ones(3))


@pytest.mark.gpu
@pytest.mark.parametrize("model", [MODEL, CONVNET], ids=["transformer", "convnet"])
def test_the_gpu_against_the_cpu_is_no_fault(model):
    report = trace(*(caller(variant(FP32, device, model), backward=True) for device in ("cuda", "cpu")))
    assert report.fault is False, report

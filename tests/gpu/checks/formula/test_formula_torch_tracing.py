"""PyTorch formulas as people write them, and those that cannot be followed."""

import copy
import gc
import random

import numpy as np
import pytest
from judging import verdict, verdicts

from ulpscope.gpu.checks.formula.judge import Judge
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.progress import run_to_end

torch = pytest.importorskip("torch")
F = torch.nn.functional
RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((2, 12, 12))
INDEX = RNG.integers(0, 5, 12)


def torch_in_place(x, w):
    x.mul_(2).add_(w, alpha=0.3)
    x[:, :4] = x[:, :4].exp()
    x[x > 3] = 3
    x.t_()
    return torch.mm(x, w, out=torch.empty_like(x))


def torch_loop(x, w):
    out = torch.zeros(12, 12, dtype=x.dtype)
    for row in range(12):
        out[row] += x[row] @ w * torch.tensor(0.5)
    return out


def torch_backward(x, w):
    w.requires_grad_()
    (x @ w).tanh().square().sum().backward()
    return w.grad


@torch.inference_mode()
def torch_inference(x, w):
    return F.layer_norm(F.linear(x, w), (12,)).reshape(-1)


def torch_scatter(x, w):
    out = x.new_zeros(5, 12).scatter_reduce(0, torch.tensor(INDEX)[:, None].expand(12, 12), x, "mean")
    return out.index_put_((torch.tensor(INDEX),), w, accumulate=True)


def torch_experts(x, w):
    weights, chosen = (x @ w).softmax(-1).topk(2)
    return (w[chosen] * weights[..., None]).sum(1)


TORCH = {
    "in place": torch_in_place,
    "loop": torch_loop,
    "backward": torch_backward,
    "inference": torch_inference,
    "scatter": torch_scatter,
    "experts": torch_experts,
    "func.grad": lambda x, w: torch.func.grad(lambda x: (x.sin() @ w).sum())(x),
    "selected": lambda x, w: (x * w)[x * w > 0.2].mean(),
    "item": lambda x, w: x * w.abs().max().item() / torch.arange(1, 13),
    "grouped heads": lambda x, w: F.scaled_dot_product_attention(
        x.view(1, 4, 6, 6), w.view(1, 2, 12, 6), w.view(1, 2, 12, 6), scale=0.3, enable_gqa=True
    ),
}


@pytest.mark.parametrize("name", TORCH)
def test_torch_formula_has_its_float64_truth(name):
    formula, given = TORCH[name], (torch.tensor(X).float(), torch.tensor(W).float())
    output = formula(*(one.clone() for one in given)).detach()
    judge = Judge(formula, given)
    assert run_to_end(judge.judge({"out": (output, "float32")}))["out"].fault is False
    truth = formula(*(one.double() for one in given))
    np.testing.assert_allclose(judge.expected("out")[0], truth.ravel(), rtol=1e-11, atol=1e-13)
    assert run_to_end(judge.judge({"out": (output * 1.001, "float32")}))["out"].fault is True
    assert torch.equal(given[0], torch.tensor(X).float())
    assert not given[1].requires_grad


def test_a_module_keeps_its_buffers_and_gradients():
    module = torch.nn.Sequential(torch.nn.Linear(12, 12), torch.nn.BatchNorm1d(12))

    def formula(x):
        y = module(x)
        y.sin().sum().backward()
        return {"y": y, "grad": module[0].weight.grad}

    x = torch.tensor(X).float()
    outputs = formula(x)
    before, grad = {name: one.clone() for name, one in module.state_dict().items()}, outputs["grad"].clone()
    assert [one.fault for one in verdicts(outputs, formula, (x,)).values()] == [False, False]
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)
    assert module[0].weight.grad is outputs["grad"]
    assert torch.equal(outputs["grad"], grad)


def test_a_modules_parameter_is_named():
    module, x = torch.nn.Linear(12, 12), torch.tensor(X).float()
    assert verdict(x @ module.weight + module.bias, module, (x,)).headline == "Bug: it reads weight transposed."


def test_float8_tensors():
    a, b = (torch.tensor(one).to(torch.float8_e4m3fn) for one in (X, W))
    output = (a.float() @ b.float().T * 0.3).bfloat16()
    for formula in (lambda a, b, s: a.float() @ b.float().T * s, lambda a, b, s: torch.mm(a, b.T) * s):
        assert verdict(output, formula, (a, b, torch.tensor(0.3))).fault is False
    assert "s (0.4) were 0.3" in verdict(output, formula, (a, b, torch.tensor(0.4))).headline


def test_a_recurrent_module_and_computed_indices():
    x, lstm = torch.tensor(X).float(), torch.nn.LSTM(12, 4)
    for formula in (
        lambda x: lstm(x[:3])[0],
        lambda x: F.grid_sample(x[None, None], (3 * x).tanh().reshape(1, 12, 6, 2), align_corners=False),
    ):
        assert verdict(formula(x), formula, (x,)).fault is False
    assert torch.backends.mkldnn.enabled


@pytest.mark.parametrize(
    ("formula", "library", "says"),
    [
        (lambda x: x.reshape(6, 24), "torch", r"shape \(6, 24\)"),
        (lambda x: x * random.random(), "torch", "is random"),
        (lambda x: F.dropout(x, 0.5), "torch", "is random: it calls"),
        (lambda x: x / x.sum().item(), "torch", "Python number"),
        (lambda x: x / torch.tensor(data=[x.sum()]), "torch", "Python number"),
        (lambda x: x / torch.asarray([[x.sum()]]), "torch", "Python number"),
        (lambda x: x / x.new_tensor([x.sum()]), "torch", "Python number"),
        (lambda x: x / x.new([x.sum()]), "torch", "Python number"),
        (lambda x: x / torch.Tensor([x.sum()]), "torch", "Python number"),
        (lambda x: x / copy.copy(x.sum()), "torch", "from a storage"),
        (lambda x: torch.from_numpy(np.exp(x.numpy())), "torch", r"\.numpy\(\)"),
        (lambda x: torch.from_numpy(x).exp(), "numpy", "another library"),
        (lambda x: torch.empty_like(x.exp()).new_ones(12, 12).numpy(), "torch", "escapes the tracing"),
    ],
)
def test_no_verdict_but_the_cause(formula, library, says):
    x = torch.tensor(X).float() if library == "torch" else X.astype(np.float32)
    with pytest.raises(InputError, match=says):
        verdict(x, formula, (x,))


def test_a_formula_may_copy_a_module():
    x, norm = torch.tensor(X).float(), torch.nn.BatchNorm1d(12).eval()
    norm.running_var.fill_(3)
    output = x / (3 + norm.eps) ** 0.5
    for factor, fault in ((1, False), (1.001, True)):
        assert verdict(output * factor, lambda x: copy.deepcopy(norm).double()(x.double()), (x,)).fault is fault


def test_a_verdict_leaves_no_tensor_for_the_garbage_collector():
    a = torch.ones(8, 8)
    verdict(a @ a, torch.matmul, (a, a))  # what PyTorch sets up at first may have cycles
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        verdict(a @ a, torch.matmul, (a, a))
        gc.collect()
        assert not any(map(torch.is_tensor, gc.garbage))
    finally:
        gc.set_debug(0)
        gc.garbage.clear()

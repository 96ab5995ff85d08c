"""PyTorch's own operators are correct kernels, so none may be called a bug."""

import functools
from collections import Counter

import pytest
from judging import verdicts

from ulpscope.gpu.checks.formula.judge import Judge
from ulpscope.gpu.io.arrays import dtype_name
from ulpscope.gpu.progress import run_to_end

torch = pytest.importorskip("torch")
from torch_operators import draw, operators  # noqa: E402


def operator_faults(names, size, dtype, device):
    found = {}
    for name in names:
        function, inputs = draw(name, size, dtype, device)
        found |= {f"{name} {key}": one.fault for key, one in verdicts(function(*inputs), function, inputs).items()}
    return found


@pytest.mark.parametrize(
    "name", ["conv2d", "group_norm", "causal_attention", "rotary", "quantise", "cross_entropy_backward", "conv_block"]
)
def test_pytorch_operator_on_the_cpu(name):
    assert set(operator_faults([name], 16, torch.bfloat16, "cpu").values()) == {False}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_pytorch_operators_on_the_gpu(dtype):
    # PyTorch warns if cuBLAS is the first thing that its backward thread calls.
    torch.ones(1, device="cuda", requires_grad=True).sin().backward()
    found = operator_faults(operators(128), 128, dtype, "cuda")
    print(dtype, Counter(found.values()))
    assert [name for name, fault in found.items() if fault] == []
    assert list(found.values()).count(False) >= 0.95 * len(found), [name for name in found if found[name] is None]


def test_grid_sample_has_a_float32_allowance():
    def sample(image, grid):
        return torch.nn.functional.grid_sample(image, grid, align_corners=False)

    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(1, 2, 64, 64, generator=generator), torch.rand(1, 30, 30, 2, generator=generator) * 1.8 - 0.9
    assert [verdicts(sample(*inputs) * k, sample, inputs)["result"].fault for k in (1, 1.001)] == [False, True]


def test_a_running_product_in_float16_is_no_bug():
    x = 1 + 0.01 * torch.randn(8, 2000, generator=torch.Generator().manual_seed(0)).half()
    assert verdicts(x.prod(-1), lambda x: x.prod(-1), (x,))["result"].fault is not True


@pytest.mark.parametrize(("dtype", "sharpness"), [(torch.float32, 1), (torch.float16, 4), (torch.bfloat16, 4)])
def test_flash_attentions_backward_pass_is_rounding_unless_it_has_a_bug(dtype, sharpness):
    def weights(q, k):
        return (q @ k.mT / 4).masked_fill(torch.ones(48, 48, dtype=bool).triu(1), -torch.inf).softmax(-1)

    def formula(q, k, v, d_out):
        q = q.detach().requires_grad_()
        return torch.autograd.grad(weights(q, k) @ v, q, d_out)[0]

    def kernel(q, k, v, d_out, columns):
        p = weights(q, k)
        out = (p.to(dtype).float() @ v).to(dtype)
        d_scores = p * (d_out @ v.mT - (out * d_out)[..., :columns].sum(-1, keepdim=True))
        return (d_scores.to(dtype).float() @ k / 4).to(dtype)

    q, k, v, d_out = torch.randn(4, 4, 48, 16, generator=torch.Generator().manual_seed(1))
    inputs = tuple(it.to(dtype) for it in (q * sharpness, k, v, d_out))
    outputs = (kernel(*(it.float() for it in inputs), columns) for columns in (16, 15))
    judge = Judge(formula, inputs)
    faults = [run_to_end(judge.judge({"result": (it, dtype_name(it))}))["result"].fault for it in outputs]
    assert faults == [False, True]


@pytest.mark.parametrize("update", [lambda a, b, d: a.lerp(b, 1 - d), lambda a, b, d: a.add(b, alpha=1 - d)])
def test_a_weight_or_alpha_may_come_from_a_float_argument(update):
    inputs = torch.zeros(256), torch.linspace(-1, 1, 256), 0.999
    output = update(*inputs[:2], torch.tensor(0.999).item())
    assert [verdicts(output * k, update, inputs)["result"].fault for k in (1, 1.01)] == [False, True]


def test_grid_sample_on_the_identity_grid_hides_nothing():
    def sample(image, grid):
        return torch.nn.functional.grid_sample(image, grid, align_corners=True)

    line = torch.linspace(-1, 1, 24)
    grid = torch.stack(torch.meshgrid(line, line, indexing="xy"), -1)[None]
    inputs = torch.randn(1, 2, 24, 24, generator=torch.Generator().manual_seed(0)), grid
    assert [verdicts(sample(*inputs) * k, sample, inputs)["result"].fault for k in (1, 1.01)] == [False, True]


@pytest.mark.parametrize(("mode", "length"), [("max", 16), ("mean", 301), ("sum", 200)])
def test_pytorchs_own_bags_of_embeddings_and_their_gradient_are_no_bug(mode, length):
    """Its CPU kernel gives a tie's gradient to one row, and divides by a count that it has rounded to the dtype."""

    def formula(table, index):
        bags = torch.nn.functional.embedding_bag(index, table := table.detach().requires_grad_(), mode=mode)
        return bags, *torch.autograd.grad(bags, table, torch.ones_like(bags))

    generator = torch.Generator().manual_seed(0)
    table = torch.randn(1000, 64, generator=generator).bfloat16()
    inputs = table, torch.randint(1000, (32, length), generator=generator)
    assert not any(it.fault for it in verdicts(formula(*inputs), formula, inputs).values())


@pytest.mark.parametrize("rows", [16, 64])
def test_an_error_of_about_a_factor_is_not_put_down_to_an_edit_that_only_matches_the_factor(rows):
    x = torch.randn(rows, 200, generator=torch.Generator().manual_seed(0)).bfloat16()
    found = verdicts(x.logsumexp(1), lambda x: -(x.softmax(1) * x.log_softmax(1)).sum(1), (x,))["result"]
    assert found.fault
    assert "more error than" in found.headline or "the formula times" in found.headline


def test_missing_terms_that_look_like_a_factor_under_a_narrow_accumulator_are_named_beside_it():
    x = torch.rand(256, 1000, generator=torch.Generator().manual_seed(0)).half()
    output = functools.reduce(torch.add, x.T[:-8])
    found = verdicts(output, lambda x: x.sum(1), (x,))["result"]
    assert found.fault
    assert "it leaves out the last 8 of 1,000 terms" in [finding.seen for finding in found.findings]

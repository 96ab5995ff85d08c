"""PyTorch's own operators are correct kernels, so none may be called a bug."""

from collections import Counter

import pytest
from judging import verdicts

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

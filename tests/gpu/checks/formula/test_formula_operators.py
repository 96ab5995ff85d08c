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

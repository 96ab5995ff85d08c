"""scatter_add and exact_sum under PyTorch's transforms, against index_add and sum."""

import subprocess
import sys

import numpy as np
import pytest

import lab
from ulpscope.gpu import exact_sum, scatter_add

torch = pytest.importorskip("torch")
# PyTorch's own modules use its deprecated parts.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def terms(request):
    """Small whole numbers, so that PyTorch's sums are exact too."""
    values = torch.tensor([[1, -2, 3], [4, 5, -7]], dtype=torch.float64, device=request.param)
    return torch.tensor([[2, 0, 2], [3, 0, 2]], device=request.param), values


def ours(index, values):
    return exact_sum(scatter_add(index, values, 4) ** 3)


def theirs(index, values):
    return (values.new_zeros(4).index_add(0, index.flatten(), values.flatten()) ** 3).sum()


def test_an_index_changed_before_backward_raises_or_was_copied(terms):
    index, values = terms
    total = ours(index, values.requires_grad_())
    index.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()
    index, values = np.array([1, 0]), torch.ones(2, requires_grad=True)
    sums = scatter_add(index, values, 2)
    index[:] = 0
    sums.backward(torch.tensor([3.0, 5.0]))
    assert values.grad.tolist() == [5, 3]


def test_results_can_be_changed_in_place(terms):
    index, values = terms
    sums = scatter_add(index, values.requires_grad_(), 4)
    sums /= 2
    total = exact_sum(sums)
    total /= 4
    total.backward()
    assert total == 0.5 and (values.grad == 0.125).all()


def test_tangents_are_summed_exactly(terms):
    index, values = terms
    forward, tangent = torch.autograd.forward_ad, values.new_tensor([[1e30, 2, 1], [4, 8, -1e30]])
    with forward.dual_level():
        dual = forward.make_dual(values, tangent)
        assert forward.unpack_dual(scatter_add(index, dual, 4)).tangent.tolist() == [10, 0, 1, 4]
        assert forward.unpack_dual(exact_sum(dual)).tangent == 15


def test_gradcheck_and_opcheck(terms):
    index, values = terms
    values.requires_grad_()
    for function in (lambda values: scatter_add(index, values, 4), exact_sum):
        assert torch.autograd.gradcheck(function, values, check_forward_ad=True, check_batched_grad=True)
        assert torch.autograd.gradgradcheck(function, values, check_fwd_over_rev=True, nondet_tol=1e-12)
    torch.library.opcheck(torch.ops.ulpscope.exact_sum, (values,))
    torch.library.opcheck(torch.ops.ulpscope.scatter_add, (index, values, 4))
    torch.library.opcheck(torch.ops.ulpscope.scatter_add, (index, values, 4, 2))


TRANSFORMS = {
    "grad": lambda f, i, v: torch.func.grad(f, 1)(i, v),
    "jvp": lambda f, i, v: torch.func.jvp(lambda v: f(i, v), (v,), (v + 1,))[1],
    "hessian": lambda f, i, v: torch.func.hessian(f, 1)(i, v),
    "vmap": lambda f, i, v: torch.vmap(f, 1)(i, v),
    "vmap of values": lambda f, i, v: torch.vmap(f, (None, 0))(i[0], v),
    "vmap of index": lambda f, i, v: torch.vmap(f, (0, None))(i, v[0]),
    "vmap twice": lambda f, i, v: torch.vmap(torch.vmap(f))(i, v),
    "vmap of grad": lambda f, i, v: torch.vmap(torch.func.grad(f, 1))(i, v),
    "grad of vmap": lambda f, i, v: torch.func.grad(lambda v: torch.vmap(f)(i, v).sum())(v),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_pytorchs_own_sums(terms, name):
    assert torch.equal(TRANSFORMS[name](ours, *terms), TRANSFORMS[name](theirs, *terms))


def test_under_vmap_an_index_cannot_reach_the_next_row(terms):
    with pytest.raises(ValueError, match="index 2 at position 0 is out of range for size 2"):
        torch.vmap(lambda index, values: scatter_add(index, values, 2))(*terms)


FIRST_CALL = """
import sys, types
sys.modules["ulpscope"] = types.ModuleType("ulpscope")
sys.modules["ulpscope"].__path__ = [sys.argv[1]]
from ulpscope.gpu import exact_sum, scatter_add
assert exact_sum([1.0, 2.0]) == 3 and "torch" not in sys.modules
import torch
device = sys.argv[2]
def loss(index, values, size):
    return exact_sum(scatter_add(index, 2 * values, size) ** 2)
compiled = torch.compile(loss, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager")
index = torch.tensor([0, 0, 0, 1], device=device)
for size in (2, 3):
    values = torch.tensor([1e30, 1, -1e30, 3], device=device, requires_grad=True)
    total = compiled(index, values, size)
    total.backward()
    print(total.item(), values.grad.tolist())
"""


def test_the_first_call_may_be_compiled(terms):
    command = [sys.executable, "-c", FIRST_CALL, lab.MAIN.parent, terms[1].device.type]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["40.0 [8.0, 8.0, 8.0, 24.0]"] * 2, done.stderr
    assert "Dynamo" not in done.stderr

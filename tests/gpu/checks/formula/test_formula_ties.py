"""Indices, ties, and inputs that put a floor on its edge."""

import numpy as np
import pytest
from judging import verdict

torch = pytest.importorskip("torch")


def normals(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x.argmax(1),
        lambda x: x.T.argmax(dim=0, keepdim=True).int(),
        lambda x: (-x).min(-1).indices,
        lambda x: x.topk(1).indices.squeeze(1),
    ],
)
def test_any_of_many_tied_indices_is_right_and_none_between_them(formula):
    x = normals(40, 300)
    x[::4, ::10] = 5
    first = formula(x)
    tied, between = first.clone(), first.clone()
    tied.view(-1)[::4] = torch.arange(10) * 30
    between.view(-1)[::4] = 155
    assert verdict(tied, formula, (x,)).fault is False
    found = verdict(between, formula, (x,))
    assert (found.fault, found.wrong, found.first_wrong) == (True, 10, 0)
    assert verdict(torch.full_like(first, 300), formula, (x,)).fault is True


def test_an_index_between_two_that_rounding_could_swap_is_a_bug():
    h, w = normals(128, 64, dtype=torch.bfloat16), normals(64, 200, dtype=torch.bfloat16)

    def formula(h, w):
        return (h @ w).argmax(1)

    best, output = (h.double() @ w.double()).topk(2), formula(h, w)
    assert (output != best.indices[:, 0]).any() and verdict(output, formula, (h, w)).fault is False
    near = best.values[:, 0] - best.values[:, 1] < 0.05
    output[near] = best.indices[near].sum(1) // 2
    assert verdict(output, formula, (h, w)).fault is True


def test_a_sort_may_put_equal_values_in_any_order():
    x = np.random.default_rng(0).integers(4, size=(8, 50)).astype(np.float32)
    x[0, :2] = np.nan
    backwards = 49 - np.argsort(x[:, ::-1], kind="stable")
    assert verdict(backwards, np.argsort, (x,)).fault is False
    assert verdict(np.roll(backwards, 1, 1), np.argsort, (x,)).fault is True


def by_index(x, k=2):
    values, indices = x.topk(k)
    return torch.zeros_like(x).scatter(-1, indices, values.softmax(-1))


def by_threshold(x, k=2):
    return x.masked_fill(x < x.topk(k).values[:, -1:], -torch.inf).softmax(-1)


@pytest.mark.parametrize(("kernel", "formula"), [(by_index, by_threshold), (by_threshold, by_index)])
def test_another_way_to_settle_ties_is_named_and_is_no_bug(kernel, formula):
    x = normals(200, 16, dtype=torch.bfloat16)
    x[:5, :3] = torch.tensor([6, 5, 5])
    third, second = x.sort().values[:, -3:-1].T
    found = verdict(output := kernel(x), formula, (x,))
    assert found.fault is None and f"only in {int((third == second).sum())} rows where values tie" in found.headline
    output[100] = kernel(x, 3)[100]
    assert verdict(output, formula, (x,)).fault is True


def test_pixels_that_are_all_one_too_low_are_not_cleared():
    def to_bytes(x):
        return (x * 255).astype(np.uint8)

    codes = np.random.default_rng(0).integers(1, 256, (32, 32), np.uint8)
    x = codes / np.float32(255)
    assert verdict(codes, to_bytes, (x,)).fault is False
    found = verdict(codes - 1, to_bytes, (x,))
    assert found.fault is None and "a whole step off in 1,024 elements" in found.headline

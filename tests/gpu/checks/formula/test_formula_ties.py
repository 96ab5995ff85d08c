"""Indices, ties, and inputs that put a floor on its edge."""

import numpy as np
import pytest
from judging import verdict, verdicts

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
    assert verdict(backwards[1:].argsort(), lambda x: x.argsort().argsort(), (x[1:],)).fault is False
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


def test_integers_may_tie_too_unless_the_order_was_asked_for():
    ids = torch.randint(8, (200,), generator=torch.Generator().manual_seed(0))
    backwards = 199 - ids.flip(0).argsort(stable=True)
    assert verdict(backwards, lambda ids: ids.argsort(), (ids,)).fault is False
    assert verdict(backwards, lambda ids: ids.argsort(stable=True), (ids,)).fault is True
    assert verdict(ids[backwards] + ids.max(), lambda ids: ids.sort().values + ids.max(), (ids,)).fault is False
    assert verdict(ids[backwards] + 6, lambda ids: ids.sort().values + ids.max(), (ids,)).fault is True
    last = 19 - (ids.view(10, 20) < 4).int().flip(1).argmax(1)
    assert verdict(last, lambda ids: (ids.view(10, 20) < 4).int().argmax(1), (ids,)).fault is True


def test_a_tie_does_not_excuse_a_repeated_index():
    x = normals(20, 16)
    x[3, [2, 9]] = 7
    output = x.topk(4).indices
    output[3, 1] = output[3, 0]
    found = verdict(output, lambda x: x.topk(4).indices, (x,))
    assert (found.fault, found.wrong, found.first_wrong) == (True, 1, 13)


@pytest.mark.parametrize("part", [0, 1])
def test_an_unsorted_topk_may_come_in_any_order(part):
    x = normals(32, 64)
    for first, fault in ((0, False), (1, True)):
        output = x.topk(first + 4)[part][:, first:].flip(1)
        assert verdict(output, lambda x: x.topk(4, sorted=False)[part], (x,)).fault is fault


def test_an_unsorted_topk_may_be_cast_and_flattened_or_meet_nan():
    def formula(x):
        return x.topk(4, sorted=False).values.half().flatten()

    x = normals(32, 64)
    x[::3, 5] = torch.nan
    right, later = (x.topk(first + 4).values[:, first:].flip(1).half().flatten() for first in (0, 2))
    skipping = x.nan_to_num(-99).topk(4).values.half().flatten()
    outputs = right, later, right.nan_to_num(99), skipping
    assert [verdict(it, formula, (x,)).fault for it in outputs] == [False, True, None, None]


def test_one_index_in_every_place_is_not_put_down_to_a_stride():
    x = normals(200, 16)
    x[x[:, 0] < 0.3, 3] += 9
    found = verdict(torch.full((200,), 3), lambda x: x.argmax(1), (x,))
    assert found.headline == "Bug: it holds 3 in every element."


def test_a_filter_of_one_row_may_keep_exactly_k():
    x = normals(1, 300)
    x[0, :4] = torch.tensor([9, 8, 8, 8])
    kept = torch.full_like(x, -torch.inf).scatter(1, *x.topk(2)[::-1])
    assert verdict(kept, lambda x: x.masked_fill(x < x.topk(2).values[:, -1:], -torch.inf), (x,)).fault is None


def test_a_poolings_gradient_goes_to_one_of_the_tied_elements():
    def gradient(x, d):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(torch.nn.functional.max_pool1d(x, 2), x, d)[0]

    x, d = normals(4, 128).relu(), normals(4, 64)
    assert verdict(gradient(x.flip(1), d.flip(1)).flip(1), gradient, (x, d)).fault is False
    to_all = (x.view(4, 64, 2) == x.view(4, 64, 2).amax(2, keepdim=True)) * d[..., None]
    assert verdict(to_all.flatten(1), gradient, (x, d)).fault is None


def test_integer_ties_excuse_no_other_error():
    x, keys = normals(64, 8), torch.arange(64) % 4
    backwards = x[63 - keys.flip(0).argsort(stable=True)]
    assert verdict(backwards, lambda x, keys: x[keys.argsort()], (x, keys)).fault is None
    assert verdict(backwards, lambda x, keys: x[keys.argsort(stable=True)], (x, keys)).fault is True
    assert verdict(x[keys.argsort()] * 1.1, lambda x, keys: x[keys.argsort()], (x, keys)).fault is not False
    assert verdict(torch.tensor(2), lambda keys: keys.max(), (keys,)).fault is True
    large = 2**60 - keys
    assert verdict(large.double().argsort(stable=True), lambda keys: keys.argsort(), (large,)).fault is True


def test_an_unsorted_topk_excuses_no_other_order():
    def gates(x):
        return torch.zeros_like(x).scatter(1, *x.topk(2, sorted=False)[::-1])

    assert verdict(gates(x := normals(32, 8)).roll(1, 1), gates, (x,)).fault is True


def test_an_index_that_is_stored_as_a_float_may_be_rounded():
    x = normals(16, 2000, dtype=torch.bfloat16)
    assert verdict(x.argmax(1).to(x.dtype), lambda x: x.argmax(1).to(x.dtype), (x,)).fault is False


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_an_unsorted_topk_may_have_any_order_that_its_values_and_indices_share(axis):
    def formula(x):
        return x.softmax(-1).topk(4, axis, sorted=False)

    def faults(*outputs):
        return [one.fault for one in verdicts(outputs, formula, (x,)).values()]

    x = normals(12, 10, 16)
    values, indices = formula(x)
    assert faults(values.flip(axis), indices.flip(axis)) == [False, False]
    assert faults(values.flip(axis), indices) == faults(values, indices.roll(1, axis)) == [True, False]
    assert faults(values.roll(1, (axis + 1) % 3), indices)[0] is True


def test_a_filter_may_keep_every_tie_in_every_row_before_it_renormalises():
    def formula(x):
        return torch.full_like(x, -torch.inf).scatter(1, *x.topk(8)[::-1]).softmax(1)

    x = (normals(6, 300) * 2).round() / 2
    x[:, :12] = torch.tensor([7, 6, 6, 6, 5, 5, 4, 4, 4, 4, 4, 4])
    kept = x.masked_fill(x < 4, -torch.inf).softmax(1)
    assert verdict(kept, formula, (x,)).fault is None
    assert verdict(kept * 1.01, formula, (x,)).fault is True
    assert verdict(x.masked_fill(x < 2, -torch.inf).softmax(1), formula, (x,)).fault is True


def test_in_float64_only_equal_values_are_ties():
    def top_two(x):
        return np.where(x >= np.sort(x)[:, -2:-1], np.exp(x), 0)

    x = np.random.default_rng(0).standard_normal((20, 30))
    assert verdict(top_two(x) * 1.0001, top_two, (x,)).fault is True
    x[3, :3] = 9
    only_two = top_two(x)
    only_two[3, 2] = 0
    assert verdict(only_two, top_two, (x,)).fault is not True

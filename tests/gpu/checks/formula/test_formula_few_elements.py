"""Outputs of a few elements, where a small bug can hide in the allowance's margins."""

import ml_dtypes
import numpy as np
import pytest
from judging import verdict
from random_kernels import softmax_formula

from ulpscope.gpu import compare

F32, U = np.float32, 2.0**-24


def test_the_sum_of_two_numbers_rounds_once_however_they_cancel():
    x = np.array([1.7183, -1.4142], F32)
    assert verdict(x.sum(), np.sum, (x,)).fault is False
    found = verdict(F32(x.sum(dtype=float) * (1 + 12 * U)), np.sum, (x,))
    assert (found.fault, found.declared_or_usual) == (None, False)
    assert "so few elements" in found.headline


def test_masked_terms_add_no_rounding():
    """The first query of causal attention sees one key, so its result is that key's value."""
    scores, v = np.random.default_rng(0).standard_normal((2, 400), F32)

    def formula(scores, v):
        return softmax_formula(np.where(np.arange(400) > 0, -np.inf, scores)) @ v

    assert verdict(v[0], formula, (scores, v)).fault is False
    assert verdict(F32(float(v[0]) * (1 + 12 * U)), formula, (scores, v)).fault is None


@pytest.mark.parametrize("terms", [3, 40, 5000])
def test_a_dot_product_that_cancels_is_cleared_in_any_order(terms):
    rng = np.random.default_rng(terms)
    a, b = rng.standard_normal((2, terms), F32)
    b[-1] = -0.995 * (a[:-1] @ b[:-1]) / a[-1]
    sums = {np.cumsum(rng.permutation(a * b))[-1] for _ in range(12)}
    exact = a.astype(float) @ b.astype(float)
    assert max(abs(one - exact) for one in sums) > 8 * U * abs(exact)
    assert {verdict(one, np.dot, (a, b)).fault for one in sums} == {False}


def test_the_bits_of_a_kernel_that_stores_its_product_are_cleared():
    x, y = np.array([[0.457], [-0.361]], ml_dtypes.bfloat16)
    stored = (0.8441 * x.astype(F32)).astype(x.dtype) + y
    exact = 0.8441 * float(x[0]) + float(y[0])
    assert abs(float(stored[0]) - exact) > 8 * 2.0**-8 * abs(exact)
    assert verdict(stored, lambda x, y: 0.8441 * x + y, (x, y)).fault is False


def test_another_run_shows_that_one_was_unlucky_but_hides_no_bug():
    x = np.array([1.7183, -1.4142], F32)
    right, unlucky, wrong = (np.array(x.sum(dtype=float) * (1 + error * U), F32) for error in (0, 12, 5000))
    orders = [unlucky, unlucky], [unlucky, right], [right, unlucky], [unlucky, wrong], [wrong, unlucky, right]
    assert [compare(runs, formula=np.sum, inputs=(x,)).fault for runs in orders] == [None, False, False, True, True]


def test_a_serial_dot_product_is_known_by_its_bits():
    """Of many, the one whose roundings happen to add up most."""
    a, b = np.random.default_rng(0).random((2, 4000, 600), F32)
    serial, exact = np.cumsum(a * b, 1)[:, -1], (a.astype(float) * b).sum(1)
    worst = abs(serial / exact - 1).argmax()
    assert verdict(serial[worst], np.dot, (a[worst], b[worst])).fault is False
    mirrored = F32(2 * exact[worst] - serial[worst])
    assert verdict(mirrored, np.dot, (a[worst], b[worst])).fault is None

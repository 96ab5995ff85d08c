"""A formula from Python."""

import contextlib
import shlex
import time

import numpy as np
import pytest

from ulpscope.gpu import UlpscopeError, assert_matches, check, compare
from ulpscope.gpu.checks import api
from ulpscope.gpu.formats import FORMATS

A, B = np.random.default_rng(0).standard_normal((2, 48, 48)).astype(np.float32)


def product(a, b):
    return a @ b


def test_a_correct_result_passes_and_its_tolerance_fits():
    report = assert_matches(A @ B, product, (A, B))
    suggested = report.outputs["result"].tolerances.suggested
    np.testing.assert_allclose(A @ B, A.astype(float) @ B, atol=suggested.atol, rtol=suggested.rtol)
    assert f"For assert_close: {suggested}" in str(report) and suggested.atol < 0.01


def test_a_failure_gives_the_diagnosis_and_a_command_that_opens_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(AssertionError, match=r"^Bug: .*last 4 of 48") as failure:
        assert_matches(A[:, :44] @ B[:44], product, {"a": A, "b": B})
    *_, view, path = shlex.split(str(failure.value).splitlines()[-1])
    assert view == "view" and "last 4 of 48" in cli("report", path)[1]


def test_other_arithmetic_passes_only_when_declared(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    out = FORMATS["tf32"].round(A) @ FORMATS["tf32"].round(B)
    with pytest.raises(AssertionError, match=r"TF32.*declare"):
        assert_matches(out, product, (A, B))
    assert assert_matches(out, product, (A, B), arithmetic="tf32").fault is False


@pytest.mark.parametrize("most_copied", [0, 10**6])
def test_one_bad_run_is_a_fault_wherever_it_is_judged(monkeypatch, most_copied):
    monkeypatch.setattr(api, "_MOST_COPIED", most_copied)
    calls, a = iter(range(9)), A.copy()

    def kernel(a, b):
        out = a @ b
        out[40:] *= next(calls) != 2
        a += 1  # which the next call must not see
        return out

    found = check(kernel, 4, formula=product, inputs=(a, B)).outputs["result"]
    assert (found.fault, found.runs, found.varying, found.first_wrong) == (True, 4, 8 * 48, 40 * 48)
    assert np.array_equal(a, A)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_large_tensors_are_judged_where_they_are(monkeypatch, tmp_path, cli, device):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(api, "_MOST_COPIED", 0)
    a, b = (torch.from_numpy(array).to(device, torch.bfloat16) for array in (A, B))
    with monkeypatch.context() as patch:
        patch.setattr(api, "to_host", None)
        report = check(product, 2, formula=product, inputs=(a, b))
    assert report.fault is False and report.outputs["result"].dtype == "bfloat16"
    report.save(tmp_path / "a.ulp")
    assert cli("report --require no-fault", tmp_path / "a.ulp")[0] == 0


def test_the_terms_of_a_sum_clear_a_narrow_accumulator():
    def scatter(index, values):
        out = np.zeros(8, values.dtype)
        np.add.at(out, index, values)
        return out

    inputs = np.arange(4096) % 8, FORMATS["bfloat16"].round(np.random.default_rng(0).random(4096))
    found = compare([scatter(*inputs)], formula=scatter, inputs=inputs).outputs["result"]
    assert found.fault is False and "stalled" in [finding.kind for finding in found.findings]


def test_terms_do_not_clear_noise_of_the_size_of_a_narrow_accumulator():
    x = np.random.default_rng(0).random((8, 2000)).astype(np.float16)
    noisy = x.sum(-1, np.float32) * (1 + 0.004 * np.random.default_rng(1).standard_normal(8))
    assert compare([noisy.astype(np.float16)], formula=lambda x: x.sum(-1), inputs=(x,)).fault is None


def test_a_sum_of_no_terms():
    assert compare([np.zeros(4, "f")], formula=lambda x: x.sum(-1), inputs=(np.ones((4, 0), "f"),)).fault is False


def test_a_notebook_gets_the_verdict_and_the_maps():
    page = compare([{"<b>": A @ B.T}], formula=product, inputs=(A, B))._repr_html_()
    assert "Bug" in page and page.count('src="data:image/png;base64,') >= 2 and "&lt;b&gt;" in page


def test_what_is_missing_is_named():
    with pytest.raises(UlpscopeError, match="needs `inputs`"):
        compare([A], formula=product)
    with pytest.raises(UlpscopeError, match="as a function"):
        assert_matches(A @ B, A @ B, (A, B))


def test_the_natural_calls_of_compare():
    reports = compare(A, A.copy()), compare(A, reference=A.copy()), compare(A @ B, formula=product, inputs=(A, B))
    for found in (report.outputs["result"] for report in reports):
        assert (found.shape, found.runs, found.wrong) == (A.shape, 1, 0)
    assert compare(np.stack([A, A]), reference=A).outputs["result"].runs == 2
    assert compare(A).notes == ("Axis 0 was taken to count 48 runs. For one run, pass [result].",)
    assert not compare(A, runs_axis=0).notes


def test_terms_that_the_formula_computes_do_not_overrule_it():
    def residual(a, w, y):
        return ((a @ w - y) ** 2).sum(-1)

    a, w = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32)
    assert compare([residual(a, w, a @ w)], formula=residual, inputs=(a, w, a @ w)).fault is None


def test_a_formula_that_hangs_gets_a_message():
    def endless(x):
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            with contextlib.suppress(Exception):
                pass
        return x + 1

    x, zeros = np.ones(4, np.float32), np.zeros
    with pytest.raises(UlpscopeError, match=r"Time-out: the formula took more than 0\.2 s"):
        assert_matches(x + 1, endless, (x,), timeout=0.2)
    assert np.zeros is zeros and assert_matches(x + 1, lambda x: x + 1, (x,), timeout=None).fault is False


def test_a_failure_says_its_verdict_once():
    x = np.arange(64, dtype=np.float32)
    with pytest.raises(AssertionError) as raised:
        assert_matches(x * 3, lambda x: x * 2, (x,))
    assert str(raised.value).count("Bug: ") == 1 and "\narrays\n" not in str(raised.value)


def test_a_region_is_said_to_be_one_runs():
    runs = [A @ B for _ in range(3)]
    for row, run in enumerate(runs):
        run[row] += 1 + row
    assert "in the worst of 3 runs, it is wrong only in row" in compare(runs, formula=product, inputs=(A, B)).headline


@pytest.mark.parametrize("given", ["nothing", "terms", "formula"])
def test_nan_leads_the_headline(given):
    runs = [np.cumsum(A[:, order], 1)[:, -1] for order in (slice(None), slice(None, None, -1))]
    for run in runs:
        run[[3, 17, 18, 40]] = np.nan
    terms, formula = {"terms": (np.arange(48).repeat(48), A.ravel())}, {"formula": lambda a: a.sum(1), "inputs": (A,)}
    report = compare(runs, **{"nothing": {}, "terms": terms, "formula": formula}[given])
    assert "NaN" in report.headline and report.fault is (None if given == "nothing" else True)
    assert [finding.kind for finding in report.outputs["result"].findings].count("non-finite") == 1

import dataclasses
import json
import runpy
import subprocess
import sys
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from judging import verdict

from ulpscope.gpu.analysis.tensor_core import to_tf32
from ulpscope.gpu.checks.formula import allowance
from ulpscope.gpu.checks.formula.judge import Judge
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.arrays import Bits
from ulpscope.gpu.progress import Cancelled, run_to_end, unwanted

ROOT = Path(__file__).parents[4]
KERNELS = ROOT / "tests" / "data" / "kernels"
RNG = np.random.default_rng(1)
A, B = RNG.standard_normal((40, 600)).astype(np.float32), RNG.standard_normal((600, 24)).astype(np.float32)


def matmul(a, b):
    return a @ b


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def read(path):
    if path.suffix == ".npy":
        return np.load(path)
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    [entry] = (one for name, one in json.loads(data[8:end]).items() if name != "__metadata__")
    assert entry["dtype"] == "BF16"
    return np.frombuffer(data[end:], ml_dtypes.bfloat16).reshape(entry["shape"])


def as_tensor(array):
    torch = pytest.importorskip("torch")
    return torch.from_numpy(array.astype(np.float32)).to(getattr(torch, array.dtype.name))


@pytest.mark.parametrize("folder", sorted(KERNELS.iterdir()), ids=lambda folder: folder.name)
def test_recorded_kernel(folder):
    case, expect = runpy.run_path(str(folder / "case.py")), json.loads((folder / "expect.json").read_text())
    judge = Judge(case["formula"], case["inputs"]())
    for output in map(read, sorted(folder.glob("run*"))):
        found = run_to_end(judge.judge({"out": (output, output.dtype.name)}))["out"]
        kinds = {finding.kind for finding in found.findings}
        assert found.fault is expect["fault"] or (found.fault is None and expect.get("may_be_undecided"))
        assert kinds >= set(expect.get("has", ()))
        assert not kinds & set(expect.get("never", ()))
        assert expect.get("says", "") in found.headline.lower()
        json.dumps(dataclasses.asdict(found), allow_nan=False)
        (atol, rtol), truth = found.suggested, judge.expected("out")[0]
        if found.fault is False:
            np.testing.assert_allclose(output.astype(float).ravel(), truth, rtol, atol)


@pytest.mark.parametrize("name", ["cublas-tf32", "float16-accumulator", "fp8-fast-accumulation", "k-tail-dropped"])
def test_pytorch_gives_the_verdict_that_numpy_does(name):
    inputs, output = runpy.run_path(str(KERNELS / name / "case.py"))["inputs"](), read(KERNELS / name / "run0.npy")
    tensors = {key: as_tensor(array) for key, array in inputs.items()}
    found = verdict(output, lambda a, b: a.float() @ b.float(), tensors)
    assert found.headline == verdict(output, matmul, inputs).headline


@pytest.mark.parametrize(
    ("name", "arithmetic"),
    [
        ("cublas-tf32", "tf32"),
        ("fast-sine", "fast-math"),
        ("split-k-atomics", "float16-accumulator"),
        ("emulated-matmul-split-k-bf16-atomics", "bfloat16-accumulator"),
        ("fp8-fast-accumulation", "fp8-accumulator"),
    ],
)
def test_other_arithmetic_is_accepted_only_when_declared(name, arithmetic):
    case, output = runpy.run_path(str(KERNELS / name / "case.py")), read(next((KERNELS / name).glob("run0*")))
    assert not verdict(output, case["formula"], case["inputs"]()).declared_or_usual
    declared = verdict(output, case["formula"], case["inputs"](), [arithmetic])
    assert (declared.fault, declared.declared_or_usual) == (False, True)
    assert arithmetic in declared.arithmetic


def test_a_declared_float32_accumulator_rules_the_narrow_one_out():
    case = runpy.run_path(str(KERNELS / "float16-accumulator" / "case.py"))
    output = read(KERNELS / "float16-accumulator" / "run0.npy")
    assert verdict(output, matmul, case["inputs"](), ["float32-accumulator"]).fault is True


def test_a_declared_narrow_accumulator_does_not_hide_a_lost_term():
    a, b = A.astype(ml_dtypes.bfloat16), B.astype(ml_dtypes.bfloat16)
    output = (a[:, :-1].astype(np.float32) @ b[:-1].astype(np.float32)).astype(ml_dtypes.bfloat16)
    assert (
        verdict(output, matmul, (a, b), ["bfloat16-accumulator"]).headline
        == "Bug: it leaves out the last of 600 terms."
    )


def test_an_unknown_arithmetic_is_refused():
    with pytest.raises(InputError, match="Allowed: tf32, fast-math"):
        Judge(matmul, (A, B), ["tf64"])


def test_noise_of_the_size_of_tf32_is_not_taken_for_it():
    error = RNG.permutation((to_tf32(A, True) @ to_tf32(B, True) - A @ B).ravel()).reshape(40, 24)
    assert verdict(A @ B + error, matmul, (A, B)).fault is True


def test_casts_that_the_formula_lacks_are_neither_cleared_nor_a_bug():
    a, b = (one.astype(ml_dtypes.bfloat16).astype(np.float32) for one in (A, B))
    found = verdict(a @ b, matmul, (A, B))
    assert found.fault is None
    assert "bfloat16" in found.headline
    assert (
        verdict(a @ b, lambda a, b: a.astype(ml_dtypes.bfloat16) @ b.astype(ml_dtypes.bfloat16), (A, B)).fault is False
    )


def test_a_truncating_conversion_is_named():
    a, b = A.astype(ml_dtypes.bfloat16), B.astype(ml_dtypes.bfloat16)
    output = ((a.astype(np.float32) @ b.astype(np.float32)).view(np.uint32) >> 16).astype(np.uint16)
    assert "cut toward zero to bfloat16" in verdict(output.view(ml_dtypes.bfloat16), matmul, (a, b)).headline


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("formula", [lambda a, b: softmax(a), matmul])
def test_an_error_of_the_blind_spot_shows(formula, dtype):
    inputs = A.astype(dtype), B.astype(dtype)
    truth = formula(*(one.astype(float) for one in inputs))
    blind_spot = verdict(truth.astype(dtype), formula, inputs).blind_spot
    assert blind_spot < max(5 * ml_dtypes.finfo(dtype).eps, 2e-5)
    for sign in (1, -1):
        assert verdict((truth * (1 + sign * blind_spot)).astype(dtype), formula, inputs).fault is True


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    "formula",
    [matmul, lambda a, b: (a @ b / 8).softmax(-1), lambda a, b: a / (a * a).mean(-1, keepdim=True).sqrt() * b[:, 0]],
)
def test_suggested_tolerances_pass_the_right_kernel_and_fail_a_wrong_one(formula, dtype):
    dtype = getattr(torch := pytest.importorskip("torch"), dtype)
    inputs = torch.tensor(A).to(dtype), torch.tensor(B).to(dtype)
    output = formula(*(one.float() for one in inputs)).to(dtype)
    atol, rtol = verdict(output, formula, inputs).suggested
    assert verdict(output * 2, formula, inputs).suggested == (atol, rtol)
    torch.testing.assert_close(output, formula(*inputs), atol=atol, rtol=rtol)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(
            output * (1 + 200 * torch.finfo(dtype).eps ** 0.9), formula(*inputs), atol=atol, rtol=rtol
        )


def test_a_bug_that_the_suggested_tolerances_pass_gets_a_note():
    inputs = A.astype(np.float16), B.astype(np.float16)
    truth = inputs[0].astype(float) @ inputs[1]
    small, large = (verdict((truth * factor).astype(np.float16), matmul, inputs) for factor in (1.001, 1.1))
    assert small.fault and "would pass this bug" in small.notes[0] and large.fault and not large.notes


@np.errstate(all="ignore")
def test_nan_and_infinity_where_the_truth_has_them():
    x = A.copy()
    x[0], x[1, 3], x[2, 5] = -np.inf, np.nan, -np.inf
    assert verdict(softmax(x), softmax, (x,)).fault is False
    assert verdict(np.log(x), np.log, (x,)).fault is False
    zeroed = verdict(np.nan_to_num(softmax(x)), softmax, (x,))
    assert zeroed.fault is None
    assert "the formula is NaN in 1,200 elements" in zeroed.headline
    large = (A * 6).astype(np.float16)
    assert np.isinf(np.exp(large)).any()
    assert verdict(np.exp(large), np.exp, (large,)).fault is False


def test_figures_of_a_faulty_output():
    output = A @ B
    output[3, 2] += 1
    output[30, 2] -= 4
    output[35, 2] = np.nan
    found = verdict(output.ravel(), matmul, (A, B))
    assert (found.wrong, found.first_wrong, found.worst_wrong, found.non_finite) == (3, 74, 842, 1)
    assert found.max_abs_error == pytest.approx(4, abs=1e-3)
    assert found.headline == "Bug: it is wrong only in rows 3, 30 and 35, column 2."


def test_an_output_that_was_widened_before_it_was_saved():
    a, b = A.astype(ml_dtypes.bfloat16), B.astype(ml_dtypes.bfloat16)
    found = verdict((a @ b).astype(ml_dtypes.bfloat16).astype(np.float32), matmul, (a, b))
    assert "a correct bfloat16 kernel" in found.headline
    assert "Every value is a bfloat16 number" in found.notes[0]
    assert "a correct float32 kernel" in verdict(np.float64(A.var()), np.var, (A,)).headline
    assert "right only to float16" in verdict((A @ B).astype(np.float16).astype(np.float32), matmul, (A, B)).headline


def test_the_zeros_of_a_sparse_output_are_no_sign_of_a_narrower_format():
    def sparse(a):
        return np.where(a > 2, a * a, 0)

    assert verdict(sparse(A) * np.float32(1.0001), sparse, (A,)).fault is True
    assert "right only to float16" in verdict(sparse(A).astype(np.float16).astype(np.float32), sparse, (A,)).headline


def test_inputs_as_bits_for_an_interpreter_without_ml_dtypes():
    a, b = A.astype(ml_dtypes.bfloat16), B.astype(ml_dtypes.bfloat16)
    bits, output = tuple(Bits(one.view(np.uint16), "bfloat16") for one in (a, b)), (a @ b).astype(ml_dtypes.bfloat16)
    assert verdict(output, matmul, bits) == verdict(output, matmul, (a, b))


@pytest.mark.parametrize("zeroing", [np.tril, lambda y: np.maximum(y, 0), lambda y: y * 0, lambda y: (y - y).sum()])
def test_zeros_in_a_float64_output(zeroing):
    a, b = A.astype(float) / 3, B.astype(float)
    output = zeroing(sum(map(np.outer, a.T, b)))
    for stray, fault in ((0, False), (1e-9, True)):
        assert verdict(output + stray * (output == 0), lambda a, b: zeroing(a @ b), (a, b)).fault is fault


def test_a_float64_formula_with_steps_in_float32():
    def formula(x):
        return x / np.sqrt(np.square(x.astype(np.float32)).mean(1, keepdims=True))

    x = A.astype(float) / 3
    serial = x / np.sqrt(np.square(x.astype(np.float32)).cumsum(1)[:, -1:] / 600)
    assert verdict(serial, formula, (x,)).fault is not True
    assert [verdict(formula(x) * factor, formula, (x,)).fault for factor in (1, 1.0001)] == [False, True]


def test_float64_outputs():
    a, b = A.astype(float) / 3, B.astype(float) / 3
    assert verdict(sum(np.outer(a[:, k], b[k]) for k in range(600)), matmul, (a, b)).fault is False
    assert verdict(softmax(a) * (1 + 1e-11), softmax, (a,)).fault is True
    assert verdict(softmax(a.astype(np.float32)).astype(float), softmax, (a,)).fault is not False


def test_integer_outputs():
    a, b = (RNG.integers(-128, 128, shape, np.int8) for shape in (A.shape, B.shape))
    product = a.astype(np.int32) @ b
    assert verdict(product, matmul, (a, b)).headline == "Exact: all 960 elements equal the formula's."
    assert "the last 8 of 600" in verdict(a[:, :-8].astype(np.int32) @ b[:-8], matmul, (a, b)).headline
    large = np.arange(2**60, 2**60 + 4)
    assert verdict(large + np.array([1, 1, 1, 2]), lambda x: x + 1, (large,)).fault is True


def test_rounding_may_tip_a_comparison_or_a_tie():
    x = RNG.standard_normal(100_000).astype(np.float16)

    def quantise(x):
        return np.rint(x * 23.7).astype(np.int8)

    assert (quantise(x) != quantise(x.astype(float))).any()
    assert verdict(quantise(x), quantise, (x,)).fault is False
    assert verdict((x.astype(float) * 23.7).astype(np.int8), quantise, (x,)).fault is True
    tied = np.round(A)
    last = tied.shape[1] - 1 - tied[:, ::-1].argmax(1)
    assert verdict(last, lambda x: x.argmax(1), (tied,)).fault is False
    assert verdict(tied.argmin(1), lambda x: x.argmax(1), (tied,)).fault is True


def test_an_operator_without_a_rule_is_named_and_only_a_gross_error_is_a_fault():
    system, right = A[:, :40] + 9 * np.eye(40, dtype=np.float32), B[:40]
    solution = np.linalg.solve(system, right)
    found = verdict(solution * np.float32(1.0003), np.linalg.solve, (system, right))
    assert found.fault is None
    assert "the rounding of solve is not known" in found.headline
    assert verdict(solution * 2, np.linalg.solve, (system, right)).fault is True


def test_an_allowance_as_large_as_the_result_clears_nothing():
    x = (1e6 + A).astype(np.float32)

    def variance(x):
        return (x * x).mean(-1) - x.mean(-1) ** 2

    assert verdict(np.zeros(40, np.float32), variance, (x,)).fault is None


def test_no_elements():
    assert verdict(A[:0] @ B, matmul, (A[:0], B)).fault is False


def scatter_in_numpy(values, index):
    out = np.zeros((7, 600), values.dtype)
    np.add.at(out, index, values)
    return out


@pytest.mark.parametrize(
    ("formula", "library"),
    [
        (scatter_in_numpy, "numpy"),
        (lambda values, index: values.sum(0), "numpy"),
        (lambda values, index: np.bincount(index, values[:, 0]), "numpy"),
        (lambda values, index: values.reshape(4, 10, 600).sum(1).T.double(), "torch"),
        (lambda values, index: values[:7].index_add(0, index, values), "torch"),
        (lambda values, index: values.new_zeros(7).scatter_add_(0, index, values[:, 0]), "torch"),
    ],
)
def test_terms_of_a_sum(formula, library):
    whole, index = np.round(A * 100), RNG.integers(0, 7, 40)
    inputs = tuple(map(pytest.importorskip(library).asarray, (whole, index)))
    name, cells, terms = Judge(formula, inputs).terms()
    assert name == "result"
    assert Judge(formula, inputs).terms(len(terms) - 1) is None
    assert set(terms) <= set(whole.ravel())
    np.testing.assert_array_equal(np.bincount(cells, terms), np.asarray(formula(*inputs)).ravel())


@pytest.mark.parametrize(
    "formula",
    [softmax, lambda a: a.mean(0), lambda a: a.sum(0)[1:], lambda a: -a.sum(0), lambda a: (a * 1j).sum(0).real],
)
def test_other_formulas_have_no_terms(formula):
    assert Judge(formula, (A,)).terms() is None


def test_further_runs_replay_nothing():
    judge = Judge(matmul, (A, B))
    first, second = (len(list(judge.judge({"out": (A @ B, "float32")}))) for _ in range(2))
    assert first > 32
    assert second == 0


def test_it_can_be_cancelled_and_taken_up_again():
    judge = Judge(matmul, (A, B))
    work = judge.judge({"out": (A @ B, "float32")})
    for _ in range(10):
        next(work)
    token = unwanted.set(lambda: True)
    with pytest.raises(Cancelled):
        next(work)
    unwanted.reset(token)
    assert run_to_end(judge.judge({"out": (A @ B, "float32")}))["out"].fault is False


def test_memory_does_not_grow_with_the_replays(monkeypatch):
    peaks = []
    for replays in (8, 32):
        monkeypatch.setattr(allowance, "REPLAYS", replays)
        tracemalloc.start()
        verdict(softmax(A), softmax, (A,))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + A.size * 8


def test_it_needs_only_numpy():
    code = f"""
import sys, types
sys.modules.update(dict.fromkeys(["ml_dtypes", "msgspec", "psutil", "torch"]), ulpscope=types.ModuleType("ulpscope"))
sys.modules["ulpscope"].__path__ = [{str(ROOT)!r}]
import numpy as np
from ulpscope.gpu.checks.formula.judge import Judge
from ulpscope.gpu.progress import run_to_end
x = np.arange(64, dtype=np.float32)
print(run_to_end(Judge(lambda x: x * 4, (x,)).judge({{"y": (x * 2, "bfloat16")}}))["y"].headline)
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.startswith("Bug: it behaves as if 4 at <string>:9 were 2")

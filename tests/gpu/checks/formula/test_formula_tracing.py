"""NumPy formulas as people write them, and those that cannot be followed."""

import math
from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
from judging import verdict, verdicts
from numpy import zeros

from ulpscope.gpu.checks.formula.judge import Judge
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.progress import run_to_end

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((2, 12, 12))
INDEX = RNG.integers(0, 5, 12)


def row_loop(x, w):
    out = np.empty((12, 12), x.dtype)
    for row in range(12):
        out[row] = x[row] @ w
    return out


def accumulating(x, w):
    out = zeros((12, 12))
    for k in range(0, 12, 4):
        out[:, :] += x[:, k : k + 4] @ w[k : k + 4]
    return out


def in_place(x, w):
    x -= x.max(axis=1, keepdims=True)
    np.exp(x, out=x)
    top = x[:6]
    top *= w[:6]
    return x


def masked(x, w):
    y = x * w
    y[y < 0.1] *= 0.3
    return y


def scattered(x, w):
    out = np.zeros((5, 12), dtype=x.dtype)
    np.add.at(out, INDEX, x * w)
    return out


def recurrence(x, w):
    state, states = 0, []
    for step, gate in zip(x, w, strict=True):
        state = state * np.tanh(gate) + step
        states.append(state)
    return np.array(states)


def scalar_loop(x, w):
    total = x[0, 0] * 0
    for k in range(12):
        total += x[0, k] * w[k, 0]
    return total


def windows(x, w):
    view = np.lib.stride_tricks.as_strided(x, (10, 10, 3, 3), x.strides * 2)
    return np.tensordot(view, w[:3, :3], 2)


def quantise(x, w):
    scale = np.abs(x).max() / 127
    return (np.clip(np.rint(x / scale), -127, 127) * scale) @ w


def checked(x, w):
    assert isinstance(x, np.ndarray) and x.ndim == 2 and np.isfinite(x).all()
    return np.dot(x, w.T) * float(w[0, 0]) / math.sqrt(len(x))


NUMPY = {
    "row loop": row_loop,
    "accumulating": accumulating,
    "in place": in_place,
    "masked": masked,
    "scattered": scattered,
    "recurrence": recurrence,
    "scalar loop": scalar_loop,
    "windows": windows,
    "quantise": quantise,
    "checked": checked,
    "casts": lambda x, w: (np.asarray(x, dtype=np.float32) @ w.astype("float64")).astype(x.dtype),
    "selected": lambda x, w: (x * w)[x * w > 0.2].mean(),
    "gather": lambda x, w: np.take_along_axis(x * w, np.argsort(x, axis=1), axis=1)[INDEX],
    "bincount": lambda x, w: np.bincount(INDEX, weights=x[0] * w[0], minlength=5),
    "einsum": lambda x, w: np.einsum("...ij,jk,k->...i", x, w, w[0], optimize=True),
    "statistics": lambda x, w: (x - np.average(x, 1, abs(w))[:, None]) / np.std(x, axis=0, ddof=1),
    "norm": lambda x, w: x / np.linalg.norm(w, axis=-1, keepdims=True),
    "convolve": lambda x, w: np.convolve(x.ravel(), w[0], "same"),
    "fft": lambda x, w: np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(w)),
    "products": lambda x, w: np.cumprod(1 + x / 8, axis=1) + np.prod(w[:3], 0) + np.outer(x[0], w[0]),
    "rows": lambda x, w: np.apply_along_axis(lambda row: row / row.max(), 1, abs(x)) + np.logaddexp(x, w),
    "vectorize": lambda x, w: np.vectorize(math.erf)(x * w) + np.frompyfunc(math.atan2, 2, 1)(x, w).astype(x.dtype),
    "complex parts": lambda x, w: (spectrum := np.fft.fft(x * w)).view(spectrum.real.dtype),
    "multi_dot": lambda x, w: np.linalg.multi_dot([x, w, x]),
    "captured": lambda x, w: np.where(np.tri(12, dtype=bool), x @ (W / 3), np.float32(-1)),
    "list in a product": lambda x, w: x[:, :3] @ [0.299, 0.587, 0.114] + np.tensordot((0.3, 2), w[:2], 1),
    "list in an einsum": lambda x, w: np.einsum("ij,j", x, range(12)) + np.einsum([0.3, 2], [0], w[:2], [0, 1], [1]),
    "list of taps": lambda x, w: np.convolve(x.ravel(), [0.1, 0.8, 0.1], "same") + np.correlate([0.7], w.ravel()),
    "list of indices": lambda x, w: np.bincount([0, 2, 0], x[0, :3]) / np.average(w[0, :2], weights=[0.1, 0.6]),
    "list of arrays": lambda x, w: x[:, :2] @ [w[0], w[1]] * [w[0, 0] * 2],
    "keywords": lambda x, w: np.dot(x, b=w[0]) + np.convolve(v=w[0, :3], a=x[0], mode="same"),
    "options by position": lambda x, w: np.sum(x, 1, None, None, True) * np.var(w, 0, None, None, 1),
    "given mean": lambda x, w: np.std(x, 0, mean=w[:1]),
    "sum of weights": lambda x, w: np.subtract(*np.average(x, 0, w * w, True)),
    "number in an einsum": lambda x, w: np.einsum("ij,jk,->ik", x, w, 0.3),
}


@pytest.mark.parametrize("name", NUMPY)
def test_numpy_formula_has_its_float64_truth(name):
    formula = NUMPY[name]
    given = X.astype(np.float32), W.astype(np.float32)
    output = np.asarray(formula(*(one.copy() for one in given)), np.float32)
    judge = Judge(formula, given)
    assert run_to_end(judge.judge({"out": (output, "float32")}))["out"].fault is False
    truth = (given[0].astype(float) @ given[1]) if name == "casts" else formula(*(one.astype(float) for one in given))
    np.testing.assert_allclose(judge.expected("out")[0], np.ravel(truth), rtol=1e-11, atol=1e-13)
    assert run_to_end(judge.judge({"out": (output * np.float32(1.001), "float32")}))["out"].fault is True
    assert (given[0] == X.astype(np.float32)).all()
    assert np.zeros is zeros


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("name", ["einsum", "norm", "statistics", "scattered", "windows"])
def test_formats_that_numpy_lacks(name, dtype):
    given = X.astype(dtype), W.astype(dtype)
    output = NUMPY[name](*(one.astype(np.float32) for one in given)).astype(np.float32)
    assert verdict(output, NUMPY[name], given).fault is False


def test_a_kernel_may_round_the_numbers_in_a_list():
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    x = (mean + X.reshape(-1, 3) / 1000).astype(np.float32)
    output = (x - np.float32(mean)) / np.float32(std)
    assert verdict(output, lambda x: (x - mean) / std, (x,)).fault is False
    assert verdict(output * np.float32(1.001), lambda x: (x - mean) / std, (x,)).fault is True


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "erf", "expit"])
def test_scipy_special(name):
    special, x = pytest.importorskip("scipy.special"), X.astype(np.float32)
    formula = {
        "softmax": lambda x: special.softmax(x, axis=1),
        "log_softmax": lambda x: special.log_softmax(x, 0),
        "logsumexp": lambda x: special.logsumexp(x, axis=-1),
    }.get(name) or getattr(special, name)
    assert [verdict(formula(x) * np.float32(factor), formula, (x,)).fault for factor in (1, 1.001)] == [False, True]


def test_nested_inputs_and_several_results():
    Pair = namedtuple("Pair", "x w")
    x, w = X.astype(np.float32), W.astype(np.float32)

    def formula(pair, settings):
        return pair.x @ pair.w * settings["scale"], pair.x.sum(0)

    found = verdicts({"y": x @ w * 3, "sums": x[1:].sum(0)}, formula, {"pair": Pair(x, w), "settings": {"scale": 3}})
    assert found["y"].fault is False
    assert "the first of 12 terms" in found["sums"].headline


def fails(x):
    raise KeyError("no such weight")


def fills_a_captured_array(x, out=np.zeros((12, 12))):  # noqa: B008
    out[:] = x
    return out


def swallows_the_refusal(x):
    try:
        return x * float(x.sum())
    except ValueError:
        return x


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        (fails, r"raised KeyError at test_formula_tracing.py:\d+: 'no such weight'"),
        (lambda x, y: x, "raised TypeError.*missing 1 required"),
        (lambda x: None, "returns no array"),
        (lambda x: x[1:], r"shape \(11, 12\), but the output 'result' has the shape \(12, 12\)"),
        (lambda x: (x, x, x), "cannot be paired"),
        (lambda x: x + np.random.default_rng().random(12), "is random"),
        (lambda x: x / math.sqrt(x.var()), r"escapes the tracing at test_formula_tracing.py:\d+: .* Python number"),
        (lambda x: np.array([[math.exp(one) for one in row] for row in x]), "Python number"),
        (lambda x: np.ma.masked_less(x, 0).mean(0), "escapes the tracing"),
        (lambda x: np.sum([x, x], axis=0), "np.stack for a list of arrays"),
        (lambda x: np.array(x.tolist()), "tolist"),
        (lambda x: (x.view(np.int32) & -8192).view(np.float32), "bits of a float"),
        (lambda x: X * 2, "not computed from its inputs"),
        (fills_a_captured_array, "escapes the tracing"),
        (swallows_the_refusal, "Python number"),
    ],
)
def test_no_verdict_but_the_cause(formula, says):
    x = X.astype(np.float32)
    with pytest.raises(InputError, match=says):
        verdict(x, formula, (x,))
    assert np.zeros is zeros

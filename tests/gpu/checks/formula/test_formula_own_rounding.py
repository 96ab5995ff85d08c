"""Correct kernels that round in a way of their own, each beside a fault of about the same size."""

import math

import ml_dtypes
import numpy as np
import pytest
from judging import verdict

from ulpscope.gpu.analysis.tensor_core import tensor_core_product, to_tf32
from ulpscope.gpu.formats import FORMATS

RNG = np.random.default_rng(1)
A, B = RNG.standard_normal((40, 600)).astype(np.float32), RNG.standard_normal((600, 24)).astype(np.float32)
matmul = np.matmul


@pytest.mark.parametrize("beta", [0.9, 0.999, 0.9999])
@pytest.mark.parametrize(
    "update",
    [
        lambda g, b: b * g + (1 - b) * g * g,
        lambda g, b: g / (1 - b),
        lambda g, b: g / (1 - b**5),
        lambda g, b: g * np.sqrt(1 - b * b),
        lambda g, b: g * np.log(b),
    ],
)
def test_a_kernel_may_subtract_its_float_argument_from_one(update, beta):
    output = update(A, np.float32(beta))
    assert verdict(output, update, (A, beta)).fault is False
    assert verdict(output * 1.02, update, (A, beta)).fault is True


def test_a_beta_in_the_formula_itself_is_known_by_its_digits():
    assert verdict(A * (1 - np.float32(0.999)), lambda a: a * (1 - 0.999), (A,)).fault is False
    assert verdict(A / (1 - np.float32(0.999) ** 5), lambda a: a / (1 - 0.999**5), (A,)).fault is False


def test_a_small_constant_that_is_no_difference_gets_no_extra_allowance():
    assert verdict(A * np.float32(0.001 * 1.00001), lambda a: a * 0.001, (A,)).fault is True


def test_an_index_that_is_computed_from_a_floor_stays_whole():
    def interpolate(table, at):
        below = np.floor(at)
        return table[below.astype(int)] * (below + 1 - at) + table[(below + 1).astype(int)] * (at - below)

    inputs = A[0], np.random.default_rng(0).uniform(0, 590, 2000).astype(np.float32)
    found = verdict(interpolate(*inputs), interpolate, inputs)
    assert found.fault is False and found.blind_spot < 1e-4 and found.suggested[0] < 0.01
    assert verdict(interpolate(*inputs) * 1.001, interpolate, inputs).fault is True


def winograd(image, filters):
    """F(4 x 4, 3 x 3) in float32, with its matrices solved from the points 0, ±1, ±2 and infinity."""

    def powers(count):
        return np.vstack([np.vander([0.0, 1, -1, 2, -2], count, increasing=True), np.eye(count)[-1]])

    inverse = np.linalg.inv(powers(6)).T
    scales = np.abs(inverse).max(1, keepdims=True)
    before, spread, after = (it.astype(np.float32) for it in (inverse / scales, powers(3) * scales, powers(4).T))
    tiles = np.lib.stride_tricks.sliding_window_view(image, (6, 6), (1, 2))[:, ::4, ::4]
    products = np.einsum("cyxij,kcij->kyxij", before @ tiles @ before.T, spread @ filters @ spread.T)
    return (after @ products @ after.T).transpose(0, 1, 3, 2, 4).reshape(len(filters), *np.subtract(image.shape[1:], 2))


@pytest.mark.parametrize("channels", [1, 8])
def test_winograd_with_large_tiles_is_rounding_and_noise_of_its_size_is_not(channels):
    def convolve(image, filters):
        return np.einsum("cyxij,kcij->kyx", np.lib.stride_tricks.sliding_window_view(image, (3, 3), (1, 2)), filters)

    rng = np.random.default_rng(channels)
    inputs = rng.standard_normal((channels, 26, 26), np.float32), rng.standard_normal((8, channels, 3, 3), np.float32)
    output, truth = winograd(*inputs), convolve(*(it.astype(np.float64) for it in inputs))
    assert verdict(output, convolve, inputs).fault is False
    noise = 3 * (output - truth).std() * rng.standard_normal(truth.shape)
    assert verdict((truth + noise).astype(np.float32), convolve, inputs).fault is not False


@pytest.mark.parametrize("seed", range(3))
def test_of_two_causes_within_a_wide_allowance_the_better_fit_is_named(seed):
    def norm(x, eps=1e-5):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)

    x = (0.02 * np.random.default_rng(seed).standard_normal((32, 768))).astype(ml_dtypes.bfloat16)
    found = verdict(norm(x.astype(np.float32), 1e-6).astype(x.dtype), norm, (x,))
    assert found.fault and found.headline.endswith("were 1e-06.")


def test_three_bfloat16_products_are_named():
    def parts(x):
        large = x.astype(ml_dtypes.bfloat16).astype(np.float32)
        return large, (x - large).astype(ml_dtypes.bfloat16).astype(np.float32)

    (a, a_small), (b, b_small) = parts(A), parts(B)
    output = a @ b_small + a_small @ b + a @ b
    found = verdict(output, matmul, (A, B))
    assert (found.fault, found.declared_or_usual) == (False, False) and "bf16x3" in found.headline
    assert verdict(output, matmul, (A, B), ["tf32"]).declared_or_usual


def test_a_float64_sum_that_is_better_than_the_formulas_is_no_bug():
    x = np.full((20_000, 4), 0.1)
    assert verdict(np.array([math.fsum(column) for column in x.T]), lambda x: x.sum(0), (x,)).fault is not True


def harness_inputs(period, terms=1024):
    fill = (np.arange(16 * terms) % period).astype(np.float32) * np.float32(0.1)
    return fill.reshape(16, terms), fill.reshape(terms, 16)


def loop_over(a, b, terms):
    """acc = fmaf(a, b, acc)"""
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for k in terms:
        total = (a[:, k, None].astype(np.float64) * b[k] + total).astype(np.float32)
    return total


@pytest.mark.parametrize("period", [3, 7, 100])
def test_periodic_inputs_round_the_same_way_at_each_add(period):
    a, b = harness_inputs(period)
    assert verdict(loop_over(a, b, range(1024)), matmul, (a, b)).fault is False
    assert verdict(loop_over(a, b, reversed(range(1024))), matmul, (a, b)).fault is not True
    assert verdict(loop_over(a, b, range(1023)), matmul, (a, b)).fault is True


def test_a_float64_loop_over_periodic_inputs_is_no_bug():
    a, b = (it.astype(np.float64) * 1.1 for it in harness_inputs(7))
    assert verdict(sum(a[:, k, None] * b[k] for k in range(1024)), matmul, (a, b)).fault is not True


def test_a_small_loss_on_positive_inputs_is_not_taken_for_tf32():
    rng = np.random.default_rng(0)
    a, b = rng.random((16, 2049), np.float32), rng.random((2049, 16), np.float32)
    assert "TF32" in verdict(to_tf32(a) @ to_tf32(b), matmul, (a, b)).headline
    assert "last of 2,049" in verdict(a[:, :-1] @ b[:-1], matmul, (a, b)).headline
    assert verdict(a @ b * 0.9993, matmul, (a, b)).fault is not False
    a, b = np.full_like(a, 0.1), np.full_like(b, 0.2)
    short = a[:, :-1] @ b[:-1]
    assert verdict(short, matmul, (a, b)).fault is not False
    short[8:] = np.nextafter(short.max(), np.inf)  # as from tiles that add in another order
    assert verdict(short, matmul, (a, b)).fault is not False
    assert verdict(to_tf32(a) @ to_tf32(b), matmul, (a, b)).fault is not True


def test_a_quantiser_with_another_scale_is_not_cleared():
    def quantise(x, top=127):
        x = x.astype(np.float32)
        return np.clip(np.rint(x * (top / np.abs(x).max(-1, keepdims=True))), -127, 127).astype(np.int8)

    x = A[:8].astype(ml_dtypes.bfloat16)
    assert verdict(quantise(x), quantise, (x,)).fault is False
    assert verdict(quantise(x, 128), quantise, (x,)).fault is not False


def test_split_k_in_fp8s_short_register_is_no_bug():
    rng, fmt = np.random.default_rng(0), FORMATS["float8_e4m3fn"]
    a, b = (rng.random(shape).astype(fmt.dtype) for shape in ((16, 2048), (2048, 16)))
    parts = (slice(0, 1024), slice(1024, None))
    output = sum(tensor_core_product(a[:, k].astype(float), b[k].astype(float), fmt, "hopper") for k in parts)
    found = verdict(output.astype(np.float32), lambda a, b: a.astype(np.float32) @ b.astype(np.float32), (a, b))
    assert found.fault is None and "fp8-accumulator" in found.findings[0].advice


def welford(x):
    mean, squares = np.zeros((2, len(x)), np.float32)
    for count, column in enumerate(x.T, 1):
        step = column - mean
        mean += step / np.float32(count)
        squares += step * (column - mean)
    return squares / np.float32(x.shape[1])


def test_welfords_variance_is_rounding_and_the_one_that_cancels_is_not():
    def variance(x):
        return x.var(1)

    x, ramps = A + 100, np.arange(8192, dtype=np.float32) * np.float32(0.01) + np.arange(4, dtype=np.float32)[:, None]
    assert verdict(welford(x), variance, (x,)).fault is False
    assert verdict(welford(ramps), variance, (ramps,)).fault is not True
    assert verdict((x * x).mean(1) - x.mean(1) ** 2, variance, (x,)).fault is True


def top_two(z, above=np.greater_equal):
    return z * above(z, np.sort(z, -1)[:, -2:-1])


def test_a_value_is_never_beside_its_own_copy():
    def formula(a, b):
        return top_two(a @ b)

    assert verdict(formula(A, B), formula, (A, B)).fault is False
    assert verdict(top_two(A @ B, np.greater), formula, (A, B)).fault is True


@pytest.mark.parametrize("second", [1, 2])
def test_of_two_that_nearly_tie_either_may_be_kept(second):
    x = np.tile(np.float32([3, 1, np.nextafter(np.float32(1), np.float32(2)), 0.5]), (8, 1))
    kept = x * np.float32(1.1) * np.isin(np.arange(4), [0, second])
    assert verdict(kept, lambda x: top_two(x * 1.1), (x,)).fault is False


def test_a_scan_in_log_space_is_no_bug_and_one_that_drops_its_carry_is():
    def recurrence(a, b):
        states = [b[:, 0]]
        for t in range(1, a.shape[1]):
            states.append(a[:, t] * states[-1] + b[:, t])
        return np.stack(states, 1)

    def in_log_space(a, b):
        decay = np.log(a).cumsum(1)
        return np.exp(decay + np.logaddexp.accumulate(np.log(b) - decay, 1))

    a, b = np.random.default_rng(0).uniform(0.3, 1, (2, 8, 64)).astype(np.float32)
    found = verdict(in_log_space(a, b), recurrence, (a, b))
    assert found.fault is None and "log space" in found.headline
    halves = np.hstack([in_log_space(a[:, part], b[:, part]) for part in (np.s_[:32], np.s_[32:])])
    assert verdict(halves, recurrence, (a, b)).fault is True


def test_weights_may_be_dequantised_with_one_fma():
    rng = np.random.default_rng(0)
    x = rng.random((8, 512)).astype(np.float16)
    scales = rng.uniform(0.005, 0.015, (8, 48)).astype(np.float16).repeat(64, 0)
    codes, zeros = rng.integers(16, size=(512, 48), dtype=np.uint8), rng.integers(7, 10, 48, np.uint8)

    def formula(x, codes, zeros, scales):
        return x @ ((codes.astype(np.float16) - zeros) * scales)

    for slip, fault in ((0, False), (np.arange(48) == 5, True)):
        weights = (codes * scales.astype(np.float32) - (zeros + slip).astype(np.float16) * scales).astype(np.float16)
        output = (x.astype(np.float32) @ weights).astype(np.float16)
        assert verdict(output, formula, (x, codes, zeros, scales)).fault is fault


def test_16_bit_gradients_do_not_excuse_float32_state():
    def formula(v, g):
        return 0.999 * v + 0.001 * g.astype(np.float32) ** 2

    v, g = np.abs(A), B.ravel()[: A.size // 2].repeat(2).reshape(A.shape).astype(ml_dtypes.bfloat16)
    assert verdict(0.999 * v + np.float32(0.001) * (g * g).astype(np.float32), formula, (v, g)).fault is False
    assert verdict(v + 0.001 * g.astype(np.float32) ** 2, formula, (v, g)).fault is True
    narrowed = formula(v.astype(g.dtype).astype(np.float32), g)
    assert verdict(narrowed, lambda v, g: v * 0.999 + g.astype(np.float32) ** 2 * 0.001, (v, g)).fault is not False


def test_positions_are_not_rounded_to_16_bits():
    def rotate(x, positions):
        angles = positions[:, None].astype(np.float32) * 0.9 ** np.arange(24, dtype=np.float32)
        return (x * np.cos(angles)).astype(x.dtype)

    x, positions = B.astype(np.float16), np.arange(3000, 3600)
    assert verdict(rotate(x, positions), rotate, (x, positions)).fault is False
    assert verdict(rotate(x, positions + 1), rotate, (x, positions)).fault is True


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (lambda x: x * np.tanh(x) + x, lambda x: 2 * x / (1 + np.exp(-2 * x))),
        (lambda x: x.sum(1, keepdims=True) - x.cumsum(1) + x, lambda x: x[:, ::-1].cumsum(1)[:, ::-1]),
    ],
)
def test_small_elements_that_err_as_the_large_ones_do_are_no_bug(kernel, formula):
    output = kernel(x := 1.5 * A)
    assert verdict(output, formula, (x,)).fault is None
    assert verdict(output + np.float32(1e-3), formula, (x,)).fault is True


def test_alibi_may_count_positions_from_the_first():
    def attend(scores, values, first=-4095):
        scores = scores + np.float32(0.25) * np.arange(first, first + 4096, dtype=np.float32)
        weights = np.exp(scores - scores.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True) @ values

    inputs = tuple(np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((8, 4096), (4096, 16)))
    assert verdict(attend(*inputs, 0), attend, inputs).fault is None
    assert verdict(attend(*inputs, 0) * np.float32(1.01), attend, inputs).fault is True


def test_an_angle_that_is_an_activation_may_be_rounded_to_16_bits():
    x = A.astype(ml_dtypes.bfloat16)
    assert verdict(np.sin(x * x.dtype.type(3)), lambda x: np.sin(x * 3), (x.astype(np.float32),)).fault is False


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_given_angles_of_many_turns_may_not_be_rounded_to_16_bits(half):
    def rotate(x, angles):
        return x * np.cos(angles[:, ::-1]).astype(x.dtype) + x[:, ::-1] * np.sin(angles).astype(x.dtype)

    rng = np.random.default_rng(0)
    x, angles = rng.standard_normal((32, 64)).astype(half), rng.uniform(0, 500, (32, 64)).astype(np.float32)
    assert verdict(rotate(x, angles), rotate, (x, angles)).fault is False
    assert verdict(rotate(x, angles.astype(half).astype(np.float32)), rotate, (x, angles)).fault is True
    small = angles / 200
    assert verdict(rotate(x, small.astype(half).astype(np.float32)), rotate, (x, small)).fault is False


@pytest.mark.parametrize("rows", [1, 200])
@pytest.mark.parametrize("scale", [1e-2, 1e-6, 1e-7, 1e-8])
def test_an_accumulator_that_starts_at_the_bias_may_lose_tiny_terms(rows, scale):
    def linear(x, w, b):
        return x @ w + b

    rng = np.random.default_rng(0)
    x, w, b = (np.float32(rng.random(shape)) for shape in ((rows, 128), (128, 4), 4))
    x, w, b = np.tile(x, (200 // rows, 1)), w * np.float32(scale), b + 3
    serial = np.tile(b, (200, 1))
    for k in range(128):
        serial += x[:, k, None] * w[k]
    assert verdict(serial, linear, (x, w, b)).fault is not True
    assert verdict(serial * np.float32(1.0001), linear, (x, w, b)).fault is True


@pytest.mark.parametrize("nudge", [0, 4096])  # cut, and rounded with ties away from zero
@pytest.mark.parametrize("values", [np.arange(4096), np.linspace(-1, 1, 4096)])
def test_tf32_is_known_by_its_bits_on_evenly_spaced_inputs(values, nudge):
    a = np.float32(values).reshape(64, 64)
    short = ((a.view(np.int32) + nudge) & -8192).view(np.float32)
    found = verdict(short @ short, lambda a, b: a @ b, (a, a.copy()))
    assert (found.fault, found.findings[0].kind) == (False, "reduced-precision")
    assert verdict(short @ short, lambda a, b: a @ b, (a, a.copy()), ["tf32"]).declared_or_usual
    assert verdict(short[:, :-1] @ short[:-1], lambda a, b: a @ b, (a, a.copy())).fault is True


@pytest.mark.parametrize("seed", range(6))
def test_rows_that_repeat_count_as_one(seed):
    row, x = np.random.default_rng(seed).standard_normal((2, 2048)).astype(ml_dtypes.bfloat16)
    a = np.tile(row, (64, 1))
    output = (a * x).astype(np.float32).sum(1).astype(x.dtype)
    assert verdict(output, lambda a, x: a @ x, (a, x)).fault is not True
    assert verdict(output + x.dtype.type(16), lambda a, x: a @ x, (a, x)).fault is True


def test_a_bodys_distance_from_itself_hides_no_fault():
    def force(x):
        r = x[None] - x[:, None]
        return (r / np.sqrt((r * r).sum(-1, keepdims=True) + np.float32(1e-9)) ** 3).sum(1)

    x = np.random.default_rng(0).standard_normal((64, 3), np.float32)
    assert [verdict(force(x) * np.float32(factor), force, (x,)).fault for factor in (1, 1.01)] == [False, True]


def test_a_sum_of_whole_numbers_may_not_round_until_it_outgrows_the_format():
    x = np.ones(1 << 18, np.float32)
    assert verdict(x[1:].sum(), lambda x: x.sum(), (x,)).fault is True
    assert verdict(np.cumsum(x * 129)[-1], lambda x: x.sum(), (x * 129,)).fault is not True
    assert verdict(np.cumsum(x[3:] / np.float32(len(x) - 3))[-1], lambda x: x.mean(), (x[3:],)).fault is not True


def test_small_whole_numbers_leave_no_room_for_tf32():
    a, b = np.random.default_rng(0).integers(0, 10, (2, 512, 32)).astype(np.float32)
    assert verdict(a.T @ b + np.arange(32, dtype=np.float32)[:, None] % 3, lambda a, b: a.T @ b, (a, b)).fault is True


def test_an_average_of_whole_numbers_may_scale_each_term():
    torch = pytest.importorskip("torch")
    x = torch.randint(0, 256, (4, 40, 40), generator=torch.Generator().manual_seed(0)).float()
    output = sum(x[:, row::5, column::5] * (1 / 25) for row in range(5) for column in range(5))
    assert verdict(output, lambda x: torch.nn.functional.avg_pool2d(x, 5), (x,)).fault is False


@pytest.mark.parametrize(
    "formula",
    [
        lambda v: np.subtract.outer(v[:20], v[20:]) ** 2,
        lambda v: abs(np.subtract.outer(v, v)).sum(1),
        lambda v: np.subtract.reduce(v.reshape(5, 10)),
    ],
)
def test_other_ways_to_subtract_an_input_from_itself(formula):
    v = np.random.default_rng(0).standard_normal(50, np.float32)
    assert [verdict(formula(v) * np.float32(by), formula, (v,)).fault for by in (1, 1.1)] == [False, True]


def test_a_small_angle_beside_large_values_may_be_rounded():
    boxes = np.float32(np.random.default_rng(0).uniform(-1, 1, (500, 3)) * [200, 200, 3])
    assert verdict(np.sin(np.float16(boxes[:, 2])), lambda boxes: np.sin(boxes[:, 2]), (boxes,)).fault is False


def test_terms_that_cancel_are_not_taken_for_tiny_ones():
    rng = np.random.default_rng(0)
    a, b = np.float32(rng.standard_normal((2, 16384, 8)) * 1.5e-3)
    w = np.float32(rng.random((8, 8)) + 1)
    assert verdict(w, lambda w, a, b: w + a.T @ b, (w, a, b)).fault is True


def test_tf32_attention_on_evenly_spaced_inputs_is_no_bug():
    def short(x):
        return ((np.ascontiguousarray(x).view(np.int32) + 4096) & -8192).view(np.float32)

    def attend(q, k, v, operand=lambda x: x):
        scores = operand(q) @ operand(k.T) * np.float32(0.125)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return operand(weights) @ operand(v) / weights.sum(-1, keepdims=True)

    q, k, v = np.tile(np.float32(np.arange(4096, 8192) / 8192).reshape(64, 64), (3, 1, 1))
    assert verdict(attend(q, k, v, short), attend, (q, k, v)).fault is not True
    assert verdict(attend(q, k, v, short) * np.float32(1.01), attend, (q, k, v)).fault is True

"""Print-outs are read rightly, or else with a note or an error that names the cause."""

import re

import numpy as np
import printout_cases
import pytest
from hypothesis import given
from hypothesis import strategies as st
from printed_forms import CUBE, CUBES, DUMPS, EVERY, EXPECTED, MATRICES, SEVERAL, VECTORS, M, V

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.readers import ReadOptions, read_pasted, read_runs


def lists(outputs):
    return {name: each.read().reshape(each.shape).tolist() for name, each in outputs.items()}


def read(*texts, **options):
    return read_pasted(texts, ReadOptions(**options))


def sole(text, **options):
    (run,) = read(text, **options).runs
    (found,) = run.values()
    return found


@pytest.mark.parametrize(
    ("text", "values"), [(text, v) for texts, v in ((VECTORS, V), (MATRICES, M), (CUBES, CUBE)) for text in texts]
)
def test_one_array_in_many_forms(text, values):
    found = sole(text)
    assert found.read().reshape(found.shape).tolist() == values and not found.elided


@pytest.mark.parametrize(("text", "runs"), SEVERAL)
def test_outputs_and_runs(text, runs):
    for run, expected in zip(read(text).runs, runs, strict=True):
        assert list(run) == list(expected)
        for name, found in run.items():
            values = np.array(expected[name], found.dtype)
            np.testing.assert_array_equal(found.read().reshape(found.shape), values, strict=True)


@pytest.mark.parametrize(("text", "name"), EXPECTED)
def test_expected_values_are_the_reference(text, name):
    saved = read(text, text)
    assert lists(saved.reference) == {name: [1.5, 2.75]}
    assert [lists(run)[name] for run in saved.runs] == [[1.5, 2.5]] * 2 and set(saved.runs[0]) <= {name, "diff"}


def test_expected_values_that_change_between_runs_are_an_output():
    saved = read("C[0] = 1.5, expected 1.5", "C[0] = 1.5, expected 2.5")
    assert "differs between runs" in saved.notes[-1]
    assert not saved.reference and [lists(run)["expected"] for run in saved.runs] == [[1.5], [2.5]]


@pytest.mark.parametrize(
    "text",
    [
        "Result: 1.5 2.5 ... 9.5",
        "$1 = {1.5, 2.5, 9.5...}",
        "at 3: 1.5\nat 17: 2.5\nat 40: 9.5",
        "0     1.5\n1     2.5\n     ...\n99    9.5\nName: out, Length: 100, dtype: float32",
        "      a\n0   1.5\n1   2.5\n..  ...\n99  9.5\n\n[100 rows x 1 columns]",
    ],
)
def test_some_elements_only(text):
    assert sole(text).elided and sole(text).read().tolist() == [1.5, 2.5, 9.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("thread 0: sum = 1.5\nthread 1: sum = 2.5\nthread 2: sum =", "line 3"),
        ("thread 0: sum = 1.5\nthread 1: sum = 2.5e\nthread 2: sum = 1", "line 2"),
        ("out[0] = 1.5\nout[1] = oops\nout[2] = 1", "line 2"),
        ("Row 0: 1.5 2.5\nRow 1: 3.5", "line 2 has 1 value"),
        ("Row 0: 1.5-2.5 3.5\nRow 1: 3.5 4.5", "line 1"),
        ("thread 0: 1.5\nthread 1: 2.5\nthread 0: 1.5", "line 3 makes 2 values"),
        ("1.5 2.5\n[ CUDAFloatType{2,2} ]", "states the shape (2, 2)"),
        ("out[0] = - 1.5\nout[1] = 2.5", "line 1"),
        ("out[0] = 1.5\nout[1] = 2.5 e-3", "line 2"),
        ("out[0] = 1.5\nout[1] = 2^3", "line 2"),
        ("thread 0: sum = thread 1: sum = 1.5\n2.5\nthread 2: sum = 3.5\nthread 3: sum = 4.5", "line 1"),
        ("1e-3 * [1.25, 2.5]", "common factor"),
        ("2.5 *\n1.5 2.5", "not a power of ten"),
        ("Columns 3 through 4\n1.5 2.5", "do not continue"),
        ("Columns 1 through 3\n1.5 2.5", "2 of the 3 columns"),
        ("$1 = {0 <repeats 99999999999 times>}", "repeats values"),
        ("$1 = {1.5, 2.5", "cut off"),
        ("float r[2] = {1.5f, M_PI};", "`M_PI`"),
    ],
)
def test_faults_are_named(text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


def test_shape_folds_a_labelled_list_and_keeps_a_column_that_counts():
    assert sole("Result: 1.5 2.5\n3.5 4.5\n5.5", shape=(5,)).read().tolist() == [1.5, 2.5, 3.5, 4.5, 5.5]
    assert sole("0 1.5\n1 2.5\n2 3.5", shape=(3, 2)).read().tolist() == [0, 1.5, 1, 2.5, 2, 3.5]
    assert "add a header" in read("0,1.5\n2,2.5\n1,3.5").notes[0]


def test_columns_in_another_order_are_no_difference_between_runs():
    with pytest.raises(InputError, match="paste 2 has the columns of paste 1 in another order"):
        read("a,b\n1.5,2.5", "b,a\n2.5,1.5")


def test_what_is_passed_over_is_quoted():
    notes = " ".join(read((DUMPS / "side-by-side.txt").read_text()).notes)
    assert "`Device 0: 108 SMs`" in notes and "`Elapsed = 0.42 ms`" in notes
    assert "`loss = 0.5`" in read("loss = 0.5\ntensor([1., 2.])").notes[0]


@given(
    text=st.sampled_from(EVERY), line=st.sampled_from(["{}", "x = {}", "took {} ms", "a b {} c"]), at=st.floats(0, 1)
)
def test_no_added_number_is_lost_in_silence(text, line, at):
    lines = text.split("\n")
    lines.insert(round(at * len(lines)), line.format("77.25"))
    try:
        saved = read("\n".join(lines))
    except InputError:
        return
    values = [each.read() for run in (*saved.runs, saved.reference) for each in run.values()]
    count = sum(each.size for run in (*read(text).runs, read(text).reference) for each in run.values())
    noted = {note for note in saved.notes if "assed over" in note} - set(read(text).notes)
    assert noted or sum(map(len, values)) > count


@given(text=st.sampled_from(EVERY), seed=st.integers(0, 2**32))
def test_damaged_text_is_read_or_its_fault_is_named(text, seed):
    random, letters = np.random.default_rng(seed), list(text)
    for place in random.integers(len(letters), size=3):
        letters[place] = random.choice(["", *'[](){},;.=:*"# \t\n-e0x'])
    try:
        read("".join(letters))
    except InputError as error:
        assert "paste 1" in str(error) and "known format" not in str(error)


def test_stated_dtypes_and_the_rounding_of_a_scale():
    assert sole((DUMPS / "scalars.txt").read_text()).dtype == np.float32
    assert sole(" 1.5\n[ CUDABFloat16Type{1} ]").dtype.name == "bfloat16"
    assert sole((DUMPS / "matlab-scale.txt").read_text()).resolution == 0.05
    assert sole("1.0e+12 *\n 0.0000 1.2500 0").resolution == 5e7


def test_bit_patterns():
    saved = read_runs([str(DUMPS / "bits-a.txt"), str(DUMPS / "bits-b.txt")], ReadOptions("float32"))
    first = np.float32([1, np.pi])
    assert [lists(run)["result"] for run in saved.runs] == [first.tolist(), np.nextafter(first, np.float32(9)).tolist()]
    assert sole("3f800000 c0000000", dtype="float32").read().tolist() == [1, -2]
    assert sole("h[0] = 0x3C00\nh[1] = 0", dtype="float16").read().tolist() == [1, 0]
    assert sole("0xffffffff 0x2", dtype="int32").read().tolist() == [-1, 2]
    assert sole("0x10 0x2").read().tolist() == [16, 2] and "bits, give --dtype" in read("0x10 0x2").notes[0]
    refused = (
        ("0x3f800000", "float16"),
        ("0x3f800000", "float64"),
        ("0x3c00 1.5", "float16"),
        ("500", "float8_e4m3fn"),
    )
    for text, dtype in refused:
        with pytest.raises(InputError, match=dtype):
            read(text, dtype=dtype)


def test_bits_beside_digits_are_the_value_only_if_they_agree():
    found = sole("x[0] = 1.000000 (0x3f800001)\nx[1] = 0.000000 (0x33800000)")
    assert found.read().tolist() == [1 + 2**-23, 2**-24] and (found.dtype, found.resolution) == (np.float32, None)
    assert sole("1.0 0x3c01").read().tolist() == [1 + 2**-10] and sole("1.0 0x3f81").read().tolist() == [1 + 2**-7]
    saved = read("x[0] = 1.5 (0x3f800001)\nx[1] = 2.0 (0x40000000)")
    assert lists(saved.runs[0])["x"] == [1.5, 2] and "read as integers" in " ".join(saved.notes)


def test_generated_print_outs_are_never_misread_in_silence():
    outcomes = {
        seed: printout_cases.judge(seed)[0] for seed in (*range(150), 6428, 202874, 204300, 300343, 305219, 308397)
    }
    assert [seed for seed, outcome in outcomes.items() if outcome == "silent"] == []
    assert list(outcomes.values()).count("right") >= 140  # refusing everything would pass so far


@pytest.mark.parametrize("form", ["%f", "%g", "%.3e"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_print_out_equals_its_own_array_and_no_other(tmp_path, form, dtype):
    array = (np.random.default_rng(0).normal(size=500) * np.logspace(-3, 3, 500)).astype(dtype)
    np.save(tmp_path / "a.npy", array)
    other = array.copy()
    other[7] += 3e-6
    np.savetxt(tmp_path / "b.txt", other, form)
    saved, printed = (run["result"].read() for run in read_runs([str(tmp_path / n) for n in ("a.npy", "b.txt")]).runs)
    assert np.flatnonzero(saved != printed).tolist() == [7]


def test_a_lone_zero_above_one_column(tmp_path):
    (tmp_path / "a.csv").write_text("0\n0.125\n-1.75\n2.5\n")
    saved = read_runs([str(tmp_path / "a.csv")])
    assert lists(saved.runs[0]) == {"result": V} and "header" in saved.notes[0]
    assert read_runs([str(tmp_path / "a.csv")], ReadOptions(shape=(4,))).runs[0]["result"].size == 4
    assert sole("0\n1.5\n2.0").read().tolist() == [1.5, 2]
    assert sole("0\n1.5\n2.5").read().tolist() == [0, 1.5, 2.5] and "header" in read("0\n1.5\n2.5").notes[0]
    assert sole("0\n1\n2.5").size == 3


PREFIXES = ["", "[INFO] ", "12:00:01 ", "DEBUG: ", "kernel<float>: ", "k.cu(12): ", "cuda:0 ", "GPU 0: ", "- "]
PLACES = ["thread {i}: ", "tid={i} ", "[{i}] ", "T{i} ", "#{i}: ", "blk {b} thr {t}: ", "({b},{t}) ", "[{b}][{t}] "]
PLACES += ["Element {i} of 6 ", "thread {i} out of 6, "]
FORMS = ["{v:f}", "val={v:g}", "sum = {v:.4e}", "value is {v}", "x={v:+9.3f};", "out[{i}] = {v}", "y={v} ok"]
OTHERS = ["Launching 2 blocks of 3 threads", "Test PASSED", "Kernel time: 0.42 ms", "N = 6", "", "Max error: 0.0"]


@given(st.tuples(*map(st.sampled_from, (PREFIXES, PLACES, FORMS))), st.sets(st.sampled_from(OTHERS)), st.data())
def test_threads_print_in_any_order_among_other_lines(parts, others, data):
    values = [0.125, -1.75, 2.5, 3.0, 1234.5, -0.5]
    lines = ["".join(parts).format(i=i, b=i // 3, t=i % 3, v=v) for i, v in enumerate(values)]
    assert sole("\n".join(data.draw(st.permutations(lines + sorted(others))))).read().tolist() == values


def test_a_heading_above_bare_numbers_heads_nothing_after_them():
    text = "run=1\nval (3):\n477 -461 134\nrun=2\nval (3):\n178 -386 -470\n==1234== ERROR SUMMARY: 0 errors"
    found = [array.read().tolist() for run in read(text).runs for array in run.values()]
    assert found == [[477, -461, 134], [178, -386, -470]]


@pytest.mark.parametrize(
    "text",
    [
        "seed: 1234\nacc_0\t0.125\nacc_1\t-1.75\nacc_2\t2.5",
        "acc_1\t0.125 took 0.105 ms\nacc_2\t-1.75 took 0.115 ms\nacc_3\t2.5 took 0.125 ms",
    ],
)
def test_settings_and_timings_beside_labelled_rows_are_no_values(text):
    assert sole(text).read().ravel().tolist() == V


def test_numbered_rows_may_be_tuples():
    [found] = read("out:\n[0] (568, 492)\n[1] (9, 56)\n[2] (-513, 53)").runs[0].values()
    assert (found.shape, found.read().ravel().tolist()) == ((3, 2), [568, 492, 9, 56, -513, 53])


def test_a_column_of_units_does_not_make_timings_of_the_values():
    assert sole("i,value,unit\n0,0.125,ms\n1,-1.75,ms\n2,2.5,ms").read().tolist()[-1] == 2.5


def test_a_count_under_a_heading_leaves_it_the_lines_below():
    assert read("out:\n3\n[0] 1.5\n[1] 2.5\n[2] 3.5\nref:\n3\n[0] 1.5\n[1] 2.5\n[2] 3.6").reference

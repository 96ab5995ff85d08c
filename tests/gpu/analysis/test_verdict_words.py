"""The one-word verdict, and the line that speaks for several outputs."""

from dataclasses import replace

import numpy as np
import pytest

from ulpscope.gpu import compare
from ulpscope.gpu.checks.recording.markdown import markdown

NOISE = np.random.default_rng(0).standard_normal(64).astype(np.float32)
TENTHS = (np.zeros(1000, int), np.full(1000, 0.1, np.float32))
ONES = (np.zeros(1000, int), np.ones(1000, np.float32))
HUGE = (np.zeros(4, int), np.full(4, 60000, np.float16))


@pytest.mark.parametrize(
    ("runs", "given", "verdict"),
    [
        ([NOISE, NOISE], {}, "Cannot tell"),
        ([NOISE], {"reference": NOISE}, "Exact"),
        ([NOISE[::-1]], {"reference": NOISE}, "Cannot tell"),
        ([np.nextafter(NOISE, 9)], {"reference": NOISE}, "Cannot tell"),
        ([np.float32([1000])], {"terms": ONES}, "Exact"),
        ([np.float32([999])], {"terms": ONES}, "Bug"),
        ([np.cumsum(TENTHS[1])[-1:]], {"terms": TENTHS}, "Rounding"),
        ([np.float16([np.inf])], {"terms": HUGE}, "Rounding"),
    ],
)
def test_the_headline_leads_with_the_verdict(runs, given, verdict):
    report = compare(runs, **given)
    (output,) = report.outputs.values()
    assert report.verdict == output.verdict == verdict and report.headline == output.headline
    assert output.headline.lower() == f"{verdict}: {output.sentence}".lower()


def test_one_line_speaks_for_all_outputs():
    reference = {"a": NOISE, "b": NOISE, "c": NOISE}
    report = compare([{"a": NOISE, "b": NOISE + 1, "c": NOISE * 2}], reference=reference)
    assert (report.verdict, report.leading_output) == ("Cannot tell", "b")
    assert str(report).splitlines()[0] == "Cannot tell: 2 of 3 outputs differ from what is expected, first b."
    report = compare([reference], reference=reference)
    assert (report.headline, report.leading_output) == ("Exact: all 3 outputs equal the reference.", "a")


def test_a_tuples_members_are_called_outputs():
    report = compare([(NOISE + 1, NOISE)], reference=(NOISE, NOISE))
    assert report.headline.endswith(": output 0.") and "\noutput 1 (64, float32)" in str(report)
    assert compare([(NOISE, NOISE)], reference=(NOISE, NOISE)).headline == "Exact: both outputs equal the reference."


def test_the_headline_does_not_leave_out_nan():
    runs = [np.where(np.arange(64) < 5, np.nan, values) for values in (NOISE, np.nextafter(NOISE, 9))]
    assert "5 are NaN or infinite" in compare(runs).headline
    assert "1 is NaN or infinite" in compare([np.float32([np.nan])], terms=ONES).headline


def test_ulps_from_a_true_zero_are_not_quoted():
    assert (
        "ULP"
        not in str(compare([np.float32([6e-7, 1])], reference=np.float32([0, 1]))).split("Right:")[1].split("\n")[0]
    )


def test_a_print_out_is_not_promised_a_formula(cli, tmp_path):
    for run in range(2):
        (tmp_path / f"{run}.txt").write_text(f"1.25 2.5{run} 3.75")
    assert "saved, not printed, a formula" in cli("compare", tmp_path / "0.txt", tmp_path / "1.txt")[1]


def test_markdown_keeps_shapes_whole_and_punctuation_outside_code():
    report = replace(compare([NOISE]), notes=("For assert_close: bfloat16[2, 24, 64], error 11%.",))
    assert "For `assert_close`: `bfloat16[2, 24, 64]`, error 11%." in markdown(report, {}, None, None, "")

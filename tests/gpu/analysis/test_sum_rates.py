"""Generated sums of every dtype and style. docs/findings.md has the rates of many more."""

from collections import Counter

import pytest
import sum_cases


def test_no_false_alarm_and_no_gross_fault_cleared():
    found = [trial for seed in range(40) for trial in sum_cases.judge(seed)]
    assert [words for kind, fault, words in found if fault is (kind != "faulty")] == []
    tally = Counter((kind, fault) for kind, fault, _ in found)  # "cannot tell" of everything would pass so far
    assert tally["correct", False] >= 9 * tally["correct", None]
    assert tally["faulty", True] >= max(20, 3 * tally["faulty", None])


@pytest.mark.parametrize("seed", [97, 172, 227, 332, 335, 967, 970, 1275, 1355, 1388])
def test_three_times_the_error_is_not_cleared_in_a_few_elements(seed):
    """Each fault is within the allowance of some order: by its sign, by one element, or by the last rounding."""
    assert [trial[:2] for trial in sum_cases.judge_few(seed)] == [("correct", False), ("faulty", None)]

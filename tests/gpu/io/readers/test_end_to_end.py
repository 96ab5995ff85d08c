"""From a file to the verdict."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from ulpscope.gpu import check, compare
from ulpscope.main import main

DATA = Path(__file__).parent / "data"


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_printed_expected_values_are_the_reference_unless_one_is_given(report):
    (name, output), *others = report("compare", DATA / "dumps/expected.txt")["outputs"].items()
    assert (name, output["runs"], output["wrong"], others) == ("C", 1, 1, [])
    np.save("ref.npy", [1.5, 2.5])
    assert report("compare", DATA / "dumps/expected.txt", "--reference", "ref.npy")["outputs"]["C"]["wrong"] == 0


@pytest.mark.parametrize("options", [(), ("--shape", "2,2")])
@pytest.mark.parametrize("gap", [",", " "])
def test_a_references_columns_are_matched_by_name(report, gap, options):
    Path("run.csv").write_text("a,b\n1.5,2.5\n3.5,4.5\n".replace(",", gap))
    for last, wrong in (("3.5", 0), ("9.5", 1)):
        Path("ref.csv").write_text(f"B,A\n2.5,1.5\n4.5,{last}\n".replace(",", gap))
        found = report("compare", "run.csv", "--reference", "ref.csv", *options)
        assert found["outputs"]["result"]["wrong"] == wrong and "matched by name" in " ".join(found["notes"])


def test_a_reference_with_its_indices_in_another_order_is_refused(tmp_path, capsys):
    (run := tmp_path / "run.csv").write_text("i,j,v\n0,0,1.5\n0,1,2.5\n1,0,3.5\n1,1,4.5\n")
    (ref := tmp_path / "ref.csv").write_text("j,i,v\n0,0,1.5\n1,0,2.5\n0,1,3.5\n1,1,4.5\n")
    assert main(["compare", str(run), "--reference", str(ref)]) == 2
    assert "in another order" in capsys.readouterr().err


def test_bit_patterns_one_step_apart_vary(report):
    found = report("compare", DATA / "dumps/bits-a.txt", DATA / "dumps/bits-b.txt", "--dtype", "float32")
    assert found["outputs"]["result"]["varying"] == 2


@pytest.mark.parametrize("files", [("a.npy", "a.txt"), ("a.txt", "a.npy")])
def test_a_print_out_does_not_vary_against_its_own_array(report, files):
    array = np.random.default_rng(0).normal(size=(20, 5)).astype(np.float32)
    np.save("a.npy", array)
    np.savetxt("a.txt", array, "%f")
    assert report("compare", *files)["outputs"]["result"]["varying"] == 0


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_is_judged_saved_and_reopened(report, dtype):
    np.save("a.npy", np.array([1, 2, 3, np.nan], getattr(ml_dtypes, dtype)))
    np.save("b.npy", np.array([1, 2, 6, np.nan], getattr(ml_dtypes, dtype)))
    np.save("ref.npy", [1, 2, 3, np.nan])
    found = report("compare", "a.npy", "b.npy", "--dtype", dtype, "--reference", "ref.npy", "--save", "a.ulp")
    output = found["outputs"]["result"]
    assert (output["dtype"], output["varying"], output["wrong"]) == (dtype, 1, 1)
    assert report("report", "a.ulp")["outputs"] == found["outputs"]


PAIR = (np.float32([1, 2]), np.int64([3, 4]))


@pytest.mark.parametrize(
    ("out", "ref", "wrong"),
    [
        (np.eye(2), np.ones((2, 2)), {"result": 2}),
        ([1.0, 2.0], [1.0, 2.5], {"result": 1}),
        (1.5, 1.25, {"result": 1}),
        (PAIR, (PAIR[0], PAIR[1] + 1), {"0": 0, "1": 2}),
        ([PAIR[0]], [PAIR[0]], {"result": 0}),
    ],
)
def test_a_result_and_its_reference_are_compared_as_one_run(out, ref, wrong):
    for found in (compare(out, ref), compare(out, reference=ref)):
        assert {name: (each.runs, each.wrong) for name, each in found.outputs.items()} == {
            name: (1, count) for name, count in wrong.items()
        }


def test_topk_and_max_of_pytorch():
    x = pytest.importorskip("torch").tensor([[1.0, 3.0, 2.0]])
    assert [each.wrong for each in compare(x.topk(2), x.flip(1).topk(2)).outputs.values()] == [0, 1]
    assert [each.runs for each in check(lambda: x.max(1), runs=2).outputs.values()] == [2, 2]


def test_side_entries_among_results():
    class Cache:
        pass

    found = check(lambda: {"out": np.ones(2), "cache": Cache(), "name": "text", "labels": np.array(["a"])}, runs=2)
    assert list(found.outputs) == ["out"]
    assert any("cache (Cache), name (str), labels (str32)" in note for note in found.notes)

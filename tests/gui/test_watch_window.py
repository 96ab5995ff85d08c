"""Watching and shaking in the window, on logs that an H100 gave, and on a GPU."""

import pytest

import lab
from ulpscope.gpu.analysis.maps.layers import Mark
from ulpscope.gpu.checks.validate import make_user_request

SCRIPT = lab.MAIN.parent / "tests" / "gpu" / "checks" / "watch" / "replayed.py"


def marked_lines(listing):
    selections = listing.text.extraSelections()
    return [it.cursor.block().text().strip() for it in selections if it.format.background().color().alpha() < 255]


def test_watch_shows_a_race_and_every_write_with_its_line(open_window):
    user = open_window(subject=make_user_request([f"{SCRIPT}:cupy_racy_scatter"], runs=2, backend="cpu"))
    results, buttons = user.window.results, user.window.sidebar.user.watching
    assert not user.settle().report.fault and not results.drawer.offers("writes")
    user.click(buttons.watch)
    frame, writes = user.settle(), results.writes
    assert "race to overwrite each other at cupy_cases.py:22" in user.headline and frame.maps[3].mode == "writes"
    results.look({"pinned": 0})
    pinned = user.settle().pinned
    results.drawer.open("writes")
    user.until(lambda: writes.listing.isVisible())
    assert marked_lines(writes.listing) == ["out[index[K]] += values[K];  // the racy scatter"]
    assert writes.rows.rowCount() == 269 == int(pinned.numbers["writes"])
    writes.table.scrollToBottom()
    user.until(lambda: writes.rows.index(268, 0).data() == "269")
    assert [writes.rows.index(268, column).data() for column in (1, 5)] == ["racy_scatter", "update"]


def test_an_unwritten_element_stands_out_and_shake_says_what_it_saw(open_window):
    user = open_window(subject=make_user_request([f"{SCRIPT}:cupy_weighted"], runs=2, backend="cpu", watch=True))
    for mode in ("writes", "block", "line"):
        user.window.results.look({"modes": ("", "", "", mode)})
        shown = user.settle().maps[3]
        assert shown.mode == mode and shown.legend[Mark.UNWRITTEN] == "no watched write"
    user.window.results.look({"pinned": 15})
    user.settle()
    user.window.results.drawer.open("writes")
    user.until(lambda: "No watched kernel wrote it" in user.window.results.writes.caption.text())
    user.click(user.window.sidebar.user.watching.shake)
    assert "No race seen in 24 shaken runs of weighted." in user.settle().report.notes


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("case", "button", "comment"),
    [("racy_scatter", "watch", "the racy scatter"), ("racy_softmax", "shake", "the total")],
)
def test_the_buttons_find_a_race_in_a_running_kernel(open_window, case, button, comment):
    source = SCRIPT.with_name("cupy_cases.py")
    line = next(n for n, text in enumerate(source.read_text().splitlines(), 1) if text.endswith(f"// {comment}"))
    user = open_window(subject=make_user_request([f"{source}:{case}"], runs=2))
    user.settle()
    user.click(getattr(user.window.sidebar.user.watching, button))
    frame = user.settle()
    assert user.headline.startswith("Bug") and f"cupy_cases.py:{line}" in user.headline
    assert [output.findings[0].kind for output in frame.report.outputs.values()] == ["race"]

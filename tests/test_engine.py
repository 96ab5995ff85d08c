import pytest
from hypothesis import given
from hypothesis import strategies as st

import lab
from ulpscope.gpu.engine import messages as m
from ulpscope.gpu.engine.session import Session
from ulpscope.gpu.wire import Decoder, WireError, encode


@pytest.fixture(scope="module")
def frame():
    sent = []
    session = Session(sent.append)
    session.handle(m.View(pinned=3))
    session.handle(m.Start(1, lab.request(image_size=6, loops=50, dtype="bfloat16", runs=2)))
    while session.work() is not None:
        session.handle(m.Drawn())
    return [message for message in sent if isinstance(message, m.Frame)][-1]


def test_a_frame_survives_the_wire_in_any_pieces(frame):
    data, decoder = encode(frame) * 2, Decoder(m.ToWindow)
    copies = [copy for start in range(0, len(data), 37) for copy in decoder.feed(data[start : start + 37])]
    assert len(copies) == 2 and copies[1].report == frame.report and copies[1].request == frame.request
    assert copies[1].maps[0].values.tobytes() == frame.maps[0].values.tobytes()


@given(st.data())
def test_damaged_messages_raise_only_wire_errors(frame, data):
    damaged = bytearray(encode(frame))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert all(isinstance(message, m.Frame) for message in Decoder(m.ToWindow).feed(bytes(damaged)))
    except WireError as error:
        assert "message" in str(error)


def test_the_newest_request_wins():
    sent = []
    session = Session(sent.append)
    session.handle(m.Start(1, lab.request(strategy="kahan", loops=10**9)))
    session.work()
    session.handle(m.Start(2, lab.request(loops=5, strategy="exact")))
    while session.work() is not None:
        session.handle(m.Drawn())
    assert {(item.number, item.request.experiment.loops) for item in sent if isinstance(item, m.Frame)} == {(2, 5)}
    assert [item.task for item in sent if isinstance(item, m.Status)][-1] == ""

"""The engine process: messages in on standard input, and out on standard output."""

import os
import queue
import signal
import sys
import threading
from typing import NoReturn

from ulpscope.gpu.engine.messages import Start, ToEngine, ToWindow
from ulpscope.gpu.engine.session import Session
from ulpscope.gpu.wire import Decoder, WireError, encode, private_output


def _listen(inbox: "queue.SimpleQueue[ToEngine]") -> NoReturn:
    """On a thread of its own, so that the process ends with the window even in the middle of a kernel."""
    decoder = Decoder(ToEngine)
    try:
        while data := os.read(sys.stdin.fileno(), 1 << 16):
            for message in decoder.feed(data):
                inbox.put(message)
    except (OSError, WireError) as error:
        print(f"ulpscope engine: {error}", file=sys.stderr, flush=True)
        os._exit(2)
    os._exit(0)


def _collect(inbox: "queue.SimpleQueue[ToEngine]", wait: float | None) -> list[ToEngine]:
    """What has arrived, less the requests that a newer one replaces."""
    try:
        batch = [inbox.get(timeout=wait)]
    except queue.Empty:
        return []
    while not inbox.empty():
        batch.append(inbox.get())
    starts = [message for message in batch if isinstance(message, Start)]
    return [message for message in batch if not isinstance(message, Start) or message is starts[-1]]


def serve() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the window's to answer
    output = private_output()

    def send(message: ToWindow) -> None:
        try:
            output.write(encode(message))
            output.flush()
        except OSError:
            os._exit(0)

    inbox: queue.SimpleQueue[ToEngine] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    session = Session(send)
    wait = None
    while not session.broken:
        for message in _collect(inbox, wait):
            session.handle(message)
        wait = session.work()
    os._exit(2)  # without waiting for a kernel that may still be running

"""The engine process: messages in on standard input, and out on standard output."""

import os
import queue
import signal
import sys
import threading
from typing import NoReturn

from ulpscope.gpu.engine.edits import Edits
from ulpscope.gpu.engine.link import Packer, greeting
from ulpscope.gpu.engine.messages import Start, ToEngine, ToWindow
from ulpscope.gpu.engine.session import Session
from ulpscope.gpu.wire import Decoder, WireError, encode, private_output

_POLL_SECONDS = 0.3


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


def serve(link: bool = False) -> NoReturn:
    """With `link`, the window is at the other end of ssh."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the window's to answer
    output = private_output()
    pack = Packer().pack if link else encode

    def write(data: bytes) -> None:
        try:
            output.write(data)
            output.flush()
        except OSError:
            os._exit(0)

    def send(message: ToWindow) -> None:
        write(pack(message))

    if link:
        write(greeting())
    inbox: queue.SimpleQueue[ToEngine] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    session = Session(send)
    wait, edits = None, Edits(Start(0))
    while not session.broken:
        for message in _collect(inbox, wait):
            if link and isinstance(message, Start):
                edits = Edits(message)
            session.handle(message)
        wait = session.work()
        if edits.stamps:
            wait = _POLL_SECONDS if wait is None else wait
            if edited := edits.poll():
                send(edited)
    os._exit(2)  # without waiting for a kernel that may still be running

"""Runs the session on a thread, and leaves that thread behind when a slice keeps the user waiting.

Most slices take milliseconds, but one NumPy call on a very large array cannot be cut short.
"""

import os
import threading
import time
import traceback
from collections import deque
from contextlib import suppress

from ulpscope.gpu.app.engine import messages as m
from ulpscope.gpu.app.engine.job import Send
from ulpscope.gpu.app.engine.session import Session
from ulpscope.gpu.app.engine.watch_files import Edits
from ulpscope.gpu.progress import Cancelled, unwanted

_WAIT_SECONDS, _CANCEL_WAIT_SECONDS = 0.04, 0.02
_MOST_LEFT_BEHIND = 4  # at once, since each holds its memory until its slice ends
_POLL_SECONDS = 0.3
REST_SECONDS = 1.0  # before memory is given back, which a quick next change would only have to fetch again


def _sooner(wait: float | None, seconds: float) -> float:
    return seconds if wait is None else min(wait, seconds)


class Worker:
    def __init__(self, send: Send, link: bool) -> None:
        """With `link`, the window is on another computer: it cannot watch the user's files, and frames are slow."""
        self._out, self._link = send, link
        self._lock = threading.Condition()  # guards what follows, and sending
        self._inbox: deque[m.ToEngine | Session] = deque()  # a session is one that was left behind, and has ended
        self._in_hand: m.ToEngine | Session | None = None  # taken, and perhaps not yet handled
        self._left_behind = 0
        self._edits = Edits()
        self._begin(Session(self._send, frames_ahead=1 if link else 2))

    def _begin(self, session: Session) -> None:
        self._session, self._thread = session, threading.Thread(target=self._serve, args=(session,), daemon=True)
        self._thread.start()

    def _is_left_behind(self) -> bool:
        return threading.current_thread() is not self._thread

    def _send(self, message: m.ToWindow) -> None:
        with self._lock:
            if not self._is_left_behind():
                self._out(message)

    def put(self, message: m.ToEngine) -> None:
        """The thread that listens calls this. It may wait a moment to see the message taken."""
        with self._lock:
            if isinstance(message, m.Start):  # the newest request wins
                self._inbox = deque(item for item in self._inbox if not isinstance(item, m.Start))
            self._inbox.append(message)
            self._lock.notify_all()
            if isinstance(message, m.Start | m.Cancel):
                self._watch(_CANCEL_WAIT_SECONDS if isinstance(message, m.Cancel) else _WAIT_SECONDS)

    def _watch(self, seconds: float = _WAIT_SECONDS) -> None:
        """Give each thread the full wait before replacing it. With less, threads could replace each other for ever."""
        watched = self._thread
        self._lock.wait_for(lambda: not self._inbox or self._thread is not watched, seconds)
        if self._thread is watched:
            self._move_on()

    def _move_on(self) -> None:
        """If a new request or a cancel is still waiting, stop waiting for the slice."""
        urgent = [item for item in self._inbox if isinstance(item, m.Start | m.Cancel)]
        if not urgent or any(isinstance(item, m.Export) for item in (self._in_hand, *self._inbox)):
            return  # a save needs the results as they are
        cancel = not any(isinstance(item, m.Start) for item in urgent)
        if self._left_behind < _MOST_LEFT_BEHIND and self._session.can_be_left(for_cancel=cancel):
            self._left_behind += 1
            if isinstance(self._in_hand, m.View | m.Play):  # it may not have reached the session yet
                self._inbox.appendleft(self._in_hand)
            self._in_hand = None
            self._begin(self._session.successor(for_cancel=cancel))
        elif cancel:  # nothing more begins, and what is shown will still be there when the slice ends
            self._out(self._session.idle_status)

    def _take(self, wait: float | None) -> m.ToEngine | Session | None:
        with self._lock:
            self._lock.wait_for(lambda: self._inbox or self._is_left_behind(), wait)
            if self._is_left_behind():
                raise Cancelled
            self._lock.notify_all()
            self._in_hand = self._inbox.popleft() if self._inbox else None
            return self._in_hand

    def _serve(self, session: Session) -> None:
        unwanted.set(self._is_left_behind)
        try:
            with suppress(Cancelled):
                self._loop(session)
            session.close()
        except BaseException:  # the window would wait for ever on an engine with no thread
            traceback.print_exc()
            os._exit(2)
        with self._lock:
            self._left_behind -= 1
            self._inbox.append(session)
            self._lock.notify_all()
            if self._left_behind == _MOST_LEFT_BEHIND - 1:
                self._watch()

    def _loop(self, session: Session) -> None:
        wait: float | None = 0
        tidy_at: float | None = None
        while not session.broken:
            while message := self._take(wait):
                if self._link and isinstance(message, m.Start):
                    self._edits = Edits(message)
                session.take_back(message) if isinstance(message, Session) else session.handle(message)
                wait = 0
                if not isinstance(message, m.Drawn | m.ReadElement):
                    tidy_at = time.monotonic() + REST_SECONDS
            wait = session.work()
            if not session.at_rest:
                tidy_at = time.monotonic() + REST_SECONDS
            elif tidy_at and (left := tidy_at - time.monotonic()) > 0:
                wait = _sooner(wait, left)
            elif tidy_at:
                tidy_at = None
                session.tidy()
            if self._edits.stamps:
                wait = _sooner(wait, _POLL_SECONDS)
                if edited := self._edits.poll():
                    self._send(edited)
        os._exit(2)  # without waiting for a kernel that may still be running

"""The window's end of the engine: starts the process, passes messages, and starts it again if it dies.

An engine on another computer is the far end of an ssh process. When that ends, it waits to be told to try again.
"""

import sys

from PySide6.QtCore import QObject, QProcess, QProcessEnvironment, QTimer, Signal

from ulpscope.gpu.app.engine import messages as m
from ulpscope.gpu.app.engine.compression import MismatchError, Unpacker, protocol
from ulpscope.gpu.app.engine.ssh import Remote
from ulpscope.gpu.app.engine.validate import check, check_answer
from ulpscope.gpu.io.process.messages import Decoder, WireError, encode, own_command
from ulpscope.gpu.io.process.watchdog import Watchdog
from ulpscope.gpu.request import FilesRequest, Request, WorkloadRequest
from ulpscope.gpu.version import VERSION

_MOST_DEATHS = 3  # in a row with no frame between them; then it waits for the next change
_DEBOUNCE_MS = 100  # while dragging, a request has this long to answer before the next replaces it
_GREETING_MS = 90_000  # long enough for a slow login and a cold start
_MOST_PRINTED = 4000  # characters of ssh's standard error that are kept


class EngineClient(QObject):
    received = Signal(object)  # a message of ToWindow
    trouble = Signal(str)
    changed = Signal()  # the process has started, greeted or ended
    ended = Signal()  # so whatever it was asked for will not come

    def __init__(self, parent: QObject, remote: Remote | None = None) -> None:
        super().__init__(parent)
        self.remote = remote
        self.number = 0  # of the newest request
        self._start: m.Start | None = None  # what a new engine is to work on
        self._last_good: m.Start | None = None
        self._asked: dict[int, m.Start] = {}  # those that a frame may yet answer
        self._settings: dict[type, m.ToEngine] = {}  # what else it must be told
        self._overtaken: m.Frame | None = None
        self._unsent = self._expected_exit = False
        self._deaths = 0
        self._printed = self._gave_up = ""  # by the far side; and why this side gave up on it
        self._decoder: Decoder | Unpacker = Decoder(m.ToWindow)
        self._debounce = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._debounce.timeout.connect(self._show_overtaken)
        self._debounce.timeout.connect(self._flush)
        self._greeting = QTimer(self, singleShot=True, interval=_GREETING_MS)
        self._greeting.timeout.connect(lambda: self._give_up("did not answer as an engine. Check the remote command."))
        self._watchdog: Watchdog | None = None  # for an ssh that hangs, or an engine too busy to see its input close
        self.process = QProcess(self)
        self.process.readyReadStandardOutput.connect(self._read)
        self.process.readyReadStandardError.connect(self._read_printed)
        self.process.finished.connect(self._ended)
        self.process.errorOccurred.connect(self._failed)

    @property
    def running(self) -> bool:
        return self.process.state() != QProcess.ProcessState.NotRunning

    @property
    def greeted(self) -> bool:
        return not isinstance(self._decoder, Unpacker) or self._decoder.greeted

    def start(self, request: Request) -> int:
        """Returns the number that its replies will carry."""
        self.number += 1
        self._start, self._unsent, self._deaths = m.Start(self.number, request), True, 0
        if not self.running:
            self._launch()
        elif not self._debounce.isActive():
            self._flush()
            self.process.waitForBytesWritten(0)  # now, and not once the control has been painted
        return self.number

    def stop(self) -> int:
        """Drop the request, with none in its place. Returns a number that no reply will carry."""
        self.number, self._start = self.number + 1, None
        self._write(m.Cancel())
        return self.number

    def move_to(self, remote: Remote | None) -> None:
        """End the engine. The next request starts one there."""
        self.close()
        self.process.blockSignals(False)
        self.remote, self._start, self._last_good, self._overtaken = remote, None, None, None
        self.ended.emit()

    def send(self, message: m.ToEngine) -> None:
        if isinstance(message, m.View | m.Play):
            self._settings[type(message)] = message
        elif isinstance(message, m.Step | m.Cancel | m.Rank | m.Sweep):
            self._flush()  # they are meant for the newest request
        self._write(message)

    def close(self) -> None:
        self._debounce.stop()
        self._greeting.stop()
        self.process.blockSignals(True)
        self._stop_watchdog()
        self.process.kill()
        self.process.waitForFinished(5000)  # the driver takes a moment to free a CUDA context

    def _stop_watchdog(self) -> None:
        watchdog, self._watchdog = self._watchdog, None
        if watchdog:
            watchdog.end()

    def _write(self, message: m.ToEngine) -> None:
        if self.running:
            self.process.write(encode(message))

    def _launch(self) -> None:
        self._decoder = Unpacker() if self.remote else Decoder(m.ToWindow)
        self._expected_exit, self._printed, self._gave_up, self._asked = False, "", "", {}
        modes, environment = QProcess.ProcessChannelMode, QProcessEnvironment.systemEnvironment()
        self.process.setProcessChannelMode(modes.SeparateChannels if self.remote else modes.ForwardedErrorChannel)
        # Batch mode does not reach the ssh of a jump host. With no terminal and no dialog, that cannot ask either.
        if self.remote:
            environment.insert("SSH_ASKPASS_REQUIRE", "never")
            self._greeting.start()
        if sys.platform != "win32":
            flag = QProcess.UnixProcessFlag
            self.process.setUnixProcessParameters(flag.CreateNewSession if self.remote else flag(0))
        self.process.setProcessEnvironment(environment)
        request = self._start and self._start.request
        on_gpu = isinstance(request, WorkloadRequest) and request.backend != "cpu"
        program, *arguments = self.remote.ssh() if self.remote else own_command("engine", *["--gpu"] * on_gpu)
        self.process.start(program, arguments)
        if pid := self.process.processId():
            self._watchdog = Watchdog(pid)
        for message in self._settings.values():
            self._write(message)
        self._unsent = True
        self._flush()
        self.changed.emit()

    def _flush(self) -> None:
        if self._unsent and self._start:
            self._unsent, self._asked[self._start.number] = False, self._start
            self._write(self._start)
            self._debounce.start()

    def _read(self) -> None:
        data, decoder = bytes(self.process.readAllStandardOutput().data()), self._decoder
        if self._gave_up:
            return
        try:
            for message in decoder.feed(data):
                if self.remote:
                    check(message)
                    self._note_greeting()
                if isinstance(message, m.Frame) and self._is_overtaken(message):
                    self._overtaken = message
                    self._write(m.Drawn())
                    continue
                if isinstance(message, m.Failure):
                    self._show_overtaken()
                if isinstance(message, m.Frame | m.Failure):
                    self._answered(message)
                self.received.emit(message)
        except MismatchError as theirs:
            advice = self.remote.install_advice() if self.remote else ""
            self._give_up(f"has ulpscope {theirs}, and this is {VERSION} (build {protocol()}). {advice}")
        except WireError as error:
            self._give_up(f"sent something that cannot be used, so the link was closed. {str(error)[:300]}")

    def _is_overtaken(self, frame: m.Frame) -> bool:
        """One more frame of what is on the screen already would only hold up the answer to a newer request."""
        shown = self._last_good
        if not (self._debounce.isActive() and shown and frame.number == shown.number < self.number):
            return False
        if self.remote:
            check_answer(frame, shown)
        return True

    def _show_overtaken(self) -> None:
        """That answer is slow, or will not come."""
        frame, self._overtaken = self._overtaken, None
        if frame:
            self.received.emit(frame)

    def _note_greeting(self) -> None:
        if self._greeting.isActive():
            self._greeting.stop()
            self._printed = ""
            self.changed.emit()

    def _give_up(self, predicate: str) -> None:
        self._gave_up = f"{self.remote.host if self.remote else 'The engine'} {predicate}"
        self.process.kill()

    def _read_printed(self) -> None:
        """What the user's code prints there is shown here, less any codes that would steer the terminal."""
        raw = bytes(self.process.readAllStandardError().data()).decode(errors="replace")
        text = "".join(character for character in raw if character.isprintable() or character in "\n\t")
        self._printed = (self._printed + text)[-_MOST_PRINTED:]
        if self.greeted:
            print(text, end="", file=sys.stderr, flush=True)

    def _answered(self, answer: m.Frame | m.Failure) -> None:
        if isinstance(answer, m.Frame):
            start = self._asked.get(answer.number, m.Start(answer.number, FilesRequest()))
            if self.remote:
                check_answer(answer, start)
            self._asked = {number: asked for number, asked in self._asked.items() if number >= answer.number}
            self._last_good, self._deaths, self._overtaken = start, 0, None
            QTimer.singleShot(0, self, lambda: self._write(m.Drawn()))  # after the frame has been painted
        self._debounce.stop()
        self._flush()
        if isinstance(answer, m.Failure) and answer.fatal:
            self._expected_exit = True
            if self._start and self._start.number == answer.number:  # it would only fail again
                good = self._last_good
                self._start = good if good and good.number != answer.number else None

    def _ended(self, status: int) -> None:
        self._stop_watchdog()
        self._deaths += 1
        self._greeting.stop()
        self.ended.emit()
        if self.remote and (self._gave_up or not self._expected_exit or self._deaths >= _MOST_DEATHS):
            killed = self.process.exitStatus() == QProcess.ExitStatus.CrashExit
            cause = self.remote.explain(None if killed else status, self._printed, self.greeted)
            self.trouble.emit(self._gave_up or cause)
            self.changed.emit()
        elif self._deaths >= _MOST_DEATHS:
            self.trouble.emit("The engine keeps stopping, perhaps for lack of memory. Change a setting to try again.")
        else:
            if not self._expected_exit:
                self.trouble.emit("The engine stopped unexpectedly. It was restarted with the same settings.")
            if not self.running:  # whoever was told may have started a request, and so an engine
                self._launch()

    def _failed(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:
            self._stop_watchdog()
            self._greeting.stop()
            what, advice = ("ssh", " Install the OpenSSH client.") if self.remote else ("The engine", "")
            problem = f"{what} could not be started: {self.process.errorString()}.{advice}"
            # Later, since the window may not be listening yet.
            QTimer.singleShot(0, self, lambda: self.trouble.emit(problem))
            self.changed.emit()

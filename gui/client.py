"""The window's end of the engine: starts the process, passes messages, and starts it again if it dies."""

from PySide6.QtCore import QObject, QProcess, QTimer, Signal

from ulpscope.gpu.engine import messages as m
from ulpscope.gpu.request import Inquiry, Request
from ulpscope.gpu.wire import Decoder, WireError, encode, own_command

_MOST_DEATHS = 3  # in a row with no frame between them; then it waits for the next change
_PATIENCE_MS = 200  # while dragging, a request has this long to answer before the next replaces it


class EngineClient(QObject):
    received = Signal(object)  # a message of ToWindow
    trouble = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.number = 0  # of the newest request
        self._start: m.Start | None = None  # what a new engine is to work on
        self._last_good: m.Start | None = None
        self._standing: dict[type, m.ToEngine] = {}  # what else it must be told
        self._unsent = self._expected_exit = False
        self._deaths = 0
        self._decoder = Decoder(m.ToWindow)
        self._patience = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._patience.timeout.connect(self._flush)
        self.process = QProcess(self)
        self.process.setProcessChannelMode(QProcess.ProcessChannelMode.ForwardedErrorChannel)
        self.process.readyReadStandardOutput.connect(self._read)
        self.process.finished.connect(self._ended)
        self.process.errorOccurred.connect(self._failed)

    def start(self, request: Request | Inquiry) -> None:
        self.number += 1
        self._start, self._unsent, self._deaths = m.Start.of(self.number, request), True, 0
        if self.process.state() == QProcess.ProcessState.NotRunning:
            self._launch()
        elif not self._patience.isActive():
            self._flush()

    def send(self, message: m.ToEngine) -> None:
        if isinstance(message, m.View | m.Play):
            self._standing[type(message)] = message
        elif isinstance(message, m.Step | m.Cancel | m.Rank):
            self._flush()  # they are meant for the newest request
        self._write(message)

    def close(self) -> None:
        self._patience.stop()
        self.process.blockSignals(True)
        self.process.kill()
        self.process.waitForFinished(5000)  # the driver takes a moment to free a CUDA context

    def _write(self, message: m.ToEngine) -> None:
        if self.process.state() != QProcess.ProcessState.NotRunning:
            self.process.write(encode(message))

    def _launch(self) -> None:
        self._decoder, self._expected_exit = Decoder(m.ToWindow), False
        program, *arguments = own_command("engine")
        self.process.start(program, arguments)
        for message in self._standing.values():
            self._write(message)
        self._unsent = True
        self._flush()

    def _flush(self) -> None:
        if self._unsent and self._start:
            self._unsent = False
            self._write(self._start)
            self._patience.start()

    def _read(self) -> None:
        try:
            for message in self._decoder.feed(bytes(self.process.readAllStandardOutput().data())):
                if isinstance(message, m.Frame | m.Failure):
                    self._answered(message)
                self.received.emit(message)
        except WireError:
            self.process.kill()

    def _answered(self, answer: m.Frame | m.Failure) -> None:
        self._patience.stop()
        self._flush()
        if isinstance(answer, m.Frame):
            self._last_good, self._deaths = m.Start(answer.number, answer.request, answer.inquiry), 0
            QTimer.singleShot(0, self, lambda: self._write(m.Drawn()))  # after the frame has been painted
        elif answer.fatal:
            self._expected_exit = True
            if self._start and self._start.number == answer.number:  # it would only fail again
                good = self._last_good
                self._start = good if good and good.number != answer.number else None

    def _ended(self) -> None:
        self._deaths += 1
        if self._deaths >= _MOST_DEATHS:
            self.trouble.emit("The engine keeps stopping, perhaps for lack of memory. Change a setting to try again.")
            return
        if not self._expected_exit:
            self.trouble.emit("The engine stopped unexpectedly. It was restarted with the same settings.")
        self._launch()

    def _failed(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:
            self.trouble.emit(f"The engine could not be started: {self.process.errorString()}.")

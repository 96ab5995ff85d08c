"""The window's side of a GPU over ssh: choosing the host, showing the link's state, and reconnecting."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from ulpscope.gpu.app.engine.ssh import DEFAULT_COMMAND, Remote
from ulpscope.gpu.errors import InputError
from ulpscope.gui.engine_client import EngineClient
from ulpscope.gui.preferences import Preferences
from ulpscope.gui.widgets.basic import Dialog, column, explained, holding, label, push_button, row
from ulpscope.gui.widgets.fields import form
from ulpscope.gui.widgets.paths import set_remote_host


class HostDialog(Dialog):
    chosen = Signal(object)  # a Remote

    def __init__(self, parent: QWidget, host: str, command: str) -> None:
        super().__init__(parent, "Use a remote GPU")
        self.host = explained(QLineEdit(host), "Host", "As you would give it to ssh. Your ssh config applies.")
        self.command = explained(QLineEdit(command), "Command", "What runs ulpscope there, as in ~/env/bin/ulpscope.")
        self.host.setPlaceholderText("name, or user@name")
        self.command.setPlaceholderText(DEFAULT_COMMAND)
        self.problem = label(role="problem", wrap=True)
        self.problem.hide()
        self.go = push_button("Connect", "Log in, and compute there from now on.", role="primary", default=True)
        cancel = push_button("Cancel", "Change nothing (Esc).", autoDefault=False)
        fields = form()
        for field in (self.host, self.command):
            fields.addRow(label(field.accessibleName(), "field"), field)
        about = "ssh must log in without asking anything. Paths then name files there, and saves land here."
        parts = (label(about, "muted", wrap=True), fields, self.problem, None, row(None, cancel, self.go))
        self.setLayout(column(*parts, margin=14, spacing=10))
        self.setMinimumWidth(440)
        self.go.clicked.connect(self._submit)
        cancel.clicked.connect(self.reject)

    def _submit(self) -> None:
        try:
            self.chosen.emit(Remote(self.host.text().strip(), self.command.text().strip() or DEFAULT_COMMAND))
            self.accept()
        except InputError as error:
            self.problem.setText(str(error))
            self.problem.show()
            self.adjustSize()


class RemoteLink(QObject):
    move_requested = Signal(object)  # a Remote, or None for this computer

    def __init__(self, parent: QWidget, engine: EngineClient, preferences: Preferences) -> None:
        super().__init__(parent)
        self._parent, self._engine, self._preferences = parent, engine, preferences
        self.state = explained(label(role="muted"), "Link", "The computer that the engine runs on.")
        self.reconnect = push_button("Reconnect", "Log in again, and rerun this (Ctrl+R).", role="primary")
        change = push_button("Host and command…", "Change where to connect.")
        leave = push_button("Use this computer", "Stop using the remote GPU.")
        self.offer = holding(row(self.reconnect, change, leave, None))  # while the link is down
        change.clicked.connect(self.ask)
        leave.clicked.connect(lambda: self.move_requested.emit(None))
        engine.changed.connect(self.refresh)

    def ask(self) -> None:
        remote, before = self._engine.remote, self._preferences.now
        host, command = (remote.host, remote.command) if remote else (before.remote_host, before.remote_command)
        dialog = HostDialog(self._parent, host, "" if command == DEFAULT_COMMAND else command)
        dialog.chosen.connect(self.move_requested)
        dialog.open()

    def refresh(self) -> None:
        engine = self._engine
        host = engine.remote.host if engine.remote else ""
        set_remote_host(self._parent, host)
        words = "Not connected to" if not engine.running else "On" if engine.greeted else "Connecting to"
        self.state.setText(f"{words} {host}")
        self.state.setVisible(bool(host))
        self.offer.setVisible(bool(host) and not engine.running)
        if engine.remote and engine.running and engine.greeted:
            self._preferences.change(remote_host=host, remote_command=engine.remote.command)

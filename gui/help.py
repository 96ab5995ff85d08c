"""Help: every command with its keys, made from the table that makes the menus."""

from PySide6.QtCore import QSize
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QGridLayout, QLabel, QWidget

from ulpscope.gui.widgets.basic import Card, Dialog, column, label, row
from ulpscope.gui.widgets.menus import Command, Table
from ulpscope.gui.widgets.theme import px

_MOST_COLUMNS, _COLUMN_WIDTH = 3, 370  # pixels
_IN_CONTROLS = [
    ("Next or previous control", "Tab, Shift+Tab"),
    ("Move a slider, or choose", "arrow keys"),
    ("Open a menu", "Alt+its letter"),
]


def _listed(table: Table) -> dict[str, list[tuple[str, str]]]:
    groups = {}
    for title, entries in table.items():
        menu = title.replace("&", "")
        groups[menu] = [
            (entry.text.replace("&", ""), _keys(entry) if isinstance(entry, Command) else "")
            for entry in entries
            if entry
        ]
        opener = QKeySequence.mnemonic(title).toString(QKeySequence.SequenceFormat.NativeText)
        groups[menu] = [(text, keys or f"{opener or menu} menu") for text, keys in groups[menu]]
    return groups | {"Controls": _IN_CONTROLS}


def _keys(command: Command) -> str:
    return ", ".join(keys.toString(QKeySequence.SequenceFormat.NativeText) for keys in command.shortcuts)


class KeysDialog(Dialog):
    def __init__(self, parent: QWidget, table: Table) -> None:
        super().__init__(parent, "Keys")
        fitting = self.screen().availableSize().width() // px(_COLUMN_WIDTH)
        grids = [QGridLayout() for _ in range(min(max(fitting, 1), _MOST_COLUMNS))]
        card, contents = Card(), row(*(column(grid, None) for grid in grids), margin=16, spacing=32)
        card.scroll_through(contents)
        self.setLayout(column(card, margin=8))  # before the labels, so that they are measured in their own style
        for title, lines in sorted(_listed(table).items(), key=lambda group: -len(group[1])):
            grid = min(grids, key=QGridLayout.rowCount)
            grid.setVerticalSpacing(3)
            grid.setHorizontalSpacing(14)
            grid.addWidget(label(title.upper(), "section"), grid.rowCount(), 0)
            for text, keys in lines:
                at = grid.rowCount()
                grid.addWidget(label(text), at, 0)
                grid.addWidget(label(keys, "key"), at, 1)
        for each in self.findChildren(QLabel):
            each.show()
        contents.activate()
        self.resize((contents.sizeHint() + QSize(32, 24)).boundedTo(self.screen().availableSize()))
        self.show()

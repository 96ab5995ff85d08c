"""The pages beside the maps. One is open at a time: a plot below them, or a larger page in the large map's place."""

from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QObject, QSignalBlocker, Signal
from PySide6.QtWidgets import QSizePolicy, QTabBar, QWidget

from ulpscope.gpu.app.engine.messages import Frame
from ulpscope.gui.widgets.basic import Card, ElidedLabel, column, explained, offer_tabs, set_role


@dataclass(frozen=True)
class Page:
    name: str
    title: str
    widget: Any  # a QWidget with `applies(frame)`; and `show_frame(frame)` and `view_requested` where it needs them
    large: bool = False


class BuiltWhenShown(QWidget):
    """Stands for a page's widget until then, since each plot adds 10 to 20 ms to the start."""

    view_requested = Signal(object)

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self._kind, self.applies = kind, kind.applies
        self._frame: Frame | None = None
        self.built: Any = None

    def show_frame(self, frame: Frame) -> None:
        self._frame = frame
        if self.built:
            self.built.show_frame(frame)

    def setVisible(self, visible: bool) -> None:
        if visible and not self.built:
            self.built = self._kind()
            self.built.view_requested.connect(self.view_requested)
            self.setLayout(column(self.built))
            if self._frame:
                self.built.show_frame(self._frame)
        super().setVisible(visible)


class Drawer(QObject):
    changed = Signal()
    tab_opened = Signal(str)

    def __init__(self, parent: QObject, pages: list[Page]) -> None:
        super().__init__(parent)
        self.pages = pages
        self.wanted: bool | None = None  # open or folded; None until the user has chosen
        self.chosen = pages[0].name  # it comes back when it applies again
        self.is_open = False
        self.tabs = QTabBar(drawBase=False, expanding=False)
        explained(self.tabs, "Plots", "Click one to open it, and again to fold it (J). 5 to 9 show one alone.")
        for page in pages:
            self.tabs.addTab(page.title)
        self.heading = ElidedLabel("title")  # in place of the tabs, where one page is shown alone
        self.heading.setContentsMargins(4, 8, 4, 0)
        self._low, self._large = column(margin=5), column(self.heading, margin=5)
        self.low, self.large = Card(), Card()  # below the maps, and beside them
        self.low.setLayout(self._low)
        self.large.setLayout(self._large)
        self.large.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.tabs.tabBarClicked.connect(self._click)
        self.tabs.currentChanged.connect(lambda number: self._open_tab(pages[number].name))

    def _named(self, name: str) -> int:
        return next((number for number, page in enumerate(self.pages) if page.name == name), -1)

    def offers(self, name: str) -> bool:
        return self.tabs.isTabVisible(self._named(name))

    @property
    def current(self) -> Page | None:
        """The chosen page, or else the first that applies."""
        offered = [page for page in self.pages if self.offers(page.name)]
        return next((page for page in offered if page.name == self.chosen), next(iter(offered), None))

    def page(self, name: str | None) -> Page | None:
        return self.pages[self._named(name)] if name and self.offers(name) else None

    def open(self, name: str) -> None:
        self.chosen, self.wanted = name, True
        self.changed.emit()

    def toggle(self) -> None:
        if page := self.current:
            self.chosen, self.wanted = page.name, not self.is_open
            self.changed.emit()

    def give_way(self) -> None:
        """Other work opens on its maps, and not on a page that has taken their place."""
        if any(page.large and page.name == self.chosen for page in self.pages):
            self.chosen, self.wanted = self.pages[0].name, None
            self.changed.emit()

    def _open_tab(self, name: str) -> None:
        self.open(name)
        self.tab_opened.emit(name)

    def _click(self, number: int) -> None:
        if number == self.tabs.currentIndex():
            self.toggle() if self.is_open else self._open_tab(self.pages[number].name)

    def offer(self, frame: Frame) -> None:
        with QSignalBlocker(self.tabs):
            offer_tabs(self.tabs, (page.widget.applies(frame) for page in self.pages))

    def set_title(self, name: str, title: str) -> None:
        if (title := title.replace("&", "&&")) != self.tabs.tabText(number := self._named(name)):
            self.tabs.setTabText(number, title)

    def place(self, page: Page | None, alone: bool) -> None:
        """Show that page, or none. A page that is shown alone has the large place and a heading."""
        self.is_open, large = bool(page), bool(page and (alone or page.large))
        if current := page or self.current:
            with QSignalBlocker(self.tabs):
                self.tabs.setCurrentIndex(self._named(current.name))
        set_role(self.tabs, "" if page else "folded")
        for other in self.pages:
            if other is not page:
                other.widget.hide()
        if page:
            layout = self._large if large else self._low
            if layout.indexOf(page.widget) < 0:
                layout.addWidget(page.widget, 1)
            page.widget.show()
            self.heading.setText(self.tabs.tabText(self.tabs.currentIndex()).replace("&&", "&"))
        self.heading.setVisible(bool(alone and page and page.name != "history"))
        self.large.setVisible(large)
        self.low.setVisible(bool(page) and not large)

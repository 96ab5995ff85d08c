"""The colours of the window itself, and the style sheet made from them."""

from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template

from PySide6.QtGui import QColor, QFontDatabase, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from ulpscope import resources
from ulpscope.gpu.analysis.report import OutputReport


@dataclass(frozen=True)
class Theme:
    window: str = "#0b0e13"
    card: str = "#141922"
    control: str = "#1d2430"
    line: str = "#2f3a4b"
    faint: str = "#566173"
    muted: str = "#97a3b6"
    text: str = "#e8edf4"
    accent: str = "#5cc8ff"
    good: str = "#5fd6a4"
    warning: str = "#ffc457"
    bad: str = "#ff6f7d"
    problem: str = "#3a1c24"


THEME = Theme()


def verdict_colour(output: OutputReport) -> str:
    if output.fault:
        return THEME.bad
    if output.wrong or output.varying or output.non_finite:
        return THEME.warning
    return THEME.good if output.correct else THEME.muted


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    palette = QPalette(QColor(THEME.control), QColor(THEME.card))
    palette.setColor(QPalette.ColorRole.PlaceholderText, QColor(THEME.muted))
    palette.setColor(QPalette.ColorRole.Highlight, QColor(THEME.accent))
    application.setPalette(palette)
    mono = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
    chevron = Path(resources.path("chevron.svg")).as_posix()
    application.setStyleSheet(
        Template(resources.read_text("style.qss")).substitute(asdict(THEME), mono=mono, chevron=chevron)
    )
    application.setWindowIcon(QIcon(resources.path("icon.svg")))

"""The engine's state: which work is due, and when a frame is worth sending. One thread calls it."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ulpscope.gpu.analysis.history import History
from ulpscope.gpu.analysis.maps import MISSING_ADDS
from ulpscope.gpu.analysis.outputs import SumOutput
from ulpscope.gpu.analysis.steps import Traced, around, outline
from ulpscope.gpu.board import compare_strategies
from ulpscope.gpu.case import Case
from ulpscope.gpu.engine import messages as m
from ulpscope.gpu.engine.courier import Courier, contents
from ulpscope.gpu.engine.frames import make_frame, reading, shown_output, unfinished_output
from ulpscope.gpu.engine.opening import investigate, read_subject
from ulpscope.gpu.errors import DeviceError, InputError, TimeLimitError, UlpscopeError
from ulpscope.gpu.investigation import Investigation
from ulpscope.gpu.kernel_launch import KernelLaunch
from ulpscope.gpu.recording.extras import Extras
from ulpscope.gpu.recording.reading import Recorded
from ulpscope.gpu.request import Inquiry
from ulpscope.gpu.sources.kernel import sanitizer
from ulpscope.gpu.study import Cache, Study
from ulpscope.gpu.work import Progress, Work

# All in seconds.
_HEAD_START = 0.15  # a first frame waits this long for the runs, so that quick answers arrive whole
_SCAN_HEAD_START = 0.03
_LIVE_PERIOD = 1 / 30
_PROGRESS_PERIOD = 0.1


@dataclass
class _Task:
    work: Work[object]
    awaited: bool = True  # the request is not complete without it
    spent: float = 0.0
    began: float = field(default_factory=time.monotonic)
    progress: Progress | None = None


@dataclass
class _Job:
    """A request and the work on it."""

    start: m.Start
    study: Investigation
    wanted_runs: int
    tasks: dict[str, _Task] = field(default_factory=dict)
    began: float = field(default_factory=time.monotonic)
    scan_started: bool = False
    stopped: bool = False
    unfinished: SumOutput | None = None
    histories: tuple[History, ...] = ()
    extras: Extras = field(default_factory=Extras)  # the board and the latest trace, for saving


class Session:
    def __init__(self, send: Callable[[m.ToWindow], None]) -> None:
        self._send = send
        self._cache = Cache()
        self._job: _Job | None = None
        self._shown: _Job | None = None  # what the window has, which outlives a request that fails
        self._number = 0
        self._view = m.View()
        self._live = False
        self._window_ready = True
        self._changed = False
        self._last_run = self._last_progress = 0.0
        self._status = m.Status(0, "")
        self._aside: Work[None] | None = None  # work that needs no job, as a kernel that faults leaves none
        self._courier = Courier(send)
        self.broken = False

    def handle(self, message: m.ToEngine) -> None:
        with self._reporting():
            match message:
                case m.Start():
                    self._start(message)
                case m.View():
                    self._view, self._changed = message, True
                case m.Drawn():
                    self._window_ready = True
                case m.Probe() if self._shown:
                    output = self._shown.unfinished or shown_output(self._shown.study, self._view)
                    if found := reading(output, self._view, message.element):
                        self._send(found)
                case m.Play():
                    self._live = message.live
                    if self._job and message.live:
                        self._job.stopped = False
                case m.Step() if self._job:
                    self._job.wanted_runs = max(self._job.wanted_runs, self._job.study.runs) + 1
                    self._job.stopped = False
                case m.Cancel():
                    self._aside = None
                    self._courier.cancel()
                    if self._job:
                        self._stop(self._job)
                        self._job.study.interrupt()
                        self._changed = True
                case m.Sanitize():
                    self._aside = self._sanitize(message.launch)
                case m.Rank() if self._job:
                    self._job.tasks["board"] = _Task(self._rank(self._job))
                case m.Trace() if self._job and self._job.study.outputs:
                    self._job.tasks["trace"] = _Task(self._trace(self._job, message.element))
                case m.Seek() if self._shown and self._shown.histories:
                    self._send(around(self._shown.histories, message.step))
                case m.Export():
                    self._export(message, self._shown)
                case m.Taken():
                    self._courier.taken(message.ticket)

    def _start(self, start: m.Start) -> None:
        self._number, self._aside = start.number, None
        self._abandon()
        self._report(m.Status(start.number, "Preparing"))
        start, recorded, opened = read_subject(start)
        if opened:
            self._send(opened)
        study = recorded or investigate(start, self._cache)
        self._job = job = _Job(start, study, study.wanted_runs)
        if isinstance(study, Recorded):
            job.extras, self._changed = study.extras, True
            if job.extras.board:
                self._send(m.Ranked(start.number, job.extras.board))
        elif self._shown and start.keeps_board_of(self._shown.start) and not isinstance(self._shown.study, Recorded):
            job.extras.board = self._shown.extras.board

    def _export(self, wish: m.Export, job: _Job | None) -> None:
        subject = (job and (job.start.request or job.start.inquiry)) or Inquiry()
        extras = replace(job.extras if job else Extras(), view=self._view)
        self._courier.begin(wish.ticket, contents(wish, job.study if job else None, subject, extras, job is self._job))

    def _abandon(self) -> None:
        """End the work, and any process of the user's. What is on the screen can still be looked at."""
        job, self._job = self._job, None
        if job:
            self._stop(job)
            job.study.close()

    def work(self) -> float | None:
        """Do one slice. Returns how long to wait for messages before the next; None is for ever."""
        with self._reporting():
            if self._courier.packing or self._aside:
                if self._aside and not self._courier.packing:
                    progress = next(self._aside, None)
                    self._aside = self._aside if progress else None
                else:
                    progress = self._courier.pack()
                self._report(
                    m.Status(self._number, progress.task, progress.fraction) if progress else m.Status(self._number, "")
                )
                return 0
            if job := self._job:
                self._plan(job)
                if job.tasks:
                    self._step(job)
                    self._plan(job)
            self._publish(job or self._shown)
            if job and job.tasks:
                return 0
            if job and self._live and not job.stopped and not job.study.exhausted and self._window_ready:
                return max(self._last_run + _LIVE_PERIOD - time.monotonic(), 0)
        return None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            study, self._changed, self._aside = self._job and self._job.study, False, None
            self._abandon()
            stuck = isinstance(error, TimeLimitError) and isinstance(study, Study) and bool(study.backend.gpu)
            self.broken = stuck or isinstance(error, DeviceError)
            message = str(error)
            if isinstance(error, MemoryError):
                message = "This does not fit in memory. Choose a smaller size."
            elif not isinstance(error, UlpscopeError):
                traceback.print_exc()
                message = f"A bug in ulpscope: {type(error).__name__}: {error}"
            self._report(m.Status(self._number, ""))
            self._send(m.Failure(self._number, message, self.broken))

    @staticmethod
    def _stop(job: _Job) -> None:
        job.tasks.clear()
        job.stopped, job.scan_started, job.wanted_runs = True, False, job.study.runs

    def _plan(self, job: _Job) -> None:
        study, now = job.study, time.monotonic()
        if job.stopped:
            return
        if "runs" not in job.tasks and not study.exhausted:
            owed = study.runs < job.wanted_runs
            due = self._window_ready and not self._changed and now >= self._last_run + _LIVE_PERIOD
            if owed or (self._live and due):
                self._last_run = now
                job.tasks["runs"] = _Task(self._runs(job, max(job.wanted_runs, study.runs + 1)), awaited=owed)
        if sums := study.sums:
            if not job.scan_started:
                job.scan_started = True
                job.tasks["scan"] = _Task(study.scan())
            if MISSING_ADDS in self._view.modes and sums.can_count and sums.missing_total is None:
                job.tasks.setdefault("count", _Task(sums.count_adds()))

    def _runs(self, job: _Job, until: int) -> Work[None]:
        study = job.study
        first, judged = study.runs, time.monotonic()
        while study.runs < until and not study.exhausted:
            for progress in study.add_run():
                fraction = (study.runs - first + progress.fraction) / (until - first)
                yield Progress(f"Run {study.runs + 1:,} of {until:,}", fraction, progress.loops, progress.peek)
            job.unfinished, self._changed = None, True
            if study.runs == until or study.exhausted or time.monotonic() - judged > 2 * _HEAD_START:
                for progress in study.diagnose():
                    yield Progress(progress.task, (study.runs - first) / (until - first))
                judged, self._changed = time.monotonic(), True
            if study.runs < until:
                yield Progress(f"Run {study.runs + 1:,} of {until:,}", (study.runs - first) / (until - first))

    def _rank(self, job: _Job) -> Work[None]:
        study = job.study
        if isinstance(study, Study | Case):
            work = study.rank() if isinstance(study, Case) else compare_strategies(study.request, self._cache)
            job.extras.board = yield from work
        if job.extras.board:
            self._send(m.Ranked(job.start.number, job.extras.board))
        else:
            self._send(m.Failure(job.start.number, "The strategy board is not in this recording.", False))

    def _sanitize(self, launch: KernelLaunch) -> Work[None]:
        try:
            self._send(m.Sanitized(tuple(sanitizer.lines((yield from sanitizer.sanitize(launch))))))
        except InputError as error:
            self._send(m.Sanitized((str(error),)))

    def _trace(self, job: _Job, element: int) -> Work[None]:
        try:
            name = shown_output(job.study, self._view).name
            job.histories = yield from job.study.histories(name, element)
            if not isinstance(job.study, Recorded):
                job.extras.traces = {(name, element): job.histories}
            self._send(outline(job.start.number, element, job.study.report().label, *job.histories))
        except InputError as error:  # having no history is an answer, not a failure
            self._send(Traced(job.start.number, element, str(error)))

    def _step(self, job: _Job) -> None:
        """Tasks share the time evenly, except that a new request's runs go first."""
        began = time.monotonic()
        if "runs" in job.tasks and began - job.began < _HEAD_START:
            name = "runs"
        else:
            name = min(job.tasks, key=lambda key: job.tasks[key].spent)
        task = job.tasks[name]
        try:
            task.progress = next(task.work)
        except StopIteration:
            del job.tasks[name]
            self._changed = True
        task.spent += time.monotonic() - began

    def _publish(self, job: _Job | None) -> None:
        if job is None:
            return
        now = time.monotonic()
        awaited = [job.tasks[name] for name in ("trace", "board", "count", "runs", "scan") if name in job.tasks]
        awaited = [task for task in awaited if task.awaited or now - task.began > 1]
        if job is not self._shown and awaited:
            scan = job.tasks.get("scan")
            waiting = "runs" in job.tasks or (scan is not None and scan.spent < _SCAN_HEAD_START)
            if waiting and now - job.began < _HEAD_START:
                return
        if awaited and now - self._last_progress > _PROGRESS_PERIOD:
            self._last_progress = now
            self._show_progress(job, awaited[0], now)
        elif not awaited and job is self._job:
            self._report(m.Status(job.start.number, ""))
        if self._changed and self._window_ready and (job.study.runs or job.unfinished):
            complete = not any(task.awaited for task in job.tasks.values())
            self._send(make_frame(job.start, job.study, self._view, complete, job.unfinished))
            self._shown, self._changed, self._window_ready = job, False, False

    def _show_progress(self, job: _Job, task: _Task, now: float) -> None:
        if progress := task.progress:
            elapsed = now - task.began
            left = (
                elapsed * (1 - progress.fraction) / progress.fraction if progress.fraction and elapsed > 0.5 else None
            )
            self._report(m.Status(job.start.number, progress.task, float(progress.fraction), left))
        runs = job.tasks.get("runs")
        if not job.study.runs and runs and runs.progress and self._window_ready:
            job.unfinished = unfinished_output(job.study, runs.progress) or job.unfinished
        self._changed |= "scan" in job.tasks or job.unfinished is not None

    def _report(self, status: m.Status) -> None:
        if status != self._status:
            self._status = status
            self._send(status)

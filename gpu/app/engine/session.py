"""The engine's state: which request is being worked on, and when a frame is worth sending. One thread calls it."""

import copy
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ulpscope.gpu.analysis.maps.history import around
from ulpscope.gpu.analysis.maps.layers import MISSING_ADDS
from ulpscope.gpu.analysis.maps.writes import write_page
from ulpscope.gpu.app.engine import messages as m
from ulpscope.gpu.app.engine.file_transfer import FileSender, contents
from ulpscope.gpu.app.engine.frames import make_frame, reading, shown_output, unfinished_output
from ulpscope.gpu.app.engine.heap import trim_heap
from ulpscope.gpu.app.engine.job import Job, Send, Task
from ulpscope.gpu.app.engine.precompile import Precompiler, likely_sources
from ulpscope.gpu.checks.kernel import sanitizer
from ulpscope.gpu.checks.open import open_check
from ulpscope.gpu.checks.workload import Cache
from ulpscope.gpu.errors import NO_MEMORY, DeviceError, InputError, ParameterError, TimeLimitError, UlpscopeError
from ulpscope.gpu.progress import Work
from ulpscope.gpu.request import FilesRequest, KernelLaunch, WorkloadRequest

# All in seconds.
# A first frame waits this long for more runs and the findings: on a GPU; on the CPU, where a run takes longer; and for
# the user's own work, which nobody drags a slider through. On a GPU it goes as soon as two runs fill every map.
_GPU_HEAD_START, _CPU_HEAD_START, _USER_HEAD_START = 0.0025, 0.025, 0.15
_LIVE_PERIOD, _GPU_LIVE_PERIOD = 1 / 30, 1 / 72
_PROGRESS_PERIOD = 0.1


class Session:
    def __init__(self, send: Send, frames_ahead: int = 1) -> None:
        """`frames_ahead` may be on their way at once. With two, one is made while the other is painted."""
        self._send, self._frames_ahead = send, frames_ahead
        self._cache, self._precompiler, self._sender = Cache(), Precompiler(), FileSender(send)
        self._latest = m.Start(0, FilesRequest())
        self._resumable = False  # the latest request was dropped before it had a job
        self._job: Job | None = None
        self._shown: Job | None = None  # what the window has, which outlives a request that fails
        self._frame: m.Frame | None = None
        self._view = m.View()
        self._live = False
        self._undrawn = 0
        self._next_run = self._last_progress = 0.0
        self._status = m.Status(0, "")
        self._aside: Work[None] | None = None  # work that needs no job, as a kernel that faults leaves none
        self.broken = False

    def can_be_left(self, for_cancel: bool) -> bool:
        """Whether nothing that the user still wants is lost if its slice is never waited for. Any thread may ask."""
        return not self._sender.busy and not (for_cancel and self._job and self._job is self._shown)

    def successor(self, for_cancel: bool) -> "Session":
        """A session with all that the slice in progress cannot be changing. Another thread calls this."""
        session, job = copy.copy(self), self._job
        session._cache = self._cache.copy(with_scan=not job or (job.scan_started and "scan" not in job.tasks))
        session._job, session._aside, session._undrawn, session._resumable = None, None, 0, for_cancel
        session._shown = None if session._shown is job else session._shown
        return session

    def take_back(self, left: "Session") -> None:
        """Its slice has ended, so the results on the screen can be looked at again, if nothing has replaced them."""
        if not self._shown and left._shown:
            self._shown, left._shown.changed = left._shown, not self._job

    @property
    def _output(self) -> str:
        """The name of the one on the screen."""
        return self._frame.output if self._frame else ""

    @property
    def _viewed(self) -> Job | None:
        """A job that was cancelled before it had anything to show leaves the one before on the screen."""
        job = self._job
        return job if job and (not job.stopped or job.check.runs or job.unfinished) else self._shown

    @property
    def idle_status(self) -> m.Status:
        return m.Status(self._latest.number, "")

    def handle(self, message: m.ToEngine) -> None:
        with self._reporting():
            if self._resumable and (isinstance(message, m.Step | m.Rank) or message == m.Play(True)):
                self._start(self._latest)
            job = self._job
            match message:
                case m.Start():
                    self._start(message)
                case m.View():
                    self._view = message
                    if viewed := self._viewed:
                        viewed.changed = True
                case m.Drawn():
                    self._undrawn = max(self._undrawn - 1, 0)
                case m.ReadElement() if self._shown:
                    output = self._shown.unfinished or shown_output(self._shown.check, self._view, self._output)
                    if found := reading(output, self._view, message.element):
                        self._send(found)
                case m.Play():
                    self._live = message.live
                    if job and message.live:
                        job.stopped = False
                case m.Step() if job:
                    job.wanted_runs, job.stopped = max(job.wanted_runs, job.check.runs) + 1, False
                case m.Cancel():
                    self._cancel()
                case m.Sanitize():
                    self._aside = self._sanitize(message.launch)
                case m.Rank() if job:
                    job.rank(self._send)
                case m.Sweep() if job:
                    job.sweep(message, self._send)
                case m.RecordHistory() if job and job.check.outputs:
                    job.trace(shown_output(job.check, self._view, self._output).name, message.element, self._send)
                case m.Seek() if self._shown and self._shown.histories:
                    self._send(around(self._shown.histories, message.step))
                case m.ReadWrites() if self._shown and self._shown.histories:
                    self._send(write_page(self._shown.histories[0], message.page))
                case m.Export():
                    check = self._shown.check if self._shown else None
                    self._sender.begin(message.ticket, contents(message, check, self._view, self._shown is job))
                case m.Taken():
                    self._sender.taken(message.ticket)

    def _start(self, start: m.Start) -> None:
        self._latest, self._aside, self._resumable, began = start, None, False, time.monotonic()
        self.close()
        self._report(m.Status(start.number, "Preparing"))
        check = open_check(start.request, self._cache)
        saved, shown = check.saved, self._shown
        if check.recorded or check.request != start.request:
            self._send(m.Opened(start.number, check.request, saved.view, saved.environment | saved.settings))
        self._job = Job(start.replace(request=check.request), check, began)
        if saved.board:
            self._send(m.Ranked(start.number, saved.board))
        if shown and not (check.recorded or shown.check.recorded) and start.keeps_board_of(shown.start):
            saved.board = shown.check.saved.board

    def _cancel(self) -> None:
        self._aside = None
        self._sender.cancel()
        if job := self._job:
            job.stop()
            job.check.interrupt()
            job.changed = True
        self._report(self.idle_status)

    def _sanitize(self, launch: KernelLaunch) -> Work[None]:
        try:
            self._send(m.Sanitized(tuple(sanitizer.lines((yield from sanitizer.sanitize(launch))))))
        except InputError as error:
            self._send(m.Sanitized((str(error),)))

    def close(self) -> None:
        """End the work, and any process of the user's. What is on the screen can still be looked at."""
        job, self._job = self._job, None
        if job:
            job.stop()
            job.check.close()
            job.changed = False

    def work(self) -> float | None:
        """Do one slice. Returns how long to wait for messages before the next; None is for ever."""
        with self._reporting():
            if self._sender.packing or self._aside:
                self._work_aside()
                return 0
            if job := self._job:
                self._plan(job)
                if job.tasks:
                    job.step()
                    self._plan(job)
            if viewed := self._viewed:
                self._publish(viewed)
            if job and job.tasks:
                return 0
            if job and self._wants_run(job):
                return max(self._next_run - time.monotonic(), 0)
        return None

    @property
    def at_rest(self) -> bool:
        """Nothing is under way that will end by itself. Live runs may go on."""
        return not (self.broken or self._sender.packing or self._aside) and (not self._job or self._job.complete)

    def tidy(self) -> None:
        """Give back the memory that earlier work has freed."""
        with self._reporting():
            if self._shown and (gpu := self._shown.check.gpu):
                gpu.release_spare()
        trim_heap()

    def _work_aside(self) -> None:
        if self._aside and not self._sender.packing:
            progress = next(self._aside, None)
            self._aside = self._aside if progress else None
        else:
            progress = self._sender.pack()
        self._report(m.Status(self._latest.number, progress.task, progress.fraction) if progress else self.idle_status)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            stuck = isinstance(error, TimeLimitError) and bool(self._job and self._job.check.gpu)
            self.broken, self._aside = stuck or isinstance(error, DeviceError), None
            self.close()
            if self._shown:
                self._shown.changed = False  # in case it was its frame that failed
            message = str(error)
            if isinstance(error, MemoryError):
                message = NO_MEMORY
            elif not isinstance(error, UlpscopeError):
                traceback.print_exc()
                message = f"A bug in ulpscope: {type(error).__name__}: {error}"
            self._report(self.idle_status)
            if isinstance(error, ParameterError):
                self._send(m.InputParameters(self._latest.number, dict(error.parameters)))
            self._send(m.Failure(self._latest.number, message, self.broken))

    def _wants_run(self, job: Job) -> bool:
        """Each live run gets a frame of its own, so the next waits until that has been sent."""
        return self._live and job.can_run and not (job.changed and job.check.runs)

    def _plan(self, job: Job) -> None:
        job.plan(count_adds=MISSING_ADDS in self._view.modes, output=self._view.output)
        if self._wants_run(job) and (now := time.monotonic()) >= self._next_run:
            period = _GPU_LIVE_PERIOD if job.check.gpu else _LIVE_PERIOD
            self._next_run = max(self._next_run + period, now + period / 2)
            job.add_live_run()

    def _publish(self, job: Job) -> None:
        now, task = time.monotonic(), job.foremost()
        built_in = isinstance(job.start.request, WorkloadRequest)
        head_start = _GPU_HEAD_START if job.check.gpu else _CPU_HEAD_START if built_in else _USER_HEAD_START
        fills_the_maps = bool(job.check.gpu) and job.check.runs >= 2
        if task and job is not self._shown and now - job.began < head_start and not fills_the_maps:
            return
        if task and now - max(self._last_progress, job.began) > _PROGRESS_PERIOD:
            self._last_progress = now
            self._show_progress(job, task)
        elif not task and not (self._job and self._job.foremost()):
            self._report(self.idle_status)
        if job.changed and self._undrawn < self._frames_ahead and (job.check.runs or job.unfinished):
            if job is not self._shown and getattr(job.start.request, "inputs", None):
                self._send(m.InputParameters(job.start.number, dict(job.check.parameters)))
            self._frame = make_frame(job.start, job.check, self._view, job.complete, job.unfinished, self._frame)
            self._send(self._frame)
            first, self._shown, job.changed = job is not self._shown, job, False
            self._undrawn += 1
            if first and (gpu := job.check.gpu) and (experiment := self._frame.experiment):
                gpu.release_spare()
                self._cache.draw_next_seed(experiment)
                self._precompiler.queue(likely_sources(experiment), gpu.architecture)

    def _show_progress(self, job: Job, task: Task) -> None:
        if progress := task.progress:
            self._report(m.Status(job.start.number, progress.task, float(progress.fraction), task.seconds_left))
        runs = job.tasks.get("runs")
        if not job.check.runs and runs and runs.progress and not self._undrawn:
            job.unfinished = unfinished_output(job.check, runs.progress) or job.unfinished
        more_runs = bool(runs and runs.awaited and self._frame and job.check.runs > self._frame.runs)
        job.changed |= "scan" in job.tasks or job.unfinished is not None or more_runs

    def _report(self, status: m.Status) -> None:
        if status != self._status:
            self._status = status
            self._send(status)

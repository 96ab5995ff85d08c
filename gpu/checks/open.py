"""From a request to the check that carries it out. Those that are slow to import wait until they are needed."""

from ulpscope.gpu.checks.base import Check
from ulpscope.gpu.checks.inputs import function_runs, saved_runs
from ulpscope.gpu.checks.recording.read import open_recording
from ulpscope.gpu.checks.validate import with_launch
from ulpscope.gpu.checks.workload import Cache, WorkloadCheck
from ulpscope.gpu.request import (
    FilesRequest,
    FunctionRequest,
    KernelRequest,
    RecordingRequest,
    Request,
    TraceRequest,
    WorkloadRequest,
)


def open_check(request: Request, cache: Cache | None = None) -> Check:
    """The check's own request may say more: a launch file's launch, or a recording's experiment."""
    match request:
        case WorkloadRequest():
            return WorkloadCheck(request, cache)
        case FilesRequest():
            from ulpscope.gpu.checks.arrays_on_gpu import DeviceArrayCheck

            return DeviceArrayCheck(request, source := saved_runs(request), source.given)
        case TraceRequest():
            from ulpscope.gpu.checks.trace.check import TraceCheck

            return TraceCheck(request)
        case FunctionRequest():
            from ulpscope.gpu.checks.arrays_on_gpu import DeviceArrayCheck
            from ulpscope.gpu.checks.watch.function import WatchedFunctionCheck

            kind = WatchedFunctionCheck if request.watch or request.shake else DeviceArrayCheck
            return kind(request, function_runs(request))
        case KernelRequest():
            from ulpscope.gpu.checks.kernel.check import KernelCheck

            return KernelCheck(request if request.kernel else with_launch(request))
        case RecordingRequest():
            return open_recording(request.path, request.backend)

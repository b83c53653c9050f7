"""The real trainer's step, by the clock and under torch's profiler."""

import json
import tempfile
from pathlib import Path

from torch.profiler import ProfilerActivity, profile, supported_activities

from gpu_job.device.timing import now
from impasto import TrainOptions, api
from impasto.train.events import Event, Stepped

_PROGRESS = 0.3, 0.8  # while the scene grows, and after that
_COPIES = "gpu_memcpy", "gpu_memset"


def measure(capture: str, options: dict, window: int) -> list[dict]:
    starts, windows = [round(share * options["steps"]) for share in _PROGRESS], []
    # Recording torch's operators too would slow the host, and so idle the GPU.
    has_gpu = ProfilerActivity.CUDA in supported_activities()
    activity = ProfilerActivity.CUDA if has_gpu else ProfilerActivity.CPU
    profiler, began = None, 0.0

    def listener(event: Event) -> None:
        nonlocal profiler, began
        if not isinstance(event, Stepped):
            return
        if event.step in starts:
            began = now()
        elif event.step - window in starts:
            figures = {"gaussians": event.figures["gaussians"], "ms": (now() - began) / window}
            windows.append({"step": event.step - window, **figures})
            profiler = profile(activities=[activity])
            profiler.start()
        elif event.step - 2 * window in starts:
            now()
            profiler.stop()
            profiler.export_chrome_trace(str(trace := Path(scratch, "trace.json")))
            events = json.loads(trace.read_text(errors="replace"))["traceEvents"]
            windows[-1]["activity"] = activity_in(events, window)

    with tempfile.TemporaryDirectory() as scratch:
        api.train(capture, Path(scratch, "run"), TrainOptions(**options), listener=listener)
    return windows


def activity_in(events: list[dict], steps: int) -> dict[str, float] | None:
    """For one step, from a Chrome trace. Work that overlaps on two streams counts once."""
    work = [event for event in events if event.get("cat") in ("kernel", *_COPIES)]
    copies = sum(event["cat"] in _COPIES for event in work)
    if copies == len(work):
        return None
    spans = sorted((event["ts"], event["ts"] + event["dur"]) for event in work)
    busy, reached = 0.0, spans[0][0]
    for start, end in spans:
        busy, reached = busy + max(0, end - max(start, reached)), max(reached, end)
    return {
        "kernels": (len(work) - copies) / steps,
        "copies": copies / steps,
        "busy": busy / 1000 / steps,
        "idle": 1 - busy / (reached - spans[0][0]),
    }

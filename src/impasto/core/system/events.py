"""Points in a device's queue of work, which the host can ask about without emptying the queue."""

import time

import torch


class DeviceEvent:
    """The end of all that has been queued so far. The CPU has no queue, so it is there at once."""

    def __init__(self, device: torch.device, *, timed: bool = False) -> None:
        self._made, self._event = time.perf_counter(), None
        if device.type == "cuda":
            self._event = torch.cuda.Event(enable_timing=timed)
            self._event.record(torch.cuda.current_stream(device))

    def is_passed(self) -> bool:
        return self._event is None or self._event.query()

    def wait(self) -> None:
        """Work that was queued after it goes on meanwhile."""
        if self._event is not None:
            self._event.synchronize()

    def seconds_since(self, earlier: "DeviceEvent") -> float:
        """By the device's clock. Both must be `timed`."""
        if self._event is None or earlier._event is None:
            return self._made - earlier._made
        self.wait()
        return float(earlier._event.elapsed_time(self._event)) / 1000

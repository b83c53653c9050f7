"""What `torch.cuda` is to a GPU, for the second device. Importing this installs it.

Work on the second device is done at once, so its streams only note what they are asked.
"""

import threading
from collections import deque
from contextlib import contextmanager
from types import SimpleNamespace

import torch

from support.device.second_device import OnDevice


class Stream:
    def __init__(self, runtime):
        self._runtime = runtime

    def record_event(self):
        self._runtime.note("record_event", self, event := object())
        return event

    def wait_event(self, event):
        self._runtime.note("wait_event", self, event)


class Runtime:
    def __init__(self):
        self.free, self.cached = 24_000_000_000, 0
        self.properties = SimpleNamespace(uuid="stand-in", multi_processor_count=132)
        self.default = self.current = Stream(self)
        self.calls = deque(maxlen=10_000)

    def note(self, name, stream, subject):
        thread = threading.current_thread()
        self.calls.append(SimpleNamespace(name=name, stream=stream, subject=subject, thread=thread))

    def Stream(self, device):
        return Stream(self)

    def current_stream(self, device):
        return self.current

    @contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    def set_device(self, device):
        self.note("set_device", None, device)

    def get_device_properties(self, device):
        return self.properties

    def mem_get_info(self, device):
        return self.free, 2 * self.free

    def memory_reserved(self, device):
        return self.cached + self.memory_allocated(device)

    def memory_allocated(self, device):
        return 1 << 20


def _pin_memory(array):
    pinned = array.clone()
    RUNTIME.note("pin_memory", None, pinned.data_ptr())
    return pinned


RUNTIME = torch.meta = Runtime()  # where `torch.get_device_module` looks
OnDevice.record_stream = lambda array, stream: RUNTIME.note(
    "record_stream", stream, array.data_ptr()
)
if not torch.cuda.is_available():
    torch.Tensor.pin_memory = _pin_memory

"""The second device as the GPU of a whole process: see stand_in/sitecustomize.py."""

import operator
import sys
import time
from types import SimpleNamespace

import torch

from impasto.cuda.tuning import tuning_for
from support.defaults import changed_defaults
from support.device.device_runtime import RUNTIME
from support.device.second_device import DEVICE, SecondDevice
from support.emulator import emulated_kernels

NAME = "the stand-in device"
ForGood = SimpleNamespace(setattr=setattr, setitem=operator.setitem)  # in place of `monkeypatch`


class Event:
    def __init__(self, enable_timing=False):
        assert enable_timing

    def record(self):
        self._seconds = time.perf_counter()

    def elapsed_time(self, end):
        return 1000 * (end._seconds - self._seconds)


def _load_kernels(device):
    kernels = emulated_kernels(device)
    kernels.tuning = tuning_for(NAME)
    return kernels


def give_a_gpu():
    backend = sys.modules["impasto.ops.backend"]
    backend.why_no_gpu, backend.current_gpu = lambda: None, lambda: DEVICE
    backend.load_kernels = _load_kernels
    vars(RUNTIME.properties).update(name=NAME, major=9, minor=0, total_memory=RUNTIME.free)
    vars(torch.cuda).update(
        Event=Event,
        device_count=lambda: 1,
        get_device_name=lambda device: NAME,
        get_device_properties=RUNTIME.get_device_properties,
        synchronize=lambda: None,
    )
    # A GPU's batch of samples would take the emulator minutes.
    changed_defaults({"nerf": {"samples": 256, "first_rays": 16}}).start()
    SecondDevice().__enter__()

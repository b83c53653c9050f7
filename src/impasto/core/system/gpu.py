"""What a GPU has to offer a run."""

from __future__ import annotations

import socket
import zlib
from dataclasses import dataclass

import torch

from impasto.core.distributed.group import SINGLE_PROCESS, Group


@dataclass(frozen=True)
class GpuInfo:
    memory: int  # bytes that one rank can still allocate
    processors: int  # streaming multiprocessors, which is all that tells its speed beforehand

    @classmethod
    def of(cls, device: torch.device, group: Group = SINGLE_PROCESS) -> GpuInfo:
        """The least that any rank has. Ranks that share a GPU have equal parts of it."""
        runtime = torch.get_device_module(device)
        properties = runtime.get_device_properties(device)
        name = zlib.crc32(f"{socket.gethostname()} {properties.uuid}".encode())
        free = runtime.mem_get_info(device)[0]
        cached = runtime.memory_reserved(device) - runtime.memory_allocated(device)
        own = [name, free, cached, properties.multi_processor_count]
        names, frees, caches, processors = group.all_gather(torch.tensor(own)).T
        shares = frees // (names == names[:, None]).sum(dim=1) + caches
        return cls(int(shares.min()), int(processors.min()))

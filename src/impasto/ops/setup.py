"""What any method is told about its run and the machine."""

from dataclasses import dataclass

import torch

from impasto.core.config import CommonConfig
from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.world_frame import WorldFrame
from impasto.ops.interfaces import Kernels


@dataclass(frozen=True)
class Setup:
    config: CommonConfig
    frame: WorldFrame
    device: torch.device
    kernels: Kernels
    group: Group = SINGLE_PROCESS

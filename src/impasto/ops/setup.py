"""All that a method is told about its run and the machine."""

from dataclasses import dataclass

import torch

from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.options import TrainOptions
from impasto.core.plan import Plan
from impasto.core.world_frame import WorldFrame
from impasto.ops.interfaces import Kernels


@dataclass(frozen=True)
class Setup:
    options: TrainOptions
    plan: Plan
    frame: WorldFrame
    device: torch.device
    kernels: Kernels
    group: Group = SINGLE_PROCESS

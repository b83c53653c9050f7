"""All that a method is told about its run and the machine."""

from dataclasses import dataclass

import torch

from impasto.core.frame import Frame
from impasto.core.group import ALONE, Group
from impasto.core.options import TrainOptions
from impasto.core.plan import Plan
from impasto.ops.kernels import Kernels


@dataclass(frozen=True)
class Setup:
    options: TrainOptions
    plan: Plan
    frame: Frame
    device: torch.device
    kernels: Kernels
    group: Group = ALONE

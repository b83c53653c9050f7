"""Holds each family of a GPU's kernels to the CPU's, before a job first relies on it."""

from collections.abc import Iterable
from typing import Any

import torch

from impasto.core.errors import ImpastoError
from impasto.cuda.nvidia import REMEDY
from impasto.ops.checks.selfcheck import FAMILIES, failures
from impasto.ops.interfaces import Kernels

_FAMILY_OF = {name: family for family in FAMILIES for name in vars(family) if name[0] != "_"}


class CheckedKernels:
    """Stands for the kernels. A fault in a family that a job never calls does not stop it."""

    def __init__(self, kernels: Kernels, device: torch.device, oracle: Kernels) -> None:
        self._kernels, self._device, self._oracle = kernels, device, oracle
        self._passed: set[type] = set()

    def check(self, families: Iterable[type]) -> None:
        untried = [family for family in families if family not in self._passed]
        if wrong := failures(self._kernels, self._device, self._oracle, untried):
            raise ImpastoError(
                f"The CUDA kernels disagree with the CPU's on this GPU, in {', '.join(wrong)}. "
                f"Please report this. {REMEDY}"
            )
        self._passed.update(untried)

    def __getattr__(self, name: str) -> Any:
        if name in _FAMILY_OF and _FAMILY_OF[name] not in self._passed:
            self.check([_FAMILY_OF[name]])
        return getattr(self._kernels, name)

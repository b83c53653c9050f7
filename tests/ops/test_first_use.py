import pytest
import torch

from impasto import ImpastoError
from impasto.cpu.backend import CpuKernels
from impasto.cpu.modules import load_module
from impasto.ops.backend import CPU, kernels_for
from impasto.ops.checks.first_use import CheckedKernels
from impasto.ops.checks.selfcheck import FAMILIES, failures
from impasto.ops.interfaces import FieldKernels, Kernels, SplatKernels
from support.device.second_device import DEVICE, SecondDevice
from support.emulator import emulated_kernels
from support.scenes import lens_for, random_gaussians


def test_every_kernel_is_in_a_family_that_is_checked():
    called = set()

    class Spy:
        def __getattr__(self, name):
            called.add(name)
            return getattr(kernels_for(), name)

    assert failures(Spy(), CPU, kernels_for(), FAMILIES) == []
    assert called == {name for name in dir(Kernels) if name[0] != "_"} - {"name"}


def test_a_fault_stops_only_a_job_that_uses_its_family():
    class Faulty(CpuKernels):
        def join(self, front, back):
            return front

    kernels = CheckedKernels(Faulty(load_module("baseline")), CPU, kernels_for())
    kernels.check([SplatKernels])
    assert len(kernels.project(random_gaussians(20), lens_for()).rows)
    for use in (lambda: kernels.march, lambda: kernels.check([FieldKernels])):
        with pytest.raises(ImpastoError, match=r"in join\."):
            use()


class WithTf32(SecondDevice):
    """Its matrix products keep ten bits of each factor's mantissa."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__.rstrip("_") in ("mm", "bmm", "addmm"):
            self.products += 1
            factors = [
                type(a)((a.memory.view(torch.int32) + 4096 & -8192).view(torch.float32))
                for a in args[-2:]
            ]
            args = (*args[:-2], *factors)
        return super().__torch_dispatch__(func, types, args, kwargs)

    products = 0


@pytest.mark.exhaustive
def test_the_check_passes_under_tf32_and_autocast():
    with WithTf32() as device:
        assert failures(emulated_kernels(DEVICE), DEVICE, kernels_for()) == []
    assert device.products
    with torch.autocast("cpu"):
        assert failures(emulated_kernels(CPU), CPU, kernels_for()) == []

"""A pytest plugin that runs tests/ops/conformance on the GPU alone, without tests/conftest.py."""

import pytest

from gpu_job.device.machine import kernels_with
from gpu_job.sizes import BLENDING, NETWORK
from impasto.ops import backend

# The suite's scenes are small, so only the shortest segments cut their lists.
_TUNINGS = {
    "default": {},
    "plain": BLENDING[0] | NETWORK[0],
    "tuned": {"segment": 64, "fused_mlp": True},
}


def pytest_collection_modifyitems(items):
    """The others test the reference or the CPU's kernels."""
    items[:] = [item for item in items if "kernels" in item.fixturenames]


@pytest.fixture(params=_TUNINGS)
def kernels(request):
    from support.device.hosted import Hosted  # pytest has only now put tests/ on the path

    return Hosted(kernels_with(_TUNINGS[request.param]), backend.current_gpu())

"""With this folder on PYTHONPATH, every process that asks impasto for a GPU gets the second device.

Nothing happens until then, so that pip and the job's own process start without torch.
"""

import importlib.machinery
import sys
from pathlib import Path


def _give_a_gpu():
    from torch.utils._python_dispatch import TorchDispatchMode

    # Nothing here is compiled, and guarding against that imports Dynamo, which takes seconds.
    TorchDispatchMode._should_skip_dynamo = classmethod(lambda cls: False)
    from support.device.whole_process import give_a_gpu

    give_a_gpu()


def _give_gsplat_kernels():
    from support.device.gsplat_on_host import run_gsplat_on_host
    from support.device.whole_process import ForGood

    run_gsplat_on_host(ForGood)


AFTER_IMPORTING = {"impasto.ops.backend": _give_a_gpu, "gsplat": _give_gsplat_kernels}


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in AFTER_IMPORTING:
            return None
        if spec := importlib.machinery.PathFinder.find_spec(name, path):
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), AFTER_IMPORTING[name]())
        return spec


sys.path.append(str(Path(__file__).parents[2]))
sys.meta_path.insert(0, Finder)

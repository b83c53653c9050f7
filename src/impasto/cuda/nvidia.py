"""NVIDIA's Python bindings, with every status checked."""

import importlib
from typing import Any

from impasto.core.errors import ImpastoError

REMEDY = "Run `impasto doctor`; meanwhile, use --backend gsplat or --device cpu."


class CheckedApi:
    """Calls return a status and then their results. Here they return the results, or raise."""

    def __init__(self, name: str, module: Any = None) -> None:
        self._name = name
        try:
            self.raw = module or importlib.import_module(f"cuda.bindings.{name}")
        except ImportError as error:
            raise ImpastoError(
                f"NVIDIA's cuda-bindings do not load ({error}). CUDA builds of torch for Linux "
                "bring them; otherwise run `pip install cuda-bindings`, or use --device cpu."
            ) from error

    def call(self, function: str, *arguments: object) -> Any:
        try:
            status, *results = getattr(self.raw, function)(*arguments)
        except (RuntimeError, OSError) as error:  # the bindings open NVIDIA's libraries lazily
            cause = str(error).strip().partition("\n")[0]
            raise ImpastoError(
                f"NVIDIA's {self._name} library does not load ({cause}). {REMEDY}"
            ) from error
        if status.name.endswith("OUT_OF_MEMORY"):
            raise MemoryError(function)
        if status != 0:
            raise ImpastoError(f"CUDA's {function} failed with {status.name}. {REMEDY}")
        return results[0] if len(results) == 1 else tuple(results)

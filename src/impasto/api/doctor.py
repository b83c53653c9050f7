"""`impasto doctor`."""

import importlib.metadata
import platform
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Literal, cast

import torch

from impasto.core.errors import ImpastoError
from impasto.core.files.cache_folder import FOLDER_VARIABLE, cache_folder
from impasto.core.system.libraries import LIBRARIES, Library
from impasto.cuda.backend import CudaKernels
from impasto.cuda.compiler import Compiler
from impasto.cuda.tuning import Tuning
from impasto.ops import backend
from impasto.ops.checks.selfcheck import FAMILIES, failures
from impasto.ops.reference import ReferenceKernels


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "absent", "failed"]  # what is absent is optional
    detail: str  # with the remedy, unless all is well


@dataclass(frozen=True)
class Diagnosis:
    device: str  # what --device auto takes
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return all(finding.status != "failed" for finding in self.findings)


def doctor() -> Diagnosis:
    """Find out what this machine has, and check the kernels that it would use."""
    versions = f"Python {platform.python_version()}, torch {torch.__version__}"
    findings = [
        Finding("impasto", "ok", f"{importlib.metadata.version('impasto')} with {versions}"),
        _attempt("CPU kernels", _check_cpu),
    ]
    if cause := backend.why_no_gpu():
        findings.append(Finding("GPU", "absent", f"{cause}."))
    else:
        findings += [
            Finding("GPU", "ok", _describe_gpu()),
            _attempt("NVRTC", lambda: "version {}.{}".format(*Compiler().version)),
            _cache(),
            _attempt("CUDA kernels", _check_gpu),
        ]
    findings += [_extra(library) for library in LIBRARIES.values() if library.extra]
    return Diagnosis(str(backend.choose_device()), tuple(findings))


def _attempt(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", check())
    except (ImpastoError, RuntimeError) as error:
        return Finding(subject, "failed", str(error))


def _check_cpu() -> str:
    kernels = backend.kernels_for(backend.CPU)
    if wrong := failures(kernels, backend.CPU, ReferenceKernels()):
        raise ImpastoError(
            f"{kernels.name} disagrees with the reference in {', '.join(wrong)}. Please report "
            "this; meanwhile, try IMPASTO_INSTRUCTION_SET=baseline."
        )
    return f"{kernels.name} on {torch.get_num_threads()} threads agrees with the reference"


def _describe_gpu() -> str:
    gpu = torch.cuda.get_device_properties(backend.current_gpu())
    return (
        f"{gpu.name}, compute capability {gpu.major}.{gpu.minor}, {gpu.total_memory / 1e9:.0f} GB"
    )


def _check_gpu() -> str:
    kernels = cast(CudaKernels, backend.kernels_for(backend.current_gpu(), needed=FAMILIES))
    tuning = ", ".join(f"{name}={value}" for name, value in asdict(kernels.tuning).items())
    kind = "the default tuning" if kernels.tuning == Tuning() else "a tuning measured on this GPU"
    return f"they compile, and agree with the CPU's, with {kind} ({tuning})"


def _cache() -> Finding:
    if folder := cache_folder():
        return Finding("Kernel cache", "ok", str(folder))
    remedy = f"Set {FOLDER_VARIABLE} to a folder of your own, or each command compiles again."
    return Finding("Kernel cache", "absent", f"no folder can be written. {remedy}")


def _extra(library: Library) -> Finding:
    try:
        return Finding(library.package, "ok", importlib.metadata.version(library.package))
    except importlib.metadata.PackageNotFoundError:
        return Finding(library.package, "absent", f"{library.purpose} needs it. {library.remedy}")

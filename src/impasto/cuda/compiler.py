"""Compiles a .cu file with NVRTC, which needs neither a toolkit nor a driver."""

from dataclasses import dataclass

from impasto.core.errors import ImpastoError
from impasto.cuda.cache import cached
from impasto.cuda.nvidia import REMEDY, CheckedApi
from impasto.cuda.sources import headers, programs

OPTIONS = (
    "--std=c++17",
    "--device-as-default-execution-space",  # older NVRTCs take generic lambdas for host code
    # These, but not all of fast math: the kernels rely on NaN failing comparisons, and on x − x.
    "--ftz=true",
    "--prec-div=false",
    "--prec-sqrt=false",
)
_TEGRA = {72, 87, 101}  # their machine code runs on no other GPU


@dataclass(frozen=True)
class CompileTarget:
    architecture: int  # 90 for compute capability 9.0
    native: bool  # machine code; otherwise PTX, which the driver finishes

    @property
    def name(self) -> str:
        return f"{'sm' if self.native else 'compute'}_{self.architecture}"


class Compiler:
    def __init__(self) -> None:
        self._nvrtc = CheckedApi("nvrtc")
        self.version: tuple[int, int] = self._nvrtc.call("nvrtcVersion")

    def target_for(self, architecture: int) -> CompileTarget:
        known = [int(number) for number in self._nvrtc.call("nvrtcGetSupportedArchs")]
        older = [number for number in known if number <= architecture]
        older = [number for number in older if number == architecture or number not in _TEGRA]
        if not older:
            raise ImpastoError(
                f"NVRTC {self.version[0]} cannot compile for this GPU (compute capability "
                f"{architecture / 10}). Install a torch built for an older CUDA, or use "
                "--device cpu."
            )
        # Machine code also runs on later GPUs of the same major version.
        return CompileTarget(max(older), native=max(older) // 10 == architecture // 10)

    def image(self, file: str, target: CompileTarget) -> bytes:
        """What the driver loads, from the cache if it is there."""
        inputs = [str(self.version), target.name, *OPTIONS, programs()[file], *headers().values()]
        return cached(inputs, lambda: self.compile(file, target)[0])

    def compile(self, file: str, target: CompileTarget, *options: str) -> tuple[bytes, str]:
        """The image and the compiler's log."""
        call, included = self._nvrtc.call, headers()
        program = call(
            "nvrtcCreateProgram",
            programs()[file].encode(),
            file.encode(),
            len(included),
            [text.encode() for text in included.values()],
            [name.encode() for name in included],
        )

        def fetch(what: str) -> bytes:
            buffer = bytearray(call(f"nvrtcGet{what}Size", program))
            call(f"nvrtcGet{what}", program, buffer)
            return bytes(buffer)

        try:
            flags = [f.encode() for f in (f"--gpu-architecture={target.name}", *OPTIONS, *options)]
            (status,) = self._nvrtc.raw.nvrtcCompileProgram(program, len(flags), flags)
            log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status != 0:
                raise ImpastoError(f"NVRTC cannot compile {file} ({status.name}): {log} {REMEDY}")
            return fetch("CUBIN" if target.native else "PTX"), log
        finally:
            call("nvrtcDestroyProgram", program)

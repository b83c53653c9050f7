"""LPIPS with VGG-16 (Zhang et al., 2018).

The network's weights are torchvision's, from the Hugging Face hub, and the linear heads are those
in the lpips package. Images go in from 0 to 1, and not from −1 to 1 as that package asks, because
that is how 3DGS and the papers after it report the score.
"""

import hashlib
import io
from importlib.util import find_spec
from pathlib import Path

import safetensors
import torch
from torch import Tensor
from torch.nn.functional import conv2d, max_pool2d

from impasto.core.errors import ImpastoError
from impasto.core.system.libraries import require

NETWORK, REVISION = "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
HEADS_SHA256 = "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"
MIN_SIDE = 16  # pixels, which four poolings leave one of
_FILE = "model.safetensors"
_BLOCKS = (0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)  # the convolutions' numbers
_SHIFT, _SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)


class Lpips:
    def __init__(self, network: Path, heads: Path, device: torch.device) -> None:
        with safetensors.safe_open(network, "pt") as file:
            self._blocks = [
                [
                    [file.get_tensor(f"features.{n}.{w}").to(device) for w in ("weight", "bias")]
                    for n in block
                ]
                for block in _BLOCKS
            ]
        # It is a pickle too old for `weights_only`, so only these very bytes are ever loaded.
        if hashlib.sha256(content := heads.read_bytes()).hexdigest() != HEADS_SHA256:
            raise ImpastoError(
                f"{heads} is not that of lpips 0.1.4. Install that version, or add --no-lpips."
            )
        weights = torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)
        self._heads = [weights[f"lin{n}.model.1.weight"].to(device) for n in range(len(_BLOCKS))]

    def __call__(self, image: Tensor, photo: Tensor, counted: Tensor | None = None) -> float:
        """Of two images [3, H, W] that are equal wherever a pixel is not `counted`."""
        pair, total = torch.stack([image, photo]).to(self._heads[0]), 0.0
        shift, scale = torch.tensor([_SHIFT, _SCALE]).to(pair)[..., None, None]
        pair = (pair - shift) / scale
        for number, (block, head) in enumerate(zip(self._blocks, self._heads, strict=True)):
            pair = max_pool2d(pair, 2) if number else pair
            for weight, bias in block:
                pair = conv2d(pair, weight, bias, padding=1).relu_()
            ours, theirs = pair / (pair.norm(dim=1, keepdim=True) + 1e-10)
            total += conv2d(ours.sub_(theirs).square_(), head).mean().item()
        return total if counted is None else total / counted.float().mean().item()


def load_lpips(device: torch.device, wanted: bool | None) -> Lpips | None:
    """With None, only if the weights are here already. With True, they are downloaded."""
    if wanted is False or (files := _files(download=bool(wanted))) is None:
        return None
    try:
        return Lpips(*files, device)
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise ImpastoError(
            f"Cannot read LPIPS's weights in {files[0]} and {files[1]}: {error}. Remove the first "
            "and run with --lpips again, or add --no-lpips."
        ) from error


def _files(*, download: bool) -> tuple[Path, Path] | None:
    if download:
        require("lpips", "huggingface_hub")
    package = find_spec("lpips")  # importing it would bring in torchvision
    if package is None or package.origin is None or find_spec("huggingface_hub") is None:
        return None
    import huggingface_hub as hub

    network = hub.try_to_load_from_cache(NETWORK, _FILE, revision=REVISION)
    if not isinstance(network, str):
        if not download:
            return None
        try:
            network = hub.hf_hub_download(NETWORK, _FILE, revision=REVISION)
        except Exception as error:  # of whichever HTTP library the hub's client uses
            raise ImpastoError(
                f"Cannot download {NETWORK} for LPIPS: {error}. Check the connection, or leave "
                "out --lpips."
            ) from error
    return Path(network), Path(package.origin).parent / "weights" / "v0.1" / "vgg.pth"

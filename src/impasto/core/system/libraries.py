"""The packages that training and scoring a posed capture can do without.

Some come only with an extra. An install with `--no-deps` may lack the others too.
"""

from importlib.util import find_spec
from typing import NamedTuple

from impasto.core.errors import ImpastoError


class Library(NamedTuple):
    package: str
    purpose: str
    extra: str | None = None

    @property
    def remedy(self) -> str:
        wanted = self.package if self.extra is None else f'"impasto[{self.extra}]"'
        return f"Install it with `pip install {wanted}`."


# By the name that each is imported under.
LIBRARIES = {
    "av": Library("av", "Reading or writing video"),
    "cv2": Library("opencv-python-headless", "Posing photos, or following what moves in them,"),
    "pillow_heif": Library("pillow-heif", "Reading a HEIF photo"),
    "pycolmap": Library("pycolmap", "Posing photos"),
    "starlette": Library("starlette", "The studio"),
    "trimesh": Library("trimesh", "Exporting a mesh"),
    "uvicorn": Library("uvicorn", "The studio"),
    "viser": Library("viser", "The viewer"),
    "websockets": Library("websockets", "The viewer"),
    "lzfse": Library("lzfse", "Reading Record3D's depth", "depth"),
    "OpenEXR": Library("OpenEXR", "Reading an EXR depth map", "depth"),
    "fast_simplification": Library("fast-simplification", "Simplifying a mesh", "mesh"),
    "xatlas": Library("xatlas", "Texturing a mesh", "mesh"),
    "gsplat": Library("gsplat", "--backend gsplat", "gsplat"),
    "huggingface_hub": Library("huggingface-hub", "Downloading LPIPS's weights", "lpips"),
    "lpips": Library("lpips", "LPIPS", "lpips"),
    "tensorboard": Library("tensorboard", "--tensorboard", "tensorboard"),
    "transformers": Library("transformers", "Finding things in a scene", "language"),
}


def require(*modules: str) -> None:
    """Call it before importing them, or what imports them."""
    for module in modules:
        if find_spec(module) is None:
            package, purpose, _ = library = LIBRARIES[module]
            raise ImpastoError(
                f"{purpose} needs {package}, which is not installed. {library.remedy}"
            )

"""The dependencies that training and scoring a posed pinhole capture can do without.

An install with `--no-deps`, as on a machine with no network, may lack them.
"""

from importlib.util import find_spec

from impasto.core.errors import ImpastoError

_PURPOSES = {
    "av": "Reading or writing video",
    "cv2": "Posing photos, or following what moves in them,",
    "fast_simplification": "Simplifying a mesh",
    "lzfse": "Reading Record3D's depth",
    "OpenEXR": "Reading an EXR depth map",
    "pillow_heif": "Reading a HEIF photo",
    "plyfile": "Reading or writing a PLY",
    "pycolmap": "Posing or undistorting photos",
    "starlette": "The studio",
    "trimesh": "Exporting a mesh",
    "uvicorn": "The studio",
    "viser": "The viewer",
    "websockets": "The viewer",
    "xatlas": "Texturing a mesh",
}
_OF_MESHES = "fast_simplification", "xatlas"


def require(*modules: str) -> None:
    """Call it before importing them, or what imports them."""
    for module in modules:
        if find_spec(module) is None:
            package = "opencv-python-headless" if module == "cv2" else module.replace("_", "-")
            wanted = "'impasto[mesh]'" if module in _OF_MESHES else package
            raise ImpastoError(
                f"{_PURPOSES[module]} needs {package}, which is not installed. Install it with "
                f"`pip install {wanted}`."
            )
